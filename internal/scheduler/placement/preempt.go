package placement

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// enoughOptions is how many nodes are compared, once there is one where no budget suffers.
const enoughOptions = 100

const (
	noVictims  = "No preemption victims found for incoming pod"
	notHelpful = "Preemption is not helpful for scheduling"
)

// option is a way to make room.
type option struct {
	node *node
	// victims go from the most important to the least.
	victims    []*resident
	violations int
}

// preempt completes a decision for a Pod that fits nowhere.
func (v *view) preempt(hopeful []*cohort, d *Decision) {
	c, nodes := v.cluster, 0
	for _, h := range hopeful {
		nodes += h.size
	}
	failures := tally{notHelpful: len(c.nodes) - nodes}
	var best *option
	if nodes > 0 && c.anyBelow(v.priority) {
		best = v.bestOption(hopeful, failures, d.Wait)
	} else {
		failures[noVictims] = nodes
	}
	if best == nil {
		d.Diagnosis += " preemption: " + failures.sentence(len(c.nodes))
		return
	}
	d.Nominated = best.node.name
	for _, r := range best.victims {
		d.Victims = append(d.Victims, r.pod)
	}
	for _, r := range best.node.nominees {
		if !v.yieldsTo(r) {
			d.Displaced = append(d.Displaced, r.pod)
		}
	}
}

func (c *Cluster) anyBelow(priority int32) bool {
	for other := range c.priorities {
		if other < priority {
			return true
		}
	}
	return false
}

// bestOption tries the hopeful nodes from a random one on, and counts why those fail that do.
func (v *view) bestOption(hopeful []*cohort, failures tally, wait *Wait) (best *option) {
	worthTrying := make([]bool, len(v.cohorts))
	for _, h := range hopeful {
		worthTrying[h.at] = true
	}
	found, start := 0, v.cluster.random.IntN(len(v.entries))
	var tried option
	for i := range v.entries {
		e := &v.entries[(start+i)%len(v.entries)]
		if !worthTrying[e.cohort.at] {
			continue
		}
		if len(e.node.below(v.priority)) == 0 {
			failures[noVictims]++
			continue
		}
		if rejections := v.makeRoom(e.node, &tried); len(rejections) > 0 {
			wait.note(rejections)
			for _, r := range rejections {
				failures[r.Reason]++
			}
			continue
		}
		if best == nil || compareOptions(&tried, best) < 0 {
			best = &option{tried.node, slices.Clone(tried.victims), tried.violations}
		}
		if found++; found >= enoughOptions && best.violations == 0 {
			break
		}
	}
	return best
}

// makeRoom works out the victims on a node. It supposes all lesser Pods gone, and lets back each
// that leaves room: first those that a budget protects, and among equals the more important.
// It returns what speaks against the node even with all of them gone.
func (v *view) makeRoom(n *node, o *option) []Rejection {
	lesser := n.below(v.priority)
	*o = option{node: n, victims: append(o.victims[:0], lesser...)}
	for _, r := range lesser {
		v.suppose(r, -1)
	}
	defer func() {
		for _, r := range o.victims {
			v.suppose(r, +1)
		}
	}()
	if rejections := v.judge(n, roomFilters, domainFilters); len(rejections) > 0 {
		return rejections
	}
	slices.SortStableFunc(o.victims, byImportance)
	protected := v.cluster.protectedFirst(o.victims)
	kept := o.victims[:0]
	for i, r := range o.victims {
		if v.suppose(r, +1); len(v.judge(n, roomFilters, domainFilters)) > 0 {
			v.suppose(r, -1)
			kept = append(kept, r)
			o.violations += int(one(i < protected))
		}
	}
	o.victims = kept
	slices.SortStableFunc(o.victims, byImportance)
	return nil
}

// byImportance puts higher priorities first, and then the Pods that have run longer.
func byImportance(a, b *resident) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.startedAt, b.startedAt))
}

func startOf(pod *corev1.Pod) int64 {
	if pod.Status.StartTime == nil {
		return math.MaxInt64
	}
	return pod.Status.StartTime.Unix()
}

// compareOptions puts first the one that does less harm.
func compareOptions(a, b *option) int {
	return cmp.Or(
		cmp.Compare(a.violations, b.violations),
		cmp.Compare(a.victims[0].priority, b.victims[0].priority),
		cmp.Compare(a.harm(), b.harm()),
		cmp.Compare(len(a.victims), len(b.victims)),
		cmp.Compare(b.victims[0].startedAt, a.victims[0].startedAt),
	)
}

// harm counts priorities from the lowest there can be, so that no victim lessens it.
func (o *option) harm() (sum int64) {
	for _, r := range o.victims {
		sum += int64(r.priority) - math.MinInt32
	}
	return sum
}

type budget struct {
	*policyv1.PodDisruptionBudget
	parsed labels.Selector
}

// charges reports whether evicting a Pod would take one of the disruptions that are allowed.
func (b *budget) charges(pod *corev1.Pod) bool {
	if b.parsed == nil {
		b.parsed = parse(b.Spec.Selector)
	}
	_, charged := b.Status.DisruptedPods[pod.Name]
	return !charged && len(pod.Labels) > 0 && !b.parsed.Empty() && b.parsed.Matches(labels.Set(pod.Labels))
}

// protectedFirst moves to the front the Pods whose eviction, after that of those before them,
// would break a budget, and returns how many they are.
func (c *Cluster) protectedFirst(pods []*resident) (protected int) {
	if len(c.budgets) == 0 {
		return 0
	}
	spent := map[*budget]int32{}
	for i, r := range pods {
		breaks := false
		for _, b := range c.budgets[r.pod.Namespace] {
			if b.charges(r.pod) {
				spent[b]++
				breaks = breaks || spent[b] > b.Status.DisruptionsAllowed
			}
		}
		if breaks {
			copy(pods[protected+1:i+1], pods[protected:i])
			pods[protected] = r
			protected++
		}
	}
	return protected
}

func beingPreempted(r *resident) bool {
	return r.terminating && slices.ContainsFunc(r.pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler
	})
}

package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Decision is what should become of a Pod. It takes effect only through Place or Nominate.
type Decision struct {
	// Node is where the Pod should go now. If there is none, the other fields say more.
	Node string

	// Diagnosis is the message of FailedScheduling.
	Diagnosis string
	// Nominated is the node to keep room on from now on, if any.
	Nominated string
	// Victims must go to make that room, and the Displaced lose their nomination for it.
	Victims, Displaced []*corev1.Pod
	// Wait says what is worth another try.
	Wait *Wait
}

// Decide chooses a node for a Pod that is not placed, or says why there is none. The demand is
// nil for a Pod without claims.
func (c *Cluster) Decide(pod *corev1.Pod, demand Demand) Decision {
	nomination := c.setAside(pod)
	defer c.putBack(nomination)
	q := c.questionFor(pod, demand)
	wait := &Wait{cluster: c, question: q, preempts: pod.Spec.PreemptionPolicy == nil || *pod.Spec.PreemptionPolicy != corev1.PreemptNever}
	switch {
	case len(c.nodes) == 0:
		return Decision{Diagnosis: "no nodes available to schedule pods", Wait: wait}
	case q.pinned && len(q.names) == 0:
		return Decision{Diagnosis: tally{}.sentence(len(c.nodes), "pod affinity terms conflict"), Wait: wait}
	case q.obstacle() != "":
		return c.obstructed(wait)
	}

	v := c.viewFor(q)
	if q.obstacle() != "" {
		return c.obstructed(wait)
	}
	// The room that was made for a Pod is taken without a look at the rest.
	promising := false
	if nomination != nil && nomination.node.object != nil {
		rejections := v.judge(nomination.node, fixedFilters, roomFilters, domainFilters)
		if len(rejections) == 0 {
			return Decision{Node: nomination.node.name}
		}
		promising = !hopeless(rejections)
	}
	if best := v.choose(); best != nil {
		return Decision{Node: best.name}
	}

	reasons, hopeful := v.diagnose(wait)
	d := Decision{Diagnosis: reasons.sentence(len(c.nodes)), Wait: wait}
	switch {
	case !wait.preempts:
		d.Diagnosis += " preemption: not eligible due to preemptionPolicy=Never."
	case promising && slices.ContainsFunc(nomination.node.below(q.priority), beingPreempted):
		d.Diagnosis += " preemption: not eligible due to a terminating pod on the nominated node."
	default:
		v.preempt(hopeful, &d)
		return d
	}
	if nomination != nil {
		d.Nominated = nomination.node.name
	}
	return d
}

// setAside lifts a Pod's own nomination, if it has one, which must not stand in its way.
func (c *Cluster) setAside(pod *corev1.Pod) *resident {
	r := c.residents[pod.UID]
	if r != nil {
		c.leave(r)
	}
	return r
}

func (c *Cluster) putBack(r *resident) {
	if r != nil {
		c.enter(r)
	}
}

// tally counts nodes by reason.
type tally map[string]int

func (t tally) sentence(nodes int, parts ...string) string {
	for reason, count := range t {
		if count > 0 {
			parts = append(parts, fmt.Sprint(count, " ", reason))
		}
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, strings.Join(parts, ", "))
}

// diagnose counts the reasons of a view in which no node fits, and returns the cohorts where
// evicting Pods could help.
func (v *view) diagnose(wait *Wait) (reasons tally, hopeful []*cohort) {
	reasons = tally{"node(s) didn't satisfy plugin(s) [NodeAffinity]": len(v.cluster.nodes) - len(v.entries)}
	for _, h := range v.cohorts {
		rejections := v.verdict(h)
		wait.note(rejections)
		for _, r := range rejections {
			reasons[r.Reason] += h.size
		}
		if !hopeless(rejections) {
			hopeful = append(hopeful, h)
		}
	}
	return reasons, hopeful
}

// Assessment is how one node suits a Pod.
type Assessment struct {
	Node string
	// Rejections come from every filter that the node fails, in the filters' order.
	Rejections []Rejection
	// Scores are zero unless the node fits.
	Scores Scores
}

// Explain assesses every node for a Pod, in the order of their names. A Pod that is placed is
// assessed as if it were not.
func (c *Cluster) Explain(pod *corev1.Pod, demand Demand) []Assessment {
	defer c.putBack(c.setAside(pod))
	q := c.questionFor(pod, demand)
	t := &trial{question: q, survey: c.survey(q), thorough: true}
	all := make([]Assessment, len(c.nodes))
	var candidates []candidate
	for i, n := range c.nodes {
		if all[i].Node = n.name; len(t.judge(n, fixedFilters, roomFilters, domainFilters)) > 0 {
			all[i].Rejections = slices.Clone(t.rejections)
		} else {
			candidates = append(candidates, candidate{node: n, size: 1, leaning: q.leaningTo(n)})
		}
	}
	t.compare(candidates)
	for _, fit := range candidates {
		all[fit.node.index].Scores = c.ownScores(q, fit.node, fit.scores)
	}
	slices.SortFunc(all, func(a, b Assessment) int { return strings.Compare(a.Node, b.Node) })
	return all
}

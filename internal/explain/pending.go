package explain

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/claims"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

// picture is the cluster as the scheduler has it, but without the Pods that are about to be gone.
type picture struct {
	*placement.Cluster
	ledger *claims.Ledger
	nodes  map[string]*corev1.Node
	pods   map[string][]*corev1.Pod
	// hasDevices is set once the ledger has been told of the ResourceClaims.
	hasDevices bool
}

// picture returns nil if some of it cannot be read.
func (q *inquiry) picture() *picture {
	var nodes []*corev1.Node
	var all []*corev1.Pod
	if q.placed != nil || !q.sees(func() {
		nodes, all = client.List[*corev1.Node](q, object.Query{}), client.List[*corev1.Pod](q, object.Query{})
	}) {
		return q.placed
	}
	random := rand.New(rand.NewPCG(1, 1)) // it only breaks ties
	p := &picture{Cluster: placement.NewCluster(random), nodes: map[string]*corev1.Node{}, pods: map[string][]*corev1.Pod{}}
	for _, namespace := range client.List[*corev1.Namespace](q, object.Query{}) {
		p.SetNamespace(namespace.Name, namespace)
	}
	for _, node := range nodes {
		p.SetNode(node.Name, node)
		p.nodes[node.Name] = node
	}
	for _, pod := range all {
		leaving := pod.DeletionTimestamp != nil && !q.overdue(pod)
		if node := pod.Spec.NodeName; node != "" && !podstate.Finished(pod) && !leaving {
			p.Place(pod, node)
			p.pods[node] = append(p.pods[node], pod)
		} else if node == "" && pod.Status.NominatedNodeName != "" {
			p.Nominate(pod, pod.Status.NominatedNodeName)
		}
	}
	p.ledger, q.placed = claims.NewLedger(q, random), p
	return p
}

// demandOf returns nil for a Pod that claims nothing.
func (q *inquiry) demandOf(pod *corev1.Pod) *claims.Demand {
	if len(pod.Spec.ResourceClaims) > 0 && !q.placed.hasDevices {
		q.placed.hasDevices = true
		for _, claim := range client.List[*resourcev1.ResourceClaim](q, object.Query{}) {
			q.placed.ledger.SetClaim(nil, claim)
		}
	}
	return q.placed.ledger.Demand(pod, q.now)
}

// assess judges each node that a Pod could be meant for.
func (q *inquiry) assess(pod *corev1.Pod, claimed *claims.Demand) []placement.Assessment {
	all := q.placed.Explain(pod, claimed.OrNone())
	if names, pinned := placement.Pinned(pod); pinned {
		if named := slices.DeleteFunc(slices.Clone(all), func(a placement.Assessment) bool { return !slices.Contains(names, a.Node) }); len(named) > 0 {
			return named
		}
	}
	return all
}

func fits(a placement.Assessment) bool { return len(a.Rejections) == 0 }

func (q *inquiry) unscheduled(pod *corev1.Pod) []Problem {
	if len(pod.Spec.SchedulingGates) > 0 {
		return q.gated(pod)
	}
	if problems := slices.Concat(q.volumeClaimsOf(pod), q.deviceClaimsOf(pod)); problems != nil {
		return problems
	}
	var all []placement.Assessment
	var demand *claims.Demand
	said := conditionOf(pod, corev1.PodScheduled).Message
	if q.picture() == nil || !q.sees(func() { demand = q.demandOf(pod); all = q.assess(pod, demand) }) {
		if said == "" && !q.longSince(pod.CreationTimestamp.Time) {
			return nil
		}
		return []Problem{{Cause: Unknown, Summary: "The Pod has no node, and too little can be read to tell why.", Evidence: nonEmpty(said)}}
	}
	switch {
	case len(all) == 0:
		return []Problem{{Cause: NoNodes, Summary: "The cluster has no nodes.", Fixes: []Fix{fix("Add one.")}}}
	case demand != nil && demand.Obstacle() != "":
		if !q.longSince(pod.CreationTimestamp.Time) {
			q.note("%v waits for its claims.", refTo(pod))
			return nil
		}
		return []Problem{{Cause: Unknown, Summary: "The Pod's claims keep it from every node.", Evidence: []string{demand.Obstacle()}}}
	case slices.ContainsFunc(all, fits):
		return q.overlooked(pod, all[slices.IndexFunc(all, fits)].Node)
	}
	if event := q.event(pod, "", "TriggeredScaleUp", "NotTriggerScaleUp"); event != nil && event.Reason == "TriggeredScaleUp" && q.now.Sub(lastSeen(event)) < recent {
		q.note("%v waits for a node that is being added.", refTo(pod))
		return nil
	}
	return q.unfit(pod, demand, all)
}

func (q *inquiry) gated(pod *corev1.Pod) []Problem {
	if pod.UID != q.subject && !q.longSince(pod.CreationTimestamp.Time) {
		return nil
	}
	var names []string
	for _, gate := range pod.Spec.SchedulingGates {
		names = append(names, gate.Name)
	}
	return []Problem{{
		Cause: SchedulingGate, Summary: fmt.Sprintf("The Pod is held by the scheduling gate %s, and no scheduler looks at it.", some(names)),
		Fixes: []Fix{fix("Have the gate's controller lift it, or lift it yourself.", patch(pod, nil, "spec", "schedulingGates"))},
	}}
}

// overlooked is for a Pod that would fit.
func (q *inquiry) overlooked(pod *corev1.Pod, node string) []Problem {
	scheduled := conditionOf(pod, corev1.PodScheduled)
	// A scheduler that has refused it tries again at the next change, and at the latest in five minutes.
	if !q.longSince(pod.CreationTimestamp.Time) || scheduled.Reason != "" && q.leavers() || pod.Status.NominatedNodeName != "" || q.awaitsVolume(pod) {
		q.note("%v is about to get a node.", refTo(pod))
		return nil
	}
	problem := Problem{
		Cause: NoScheduler, Summary: fmt.Sprintf("The Pod would fit on %s, but the scheduler %s has not looked at it in %s.", node, pod.Spec.SchedulerName, q.since(pod.CreationTimestamp.Time)),
		Fixes: []Fix{fix("Start that scheduler.")},
	}
	if scheduled.Reason != "" {
		problem.Cause, problem.Fixes = Unknown, []Fix{fix("If that has only just changed, wait for its next try. Otherwise it has rules of its own.")}
		problem.Summary, problem.Evidence = fmt.Sprintf("By the default rules the Pod would fit on %s, but its scheduler has refused it.", node), nonEmpty(scheduled.Message)
	} else if pod.Spec.SchedulerName != corev1.DefaultSchedulerName {
		problem.Fixes = []Fix{q.change(pod, "Start that scheduler, or use the default one.", func(spec *corev1.PodSpec) { spec.SchedulerName = corev1.DefaultSchedulerName })}
	}
	return []Problem{problem}
}

// leavers reports whether some Pod is about to leave room.
func (q *inquiry) leavers() bool {
	return slices.ContainsFunc(client.List[*corev1.Pod](q, object.Query{}), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && !q.overdue(pod) })
}

// unfit is for a Pod that fits nowhere. The cause is what keeps it from the node that it misses by least.
func (q *inquiry) unfit(pod *corev1.Pod, demand *claims.Demand, all []placement.Assessment) []Problem {
	for i, a := range all {
		// A cordon shows as a taint too, and may hide others.
		taints := barringTaints(pod, q.placed.nodes[a.Node])
		if j := slices.IndexFunc(a.Rejections, func(r placement.Rejection) bool { return r.Filter == placement.TaintToleration }); j >= 0 && len(taints) > 0 {
			a.Rejections[j].Subject = taints[0].Key
		} else if j >= 0 && len(a.Rejections) > 1 {
			all[i].Rejections = slices.Delete(a.Rejections, j, j+1)
		}
	}
	slices.SortStableFunc(all, func(a, b placement.Assessment) int { return cmp.Compare(distance(a), distance(b)) })
	table := &Table{Columns: []string{"Node", "Why not"}}
	for _, a := range all {
		var reasons []string
		for _, r := range a.Rejections {
			reasons = append(reasons, q.describeRejection(pod, q.placed.nodes[a.Node], r))
		}
		table.Rows = append(table.Rows, []string{a.Node, strings.Join(reasons, "; ")})
	}
	preemption, helps := q.preemption(pod, demand, all)
	if helps && (pod.Status.NominatedNodeName != "" || !q.longSince(pod.CreationTimestamp.Time)) && !slices.ContainsFunc(q.placed.pods[pod.Status.NominatedNodeName], q.overdue) {
		q.note("%v is preempting others.", refTo(pod))
		return nil
	}
	node := q.placed.nodes[all[0].Node]
	problem := Problem{
		Cause:    causeOf(all[0].Rejections[0]),
		Summary:  fmt.Sprintf("The Pod fits on none of %s. The nearest miss is %s: %s.", counted(len(all), "node"), node.Name, table.Rows[0][1]),
		Evidence: []string{preemption}, Table: table,
	}
	if len(all) == 1 {
		problem.Summary = fmt.Sprintf("The Pod does not fit on %s, the only node that it could have: %s.", node.Name, table.Rows[0][1])
	}
	if deeper := q.deeper(pod, demand, node, all[0].Rejections); deeper != nil {
		deeper[0].Table = cmp.Or(deeper[0].Table, table)
		return deeper
	}
	problem.Fixes = append(q.withoutSurge(pod, demand), q.smallestChange(pod, node, all[0].Rejections)...)
	return []Problem{problem}
}

// deeper returns the problem of something else, if that is what stands between a Pod and a node.
func (q *inquiry) deeper(pod *corev1.Pod, demand *claims.Demand, node *corev1.Node, rejections []placement.Rejection) []Problem {
	for _, r := range rejections {
		switch {
		case r.Filter == placement.TaintToleration && strings.HasPrefix(r.Subject, conditionTaints):
			return slices.Concat(q.unready(node), q.pressed(node))
		case r.Filter == placement.DynamicResources && len(rejections) == 1:
			return q.shortOfDevices(demand)
		case r.Filter == placement.VolumeBinding && len(rejections) == 1:
			return q.unmatchedClaims(pod, node)
		case r.Filter == placement.NodeResourcesFit && !r.Hopeless:
			if problems := q.lingering(pod, demand, node); problems != nil {
				return problems
			}
		}
	}
	return nil
}

// lingering returns the problems of the Pods that should have left a node, if their room is all that is lacking.
func (q *inquiry) lingering(pod *corev1.Pod, demand *claims.Demand, node *corev1.Node) (problems []Problem) {
	for _, other := range q.placed.pods[node.Name] {
		if q.overdue(other) {
			problems = append(problems, q.explain(other)...)
			q.placed.Remove(other.UID)
			defer q.placed.Place(other, node.Name)
		}
	}
	if problems == nil || !slices.ContainsFunc(q.assess(pod, demand), fits) {
		return nil
	}
	return problems
}

// preemption says why it does not help, or reports that it does.
func (q *inquiry) preemption(pod *corev1.Pod, claimed *claims.Demand, all []placement.Assessment) (why string, helps bool) {
	if decision := q.placed.Decide(pod, claimed.OrNone()); len(decision.Victims) > 0 {
		return fmt.Sprintf("To preempt %s on %s would make room, and has not happened.", counted(len(decision.Victims), "Pod"), decision.Nominated), true
	}
	if ptr.Deref(pod.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
		return "Preemption does not help: its preemptionPolicy is Never.", false
	}
	priority, counts := ptr.Deref(pod.Spec.Priority, 0), [3]int{}
	for _, a := range all {
		switch {
		case slices.ContainsFunc(a.Rejections, func(r placement.Rejection) bool { return r.Hopeless }):
			counts[0]++
		case !slices.ContainsFunc(q.placed.pods[a.Node], func(other *corev1.Pod) bool { return ptr.Deref(other.Spec.Priority, 0) < priority }):
			counts[1]++
		default:
			counts[2]++
		}
	}
	var parts []string
	for i, reason := range []string{"it would not fit even with every Pod gone", fmt.Sprintf("no Pod has a priority below its %d", priority), "to evict all of lower priority would not be enough"} {
		if counts[i] > 0 {
			parts = append(parts, fmt.Sprintf("on %s %s", counted(counts[i], "node"), reason))
		}
	}
	return "Preemption does not help: " + strings.Join(parts, "; ") + ".", false
}

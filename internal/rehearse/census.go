package rehearse

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/store"
)

// census follows Pods, nodes and workloads. Its work is in proportion to what changes.
type census struct {
	*run
	// changes gathers between measures, since a subscriber may not read the store.
	changes               []change
	changed, nodesChanged bool
	// version moves with each measure that finds any.
	version int
	// measured is false until the first measure is over.
	measured bool

	pods      map[types.UID]*member
	nodes     map[string]*corev1.Node
	byRef     map[scenario.Ref]*workload
	workloads []*workload
	stale     []*workload

	pending, rollouts spans
	// unmatched holds the selectors and names that have yet to find a Pod.
	unmatched []*scenario.Target

	nodeReport report.Nodes
	podReport  report.Pods
}

type change struct {
	old, obj object.Object
	// existed is set for what was there before the rehearsal.
	existed bool
	// byStep is set for what the timeline has done, and no controller.
	byStep bool
}

type member struct {
	pod     *corev1.Pod
	lineage []scenario.Ref
	pending *span
}

// owner returns the topmost controller, or else the Pod.
func (m *member) owner() scenario.Ref { return m.lineage[len(m.lineage)-1] }

type workload struct {
	ref scenario.Ref
	// obj is nil while there is none.
	obj     object.Object
	stale   bool
	members map[types.UID]*member
	rollout *span
	// updated is the most that the rollout has had of the latest template.
	updated int32

	// unpowered counts the Pods that would be available, but for their node.
	wanted, available, unpowered int
	report                       report.Workload
}

func newCensus(r *run) *census {
	c := &census{run: r, changed: true, nodesChanged: true, pods: map[types.UID]*member{}, nodes: map[string]*corev1.Node{}, byRef: map[scenario.Ref]*workload{}}
	for i := range r.Pods {
		c.unmatched = append(c.unmatched, &r.Pods[i].Of)
	}
	for _, e := range r.Expect {
		c.unmatched = append(c.unmatched, e.Pending)
	}
	c.unmatched = slices.DeleteFunc(c.unmatched, func(t *scenario.Target) bool { return t == nil || t.Selector == nil && t.Ref.Kind != kinds.Pod })
	replaying := true
	for _, kind := range append(workloadKinds(), kinds.Node, kinds.Pod, kinds.EndpointSlice, kinds.HorizontalPodAutoscaler, kinds.Job) {
		r.cluster.API.View(kind.Resource()).Subscribe(object.Query{}, func(each store.Change) {
			c.changes = append(c.changes, change{each.Old.Object(), each.New.Object(), replaying, r.acting})
		})
	}
	replaying = false
	return c
}

// absorb takes in the changes, which may not be the last of their instant.
func (c *census) absorb() {
	for _, each := range c.changes {
		switch latest := cmp.Or(each.obj, each.old); kinds.Of(latest) {
		case kinds.Pod:
			c.podChanged(latest.(*corev1.Pod), each)
		case kinds.Node:
			c.nodesChanged = true
			c.nodeChanged(latest.(*corev1.Node), each)
		case kinds.EndpointSlice, kinds.HorizontalPodAutoscaler, kinds.Job:
		default:
			c.workloadChanged(latest, each)
		}
		if c.measured {
			c.narrate(each)
		}
	}
	c.changed, c.changes = c.changed || len(c.changes) > 0, c.changes[:0]
}

// update brings the counts up to date.
func (c *census) update() {
	if c.absorb(); !c.changed {
		return
	}
	for _, w := range c.stale {
		c.count(w)
	}
	if c.nodesChanged {
		c.countNodes()
	}
	waiting := 0
	for _, s := range c.pending {
		if s.until.IsZero() {
			waiting++
		}
	}
	c.podReport.Pending.Add(c.elapsed(), float64(waiting))
	c.podReport.Total.Add(c.elapsed(), float64(len(c.pods)))
	c.changed, c.nodesChanged, c.stale, c.version = false, false, c.stale[:0], c.version+1
}

// sweep ends a measure.
func (c *census) sweep() {
	c.pending.sweep()
	c.rollouts.sweep()
	c.measured = true
}

func (c *census) workload(ref scenario.Ref) *workload {
	w := c.byRef[ref]
	if w == nil {
		w = &workload{ref: ref, members: map[types.UID]*member{}, report: report.Workload{Object: ref.String()}}
		c.byRef[ref], c.workloads = w, append(c.workloads, w)
	}
	if !w.stale {
		w.stale, c.stale = true, append(c.stale, w)
	}
	return w
}

func (c *census) podChanged(pod *corev1.Pod, each change) {
	m := c.pods[pod.UID]
	if m == nil {
		if m = (&member{lineage: c.lineage(pod)}); !each.existed {
			c.podReport.Created++
		}
		c.unmatched = slices.DeleteFunc(c.unmatched, func(t *scenario.Target) bool { return hasPod(t, pod, m.lineage) })
	}
	w := c.workload(m.owner())
	if m.pod, c.pods[pod.UID], w.members[pod.UID] = pod, m, m; each.obj == nil {
		delete(c.pods, pod.UID)
		delete(w.members, pod.UID)
		c.podReport.Deleted++
	}
	switch waits := each.obj != nil && pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil; {
	case waits && m.pending == nil:
		m.pending = c.pending.open(&span{of: pod, lineage: m.lineage, since: c.clock.Now(), fromTheStart: each.existed})
	case !waits && m.pending != nil:
		m.pending.until, m.pending = c.clock.Now(), nil
	}
}

func (c *census) nodeChanged(node *corev1.Node, each change) {
	was := simulator.Powered(c.nodes[node.Name])
	if c.nodes[node.Name] = node; each.obj == nil {
		delete(c.nodes, node.Name)
	}
	if was == simulator.Powered(c.nodes[node.Name]) {
		return
	}
	for _, pod := range c.podsOn(node.Name) {
		if m := c.pods[pod.UID]; m != nil {
			c.workload(m.owner())
		}
	}
}

func (c *census) workloadChanged(latest object.Object, each change) {
	if owner := metav1.GetControllerOfNoCopy(latest); owner != nil && owner.Kind == kinds.Deployment.Kind {
		return
	}
	w, now := c.workload(scenario.RefTo(latest)), shapeOf(latest)
	if w.obj = each.obj; each.existed || each.obj == nil {
		return
	}
	before := shapeOf(cmp.Or(each.old, latest))
	if each.old == nil || each.old.GetGeneration() != latest.GetGeneration() && (!object.Equal(before.template, now.template) || each.byStep && now.wanted > before.wanted) {
		if w.updated = 0; w.rollout == nil && now.rolls {
			w.rollout = c.rollouts.open(&span{of: latest, since: c.clock.Now()})
		}
	} else if w.rollout != nil && now.updated > max(before.updated, w.updated) {
		w.updated = now.updated
		c.extend(c.clock.Now())
	}
}

// count goes by the nodes' power too, which the cluster learns of only later.
func (c *census) count(w *workload) {
	if w.stale = false; w.obj == nil && w.report.Wanted == nil {
		return
	}
	s, active := shape{rolledOut: true}, 0
	if w.obj != nil {
		s = shapeOf(w.obj)
	}
	w.wanted, w.available, w.unpowered = int(s.wanted), 0, 0
	for _, m := range w.members {
		if !podstate.Active(m.pod) {
			continue
		}
		active++
		if available, _ := podstate.Available(m.pod, s.minReady, c.clock.Now()); available && c.powered(m.pod) {
			w.available++
		} else if available {
			w.unpowered++
		}
	}
	w.report.Wanted.Add(c.elapsed(), float64(w.wanted))
	w.report.Available.Add(c.elapsed(), float64(w.available))
	w.report.Pods.Add(c.elapsed(), float64(active))
	if w.rollout != nil && s.rolledOut {
		w.rollout.until = c.clock.Now()
		c.journal.say("%v has rolled out after %v", w.ref, scenario.Duration(w.rollout.length(c.clock.Now())))
		w.rollout = nil
	}
}

func (c *census) powered(pod *corev1.Pod) bool { return simulator.Powered(c.nodes[pod.Spec.NodeName]) }

func (c *census) countNodes() {
	var ready, schedulable float64
	for _, node := range c.nodes {
		if simulator.Powered(node) && podstate.NodeReady(node) {
			if ready++; !node.Spec.Unschedulable {
				schedulable++
			}
		}
	}
	c.nodeReport.Total.Add(c.elapsed(), float64(len(c.nodes)))
	c.nodeReport.Ready.Add(c.elapsed(), ready)
	c.nodeReport.Schedulable.Add(c.elapsed(), schedulable)
}

func (c *census) workloadReports() []report.Workload {
	all := []report.Workload{}
	for _, w := range c.workloads {
		if w.report.Wanted == nil {
			continue
		}
		w.report.Placement = map[string]int{}
		for _, m := range w.members {
			if podstate.Active(m.pod) && m.pod.Spec.NodeName != "" {
				w.report.Placement[m.pod.Spec.NodeName]++
			}
		}
		all = append(all, w.report)
	}
	slices.SortFunc(all, func(a, b report.Workload) int { return cmp.Compare(a.Object, b.Object) })
	return all
}

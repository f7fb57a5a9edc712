package nodepool

import (
	"maps"
	goruntime "runtime"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	totals "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// scan is one look at the whole cluster.
type scan struct {
	*controller
	now     time.Time
	trial   *trial
	members []member
	// awaited holds the nodes that pending Pods are about to get.
	awaited map[string]bool

	// kept says why each node that is little used stays.
	kept   map[string]string
	lines  map[string]any
	events []loop.Step
}

func (c *controller) newScan() *scan {
	s := &scan{controller: c, now: c.env.Now(), members: c.members(), awaited: map[string]bool{}, kept: map[string]string{}, lines: map[string]any{}}
	absent := map[string]bool{}
	for _, m := range s.members {
		if absent[m.name] = m.stage != serving; m.stage == serving && takesPods(s.nodeOf(m)) {
			m.pool.sample = s.nodeOf(m)
		}
	}
	s.trial = newTrial(c.env, func(node string) bool { return absent[node] })
	for _, m := range s.members {
		if m.coming() {
			s.trial.add(s.template(m))
		}
	}
	// The Pods of a node that is being drained will need room too.
	for _, m := range s.members {
		for _, pod := range s.podsOn(m) {
			if m.stage == draining && !ofTheNode(pod) {
				s.awaited[s.trial.schedule(pod).Node] = true
			}
		}
	}
	return s
}

func (s *scan) nodeOf(m member) *corev1.Node {
	return client.Get[*corev1.Node](s.env, object.Key{Name: m.name})
}

func (s *scan) podsOn(m member) []*corev1.Pod {
	return slices.DeleteFunc(client.List[*corev1.Pod](s.env, client.Scope{Node: m.name}.Query()), func(pod *corev1.Pod) bool { return !podstate.Active(pod) })
}

// size counts the members that are not on their way out.
func (s *scan) size(p *pool) (n int) {
	for _, m := range s.members {
		if m.pool == p && !m.going() {
			n++
		}
	}
	return n
}

// template returns a member's Node as it will be once it is Ready. One that the pool has had
// knows better than the pool's description what is left for Pods.
func (s *scan) template(m member) *corev1.Node {
	node, own := m.node(), labels.Set{corev1.LabelHostname: m.name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: goruntime.GOARCH}
	if machine, knows := m.pool.provider.(Measurer); knows {
		node.Status.Capacity = machine.Capacity()
	}
	if node.Status.Allocatable = s.Allocatable(node.Status.Capacity); m.pool.sample != nil && !m.pool.simulated() {
		maps.Copy(node.Status.Allocatable, m.pool.sample.Status.Allocatable)
		own[corev1.LabelArchStable] = m.pool.sample.Labels[corev1.LabelArchStable]
	}
	node.Labels = labels.Merge(own, node.Labels)
	return node
}

// shares returns the parts of a node's CPU and memory that some Pods request.
func shares(pods []*corev1.Pod, of corev1.ResourceList) (cpu, memory float64) {
	for _, pod := range pods {
		requests := totals.PodRequests(pod, totals.PodResourcesOptions{UseStatusResources: true})
		cpu, memory = cpu+float64(requests.Cpu().MilliValue()), memory+float64(requests.Memory().Value())
	}
	return cpu / float64(max(of.Cpu().MilliValue(), 1)), memory / float64(max(of.Memory().Value(), 1))
}

func (s *scan) tell(event loop.Event) {
	if s.news.Is(event.Object.GetUID(), event) {
		s.events = append(s.events, loop.Record(event))
	}
}

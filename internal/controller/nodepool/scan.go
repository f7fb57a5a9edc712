package nodepool

import (
	"maps"
	goruntime "runtime"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	totals "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	agent "github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/object"
)

// scan is one look at the whole cluster.
type scan struct {
	*controller
	now   time.Time
	trial *trial
	// lines is the ledger as the scan found it.
	lines   map[string]string
	members []member
	// awaited holds the nodes that pending Pods are about to get.
	awaited map[string]bool

	// kept says why each node that is little used stays.
	kept   map[string]string
	events []loop.Step
}

func (c *controller) newScan() *scan {
	s := &scan{controller: c, now: c.env.Now(), awaited: map[string]bool{}, kept: map[string]string{}, lines: c.lines()}
	s.enrol()
	absent := map[string]bool{}
	for _, m := range s.members {
		if absent[m.name] = m.stage != serving; m.stage == serving && m.unready(s.nodeOf(m)) == "" {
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

// enrol finds the members, and tells of the nodes that an earlier start's pools have left.
func (s *scan) enrol() {
	for _, p := range s.pools {
		if !p.Real {
			continue
		}
		// A cluster in memory has forgotten those that the data directory still has.
		for _, name := range s.Machine.Running() {
			if m := (member{name: name, pool: p, stage: booting, since: s.now}); p.Names(name) && s.lines[name] == "" {
				s.lines[name] = m.line()
				s.note(name, m.line())
			}
		}
	}
	var strays []string
	for _, key := range slices.Sorted(maps.Keys(s.lines)) {
		m, found := s.read(key, s.lines[key])
		switch name, report := strings.CutPrefix(key, poolPrefix); {
		case found:
			s.members = append(s.members, m)
		case report && slices.ContainsFunc(s.pools, func(p *pool) bool { return p.Name == name }):
		case !report && (s.nodeOf(member{name: key}) != nil || strings.Contains(s.lines[key], " command")):
			strays = append(strays, key)
		default:
			s.note(key, "")
		}
	}
	if event := loop.Warning(s.ledger(), "StrayNodes", "No pool of this start looks after %.500s", strings.Join(strays, ", ")); strays != nil && s.news.Is("", event) {
		s.env.Log.Warn(event.Message)
		s.events = append(s.events, loop.Record(event))
	}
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
	node, own := m.node(), ownLabels(m.name)
	if m.pool.Real {
		node.Status.Capacity = s.Machine.Capacity()
	}
	if node.Status.Allocatable = s.Allocatable(node.Status.Capacity); m.pool.sample != nil && !m.pool.simulated() {
		maps.Copy(node.Status.Allocatable, m.pool.sample.Status.Allocatable)
		own[corev1.LabelArchStable] = m.pool.sample.Labels[corev1.LabelArchStable]
	}
	node.Labels = labels.Merge(own, node.Labels)
	return node
}

// ownLabels returns those that an agent on this machine registers with.
func ownLabels(name string) map[string]string {
	return agent.OwnLabels(name, corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: goruntime.GOARCH})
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

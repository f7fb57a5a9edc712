package nodepool

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// expendable is the priority below which a Pod neither gets a node nor keeps one.
const expendable = -10

func isExpendable(pod *corev1.Pod) bool { return helpers.PodPriority(pod) < expendable }

var unplaced = object.IndexBy(func(pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" && pod.Status.NominatedNodeName == "" && podstate.Active(pod) && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
	}) {
		return "true"
	}
	return ""
})

// option is what one pool could do for the pending Pods.
type option struct {
	nodes        []member
	helped, left []*corev1.Pod
	// waste is the share of the new nodes that would not be requested.
	waste float64
	// reasons says, for each Pod that is left, why the pool is of no use to it.
	reasons map[*corev1.Pod]string
}

func (s *scan) grow() {
	for _, p := range s.pools {
		for s.size(p) < p.Count && s.obstacle(p) == "" {
			m := s.nextMember(p, s.zonesOf(p)[0])
			m.since = m.since.Add(-p.Boot) // the least that a pool has is there from the start
			s.trial.add(s.template(m))
			s.members = append(s.members, m)
			s.note(m.name, m.line())
		}
	}
	pending := slices.DeleteFunc(client.List[*corev1.Pod](s.env, object.Where(unplaced, "true")), func(pod *corev1.Pod) bool { return isExpendable(pod) || ofTheNode(pod) })
	slices.SortStableFunc(pending, func(a, b *corev1.Pod) int { return cmp.Compare(helpers.PodPriority(b), helpers.PodPriority(a)) })
	pending = slices.DeleteFunc(pending, func(pod *corev1.Pod) bool {
		node := s.trial.schedule(pod).Node
		s.awaited[node] = true
		return node != ""
	})
	for len(pending) > 0 {
		var best *pool
		options := map[*pool]option{}
		for _, p := range s.pools {
			rollBack, members := s.trial.mark(), s.members
			options[p] = s.try(p, pending)
			rollBack()
			if s.members = members; len(options[p].nodes) > 0 && (best == nil || options[p].waste < options[best].waste) {
				best = p
			}
		}
		if best == nil {
			s.explain(pending, options)
			return
		}
		before := s.size(best)
		chosen := s.try(best, pending)
		for _, m := range chosen.nodes {
			s.note(m.name, m.line())
		}
		for _, pod := range chosen.helped {
			s.tell(loop.Normal(pod, "TriggeredScaleUp", "pod triggered scale-up: [{%s %d->%d (max: %d)}]", best.Name, before, s.size(best), best.Max))
		}
		if len(chosen.helped) == 0 {
			return
		}
		pending, s.grewAt = chosen.left, s.now
	}
}

// obstacle says why a pool cannot have one more node now. Those that are leaving still count.
func (s *scan) obstacle(p *pool) string {
	n := 0
	for _, m := range s.members {
		if m.pool == p {
			n++
		}
	}
	switch {
	case n >= p.Max:
		return "max node group size reached"
	case s.now.Before(p.retryAt):
		return fmt.Sprintf("in backoff after failed scale-up: %v", p.failure)
	}
	return ""
}

// try supposes as many nodes of a pool as the Pods need, each only when those before it are full.
func (s *scan) try(p *pool, pods []*corev1.Pod) option {
	o := option{reasons: map[*corev1.Pod]string{}}
	// Pods that are alike fare alike.
	hopeless := map[string]string{}
	for _, pod := range pods {
		d := s.trial.schedule(pod)
		why := ""
		if d.Node == "" {
			if why = cmp.Or(hopeless[d.Wait.Key()], s.obstacle(p)); why == "" {
				why = s.addFor(p, pod, &o)
				hopeless[d.Wait.Key()] = why
			}
		}
		if why == "" {
			o.helped = append(o.helped, pod)
		} else {
			o.left, o.reasons[pod] = append(o.left, pod), why
		}
	}
	if len(o.nodes) > 0 {
		cpu, memory := shares(o.helped, s.template(o.nodes[0]).Status.Allocatable)
		o.waste = 2 - (cpu+memory)/float64(len(o.nodes))
	}
	return o
}

// addFor supposes a node that a Pod then goes to, or says why there is none.
func (s *scan) addFor(p *pool, pod *corev1.Pod, o *option) (why string) {
	for _, zone := range s.zonesOf(p) {
		m, rollBack := s.nextMember(p, zone), s.trial.mark()
		s.trial.add(s.template(m))
		if s.trial.schedule(pod).Node == m.name {
			s.members, o.nodes = append(slices.Clip(s.members), m), append(o.nodes, m)
			return ""
		}
		why = s.trial.rejection(pod, m.name)
		rollBack()
	}
	return why
}

// zonesOf returns those of a pool, the emptiest first, or one without a name.
func (s *scan) zonesOf(p *pool) []string {
	if len(p.Zones) == 0 {
		return []string{""}
	}
	counts := map[string]int{}
	for _, m := range s.members {
		if m.pool == p {
			counts[m.zone]++
		}
	}
	return slices.SortedStableFunc(slices.Values(p.Zones), func(a, b string) int { return counts[a] - counts[b] })
}

// nextMember takes the lowest number that nothing is left of.
func (s *scan) nextMember(p *pool, zone string) member {
	n := 1
	// Those below one that this scan has chosen have been tried.
	for _, m := range slices.Backward(s.members) {
		if m.pool == p && s.lines[m.name] == "" {
			n, _ = strconv.Atoi(strings.TrimPrefix(m.name, p.Name+"-"))
			n++
			break
		}
	}
	for ; ; n++ {
		m := member{fmt.Sprint(p.Name, "-", n), p, ordered, s.now, zone}
		if s.lines[m.name] == "" && s.nodeOf(m) == nil && len(s.env.List(corev1.Resource("pods"), client.Scope{Node: m.name}.Query())) == 0 {
			return m
		}
	}
}

func (s *scan) explain(pods []*corev1.Pod, options map[*pool]option) {
	for _, pod := range pods {
		var reasons []string
		for _, p := range s.pools {
			reasons = append(reasons, p.Name+": "+options[p].reasons[pod])
		}
		s.tell(loop.Normal(pod, "NotTriggerScaleUp", "pod didn't trigger scale-up: %s", strings.Join(reasons, "; ")))
	}
}

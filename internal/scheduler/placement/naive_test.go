package placement

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// naive is a scheduler that keeps nothing but the objects, and shares no code with the real
// one. Its Pods have one container. A placed Pod has a nodeName, and a nominee a nominatedNodeName.
type naive struct {
	nodes      map[string]*corev1.Node
	pods       []*corev1.Pod
	namespaces map[string]labels.Set
	services   map[string]*corev1.Service
}

func selects(s *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && parsed.Matches(set)
}

func (w *naive) termMatches(t corev1.PodAffinityTerm, owner, other *corev1.Pod) bool {
	inside := slices.Contains(t.Namespaces, other.Namespace) || selects(t.NamespaceSelector, w.namespaces[other.Namespace]) ||
		t.Namespaces == nil && t.NamespaceSelector == nil && owner.Namespace == other.Namespace
	return inside && selects(t.LabelSelector, other.Labels)
}

func (w *naive) together(n *corev1.Node, other *corev1.Pod, key string) bool {
	there := w.nodes[other.Spec.NodeName]
	return there != nil && n.Labels[key] != "" && n.Labels[key] == there.Labels[key]
}

func untolerated(pod *corev1.Pod, n *corev1.Node, soft bool) (found []corev1.Taint) {
	for _, taint := range n.Spec.Taints {
		tolerated := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key })
		if !tolerated && soft == (taint.Effect == corev1.TaintEffectPreferNoSchedule) {
			found = append(found, taint)
		}
	}
	return found
}

func wantsNode(pod *corev1.Pod, n *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(n)
	return matches
}

func request(pod *corev1.Pod, name corev1.ResourceName, standIn int64) int64 {
	if q, given := pod.Spec.Containers[0].Resources.Requests[name]; given {
		return q.MilliValue()
	}
	return standIn
}

func podsOn(pods []*corev1.Pod, n *corev1.Node) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(p *corev1.Pod) bool { return p.Spec.NodeName != n.Name })
}

func requests(pods []*corev1.Pod, name corev1.ResourceName, standIn int64) (sum int64) {
	for _, p := range pods {
		sum += request(p, name, standIn)
	}
	return sum
}

func capacity(n *corev1.Node, name corev1.ResourceName) int64 {
	return new(n.Status.Allocatable[name]).MilliValue()
}

func (w *naive) domainCounts(pods []*corev1.Pod, pod *corev1.Pod, c corev1.TopologySpreadConstraint) map[string]int {
	counts := map[string]int{}
	for _, n := range w.nodes {
		if n.Labels[c.TopologyKey] == "" || lacksKey(pod, n, c.WhenUnsatisfiable) ||
			c.NodeAffinityPolicy == nil && !wantsNode(pod, n) || c.NodeTaintsPolicy != nil && untolerated(pod, n, false) != nil {
			continue
		}
		counts[n.Labels[c.TopologyKey]] += len(slices.DeleteFunc(podsOn(pods, n), func(p *corev1.Pod) bool {
			differs := slices.ContainsFunc(c.MatchLabelKeys, func(key string) bool { return pod.Labels[key] != "" && pod.Labels[key] != p.Labels[key] })
			return p.Namespace != pod.Namespace || p.DeletionTimestamp != nil || !selects(c.LabelSelector, p.Labels) || differs
		}))
	}
	return counts
}

func lacksKey(pod *corev1.Pod, n *corev1.Node, kind corev1.UnsatisfiableConstraintAction) bool {
	return slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == kind && n.Labels[c.TopologyKey] == ""
	})
}

// reasons returns what the first filter that rejects a node says, among the given Pods.
func (w *naive) reasons(pods []*corev1.Pod, pod *corev1.Pod, n *corev1.Node) []string {
	crowded := slices.Clone(pods)
	for _, p := range pods {
		if p.Status.NominatedNodeName == n.Name && *p.Spec.Priority >= *pod.Spec.Priority && p.UID != pod.UID {
			arrived := *p
			arrived.Spec.NodeName = n.Name
			crowded = append(crowded, &arrived)
		}
	}
	if said := w.filter(crowded, pod, n); said != nil || len(crowded) == len(pods) {
		return said
	}
	return w.filter(pods, pod, n)
}

func (w *naive) filter(pods []*corev1.Pod, pod *corev1.Pod, n *corev1.Node) (said []string) {
	here := podsOn(pods, n)
	hasPort := func(p *corev1.Pod) bool { return p.Spec.Containers[0].Ports != nil }
	switch taints := untolerated(pod, n, false); {
	case n.Spec.Unschedulable:
		return []string{"node(s) were unschedulable"}
	case taints != nil:
		return []string{"node(s) had untolerated taint {" + taints[0].Key + ": }"}
	case !wantsNode(pod, n):
		return []string{"node(s) didn't match Pod's node affinity/selector"}
	case hasPort(pod) && slices.ContainsFunc(here, hasPort):
		return []string{"node(s) didn't have free ports for the requested pod ports"}
	case int64(len(here))*1000 >= capacity(n, "pods"):
		said = append(said, "Too many pods")
	}
	for _, name := range []corev1.ResourceName{"cpu", "memory"} {
		if wanted := request(pod, name, 0); wanted > 0 && wanted+requests(here, name, 0) > capacity(n, name) {
			said = append(said, "Insufficient "+string(name))
		}
	}
	if said != nil {
		return said
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		if n.Labels[c.TopologyKey] == "" {
			return []string{"node(s) didn't match pod topology spread constraints (missing required label)"}
		}
		counts, least := w.domainCounts(pods, pod, c), 0
		if len(counts) > 0 && (c.MinDomains == nil || len(counts) >= int(*c.MinDomains)) {
			least = slices.Min(slices.Collect(maps.Values(counts)))
		}
		after := counts[n.Labels[c.TopologyKey]]
		if selects(c.LabelSelector, pod.Labels) {
			after++
		}
		if after-least > int(c.MaxSkew) {
			return []string{"node(s) didn't match pod topology spread constraints"}
		}
	}
	return w.filterAffinity(pods, pod, n)
}

func (w *naive) filterAffinity(pods []*corev1.Pod, pod *corev1.Pod, n *corev1.Node) []string {
	wanted := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	matchesAll := func(p *corev1.Pod) bool {
		return !slices.ContainsFunc(wanted, func(t corev1.PodAffinityTerm) bool { return !w.termMatches(t, pod, p) })
	}
	first := matchesAll(pod) && !slices.ContainsFunc(pods, func(p *corev1.Pod) bool {
		there := w.nodes[p.Spec.NodeName]
		return there != nil && matchesAll(p) && slices.ContainsFunc(wanted, func(t corev1.PodAffinityTerm) bool { return there.Labels[t.TopologyKey] != "" })
	})
	for _, t := range wanted {
		company := slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return w.together(n, p, t.TopologyKey) && matchesAll(p) })
		if n.Labels[t.TopologyKey] == "" || !company && !first {
			return []string{"node(s) didn't match pod affinity rules"}
		}
	}
	repels := func(owner, other, placed *corev1.Pod) bool {
		return slices.ContainsFunc(owner.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(t corev1.PodAffinityTerm) bool {
			return w.together(n, placed, t.TopologyKey) && w.termMatches(t, owner, other)
		})
	}
	if slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return repels(pod, p, p) }) {
		return []string{"node(s) didn't match pod anti-affinity rules"}
	}
	if slices.ContainsFunc(pods, func(p *corev1.Pod) bool { return repels(p, pod, p) }) {
		return []string{"node(s) didn't satisfy existing pods anti-affinity rules"}
	}
	return nil
}

func (w *naive) diagnosis(pod *corev1.Pod) string {
	counts := map[string]int{}
	for _, n := range w.nodes {
		for _, reason := range w.reasons(w.pods, pod, n) {
			counts[reason]++
		}
	}
	var parts []string
	for reason, count := range counts {
		parts = append(parts, fmt.Sprintf("%d %s", count, reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", len(w.nodes), strings.Join(parts, ", "))
}

// scores returns those of the nodes that fit.
func (w *naive) scores(pod *corev1.Pod) map[string]Scores {
	var fitting []*corev1.Node
	for _, n := range w.nodes {
		if w.reasons(w.pods, pod, n) == nil {
			fitting = append(fitting, n)
		}
	}
	dislike, _, mostDislike := measure(fitting, func(n *corev1.Node) int64 { return int64(len(untolerated(pod, n, true))) })
	liking, _, mostLiking := measure(fitting, func(n *corev1.Node) (sum int64) {
		for _, t := range pod.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
			if wanted := t.Preference.MatchExpressions[0]; n.Labels[wanted.Key] == wanted.Values[0] {
				sum += int64(t.Weight)
			}
		}
		return sum
	})
	company, leastCompany, mostCompany := measure(fitting, func(n *corev1.Node) int64 { return w.company(pod, n) })
	spread, all := w.spreadScores(pod, fitting), map[string]Scores{}
	for _, n := range fitting {
		s := w.ownScores(pod, n)
		s.TaintToleration, s.NodeAffinity = 3*(100-100*dislike[n]/max(mostDislike, 1)), 2*(100*liking[n]/max(mostLiking, 1))
		if s.PodTopologySpread = 2 * spread[n]; mostCompany > leastCompany {
			s.InterPodAffinity = 2 * int64(100*(float64(company[n]-leastCompany)/float64(mostCompany-leastCompany)))
		}
		all[n.Name] = s
	}
	return all
}

func measure(nodes []*corev1.Node, of func(*corev1.Node) int64) (values map[*corev1.Node]int64, least, most int64) {
	values, least, most = map[*corev1.Node]int64{}, math.MaxInt64, math.MinInt64
	for _, n := range nodes {
		values[n] = of(n)
		least, most = min(least, values[n]), max(most, values[n])
	}
	return values, least, most
}

func (w *naive) ownScores(pod *corev1.Pod, n *corev1.Node) (s Scores) {
	before := podsOn(w.pods, n)
	after := append(slices.Clone(before), pod)
	free := func(name corev1.ResourceName, standIn int64) int64 {
		return max(capacity(n, name)-requests(after, name, standIn), 0) * 100 / capacity(n, name)
	}
	s.LeastAllocated = (free("cpu", 100) + free("memory", 200<<20*1000)) / 2
	balance := func(pods []*corev1.Pod) int64 {
		share := func(name corev1.ResourceName) float64 {
			return min(float64(requests(pods, name, 0))/float64(capacity(n, name)), 1)
		}
		return int64((1 - math.Abs(share("cpu")-share("memory"))/2) * 100)
	}
	if len(pod.Spec.Containers[0].Resources.Requests) > 0 {
		s.BalancedAllocation = 50 + (50+balance(after)-balance(before))/2
	}
	has := func(n *corev1.Node) bool {
		return n.Status.Images != nil && n.Status.Images[0].Names[0] == pod.Spec.Containers[0].Image+":latest"
	}
	if has(n) {
		holders := slices.DeleteFunc(slices.Collect(maps.Values(w.nodes)), func(n *corev1.Node) bool { return !has(n) })
		size := int64(float64(n.Status.Images[0].SizeBytes) * (float64(len(holders)) / float64(len(w.nodes))))
		s.ImageLocality = 100 * (min(max(size, 23<<20), 1000<<20) - 23<<20) / (977 << 20)
	}
	return s
}

func (w *naive) company(pod *corev1.Pod, n *corev1.Node) (sum int64) {
	for _, p := range w.pods {
		add := func(t corev1.PodAffinityTerm, owner, other *corev1.Pod, weight int32) {
			if w.together(n, p, t.TopologyKey) && w.termMatches(t, owner, other) {
				sum += int64(weight)
			}
		}
		for owner, other := range map[*corev1.Pod]*corev1.Pod{pod: p, p: pod} {
			for _, t := range owner.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				add(t.PodAffinityTerm, owner, other, t.Weight)
			}
			for _, t := range owner.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
				add(t.PodAffinityTerm, owner, other, -t.Weight)
			}
		}
		for _, t := range p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			add(t, p, pod, 1)
		}
	}
	return sum
}

func (w *naive) spreadScores(pod *corev1.Pod, fitting []*corev1.Node) map[*corev1.Node]int64 {
	soft := slices.DeleteFunc(slices.Clone(pod.Spec.TopologySpreadConstraints), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule
	})
	served := &metav1.LabelSelector{MatchLabels: map[string]string{}}
	for _, s := range w.services {
		if s.Namespace == pod.Namespace && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(pod.Labels)) {
			maps.Copy(served.MatchLabels, s.Spec.Selector)
		}
	}
	if pod.Spec.TopologySpreadConstraints == nil && len(served.MatchLabels) > 0 {
		soft = []corev1.TopologySpreadConstraint{{TopologyKey: host, MaxSkew: 3, LabelSelector: served}, {TopologyKey: zone, MaxSkew: 5, LabelSelector: served}}
	}
	if len(soft) == 0 {
		return nil
	}
	rated := slices.DeleteFunc(slices.Clone(fitting), func(n *corev1.Node) bool { return lacksKey(pod, n, corev1.ScheduleAnyway) })
	sums := map[*corev1.Node]float64{}
	for _, c := range soft {
		counts, domains := w.domainCounts(w.pods, pod, c), map[string]bool{}
		for _, n := range rated {
			if c.TopologyKey == host {
				domains[n.Name] = true
			} else {
				domains[n.Labels[c.TopologyKey]] = true
			}
		}
		for _, n := range rated {
			if value := n.Labels[c.TopologyKey]; value != "" {
				sums[n] += float64(float64(counts[value])*math.Log(float64(len(domains)+2))) + float64(c.MaxSkew-1)
			}
		}
	}
	scores, least, most := measure(rated, func(n *corev1.Node) int64 { return int64(math.Round(sums[n])) })
	for n, raw := range scores {
		if scores[n] = 100; most > 0 {
			scores[n] = 100 * (most + least - raw) / most
		}
	}
	return scores
}

package placement

import (
	"fmt"
	"maps"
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

func pinOf(pod *corev1.Pod) string {
	if required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		return required.NodeSelectorTerms[0].MatchFields[0].Values[0]
	}
	return ""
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
	case pinOf(pod) != "" && pinOf(pod) != n.Name:
		return []string{"node(s) didn't satisfy plugin(s) [NodeAffinity]"}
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

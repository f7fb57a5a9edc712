package nodelifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// conditionTaints returns a Node's taints, with the NoSchedule ones that its state calls for.
func conditionTaints(node *corev1.Node, now time.Time) []corev1.Taint {
	taints := slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return stale(node, t) })
	for _, key := range missing(node) {
		taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.NewTime(now))})
	}
	return taints
}

// evicts reports whether a taint is one of the two by which this controller has Pods evicted.
func evicts(t corev1.Taint) bool {
	return t.Effect == corev1.TaintEffectNoExecute && (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable)
}

// withEviction returns the taints with the evicting one of a key, or with neither if it is empty.
func withEviction(taints []corev1.Taint, key string, now time.Time) []corev1.Taint {
	taints = slices.DeleteFunc(taints, func(t corev1.Taint) bool { return evicts(t) && t.Key != key })
	if key == "" || slices.ContainsFunc(taints, evicts) {
		return taints
	}
	return append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.NewTime(now))})
}

// Settled reports whether a Node has just the NoSchedule taints that its state calls for.
func Settled(node *corev1.Node) bool {
	return len(missing(node)) == 0 && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return stale(node, t) })
}

// rule is a taint's key, and when a Node should have it.
type rule struct {
	key string
	due func(*corev1.Node) bool
}

var rules = []rule{
	{corev1.TaintNodeNotReady, when(corev1.NodeReady, corev1.ConditionFalse)},
	{corev1.TaintNodeUnreachable, when(corev1.NodeReady, corev1.ConditionUnknown)},
	{corev1.TaintNodeMemoryPressure, when(corev1.NodeMemoryPressure, corev1.ConditionTrue)},
	{corev1.TaintNodeDiskPressure, when(corev1.NodeDiskPressure, corev1.ConditionTrue)},
	{corev1.TaintNodePIDPressure, when(corev1.NodePIDPressure, corev1.ConditionTrue)},
	{corev1.TaintNodeNetworkUnavailable, when(corev1.NodeNetworkUnavailable, corev1.ConditionTrue)},
	{corev1.TaintNodeUnschedulable, func(node *corev1.Node) bool { return node.Spec.Unschedulable }},
}

func when(condition corev1.NodeConditionType, status corev1.ConditionStatus) func(*corev1.Node) bool {
	return func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition && c.Status == status })
	}
}

func (r rule) governs(t corev1.Taint) bool {
	return t.Key == r.key && t.Effect == corev1.TaintEffectNoSchedule
}

func stale(node *corev1.Node, t corev1.Taint) bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.governs(t) && !r.due(node) })
}

func missing(node *corev1.Node) (keys []string) {
	for _, r := range rules {
		if r.due(node) && !slices.ContainsFunc(node.Spec.Taints, r.governs) {
			keys = append(keys, r.key)
		}
	}
	return keys
}

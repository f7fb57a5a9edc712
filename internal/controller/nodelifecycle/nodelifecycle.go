// Package nodelifecycle keeps each Node's NoSchedule taints in line with its conditions.
package nodelifecycle

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Run is the controller as a component.
func Run(env *loop.Env) {
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		node := client.Get[*corev1.Node](env, key)
		if node == nil || Settled(node) {
			return loop.Plan{}
		}
		tainted := object.Shallow(node)
		tainted.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return stale(node, t) })
		for _, key := range missing(node) {
			tainted.Spec.Taints = append(tainted.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.NewTime(env.Now()))})
		}
		return loop.Do(loop.Write(client.Update(tainted)))
	})
	loop.Watch(env, client.Scope{}, func(_, node *corev1.Node) {
		if node != nil && !Settled(node) {
			queue.Add(object.KeyOf(node))
		}
	})
}

// Settled reports whether a Node has just the taints that its state calls for.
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

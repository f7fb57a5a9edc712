package placement

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Refusal is why a node will not run a Pod that is bound to it.
type Refusal struct {
	Reason, Message string
	// Resource, if set, is what the node has too little of.
	Resource            string
	Requested, Capacity int64
}

// Admit is a node's own check of a Pod, beside the Pods that it runs. It returns nil to admit it.
func Admit(pod *corev1.Pod, on *corev1.Node, others iter.Seq[*Footprint]) *Refusal {
	n := &node{name: on.Name, object: on, offer: offerOf(on)}
	for other := range others {
		n.add(other, +1)
	}
	wants := &needs{footprint: FootprintOf(pod), tolerations: pod.Spec.Tolerations, required: nodeaffinity.GetRequiredNodeAffinity(pod)}
	// An extended resource that the node has never heard of may be one that the cluster hands out.
	wants.footprint.others = slices.DeleteFunc(wants.footprint.others, func(a amount) bool {
		_, known := n.capacities[a.name]
		return !known && strings.Contains(string(a.name), "/")
	})
	t := &trial{question: &question{needs: wants, pod: pod}}
	rejections := t.run(n, []filter{filterResources, filterNodeAffinity, filterHostPorts, filterEvictingTaints})
	if len(rejections) == 0 {
		return nil
	}
	r := rejections[0]
	if r.Filter == NodeResourcesFit {
		const format = "Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d"
		return &Refusal{"OutOf" + r.Subject, fmt.Sprintf(format, r.Subject, r.Wanted, r.Used, r.Limit), r.Subject, r.Wanted, r.Limit}
	}
	return &Refusal{Reason: string(r.Filter), Message: "Predicate " + string(r.Filter) + " failed: " + r.Reason}
}

func filterEvictingTaints(t *trial, n *node) {
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect == corev1.TaintEffectNoExecute && !t.tolerates(taint) {
			t.reject(Rejection{Filter: TaintToleration, Reason: "node(s) had taints that the pod didn't tolerate", Subject: taint.Key})
		}
	}
}

package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// node is what a Node offers, and the sums of what its Pods take, bindings in flight included.
type node struct {
	name string
	// object is nil while Pods name a Node that does not exist.
	object *corev1.Node
	offer

	pods               int64
	requested, nominal compute
	others             map[corev1.ResourceName]int64
	ports              []hostPort
}

// offer is the part of a Node that matters to scheduling.
type offer struct {
	labels      map[string]string
	cordoned    bool
	taints      []corev1.Taint
	allocatable compute
	maxPods     int64
	capacities  map[corev1.ResourceName]int64
}

func offerOf(n *corev1.Node) offer {
	allocatable := n.Status.Allocatable
	o := offer{
		labels: n.Labels, cordoned: n.Spec.Unschedulable, taints: n.Spec.Taints,
		allocatable: computeOf(allocatable), maxPods: allocatable.Pods().Value(), capacities: map[corev1.ResourceName]int64{},
	}
	for name, quantity := range allocatable {
		o.capacities[name] = quantity.Value()
	}
	if key := readinessTaint(n); key != "" {
		o.taints = append(slices.Clip(o.taints), corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return o
}

// readinessTaint names the taint that a Node's Ready condition implies, if any.
func readinessTaint(n *corev1.Node) string {
	for _, c := range n.Status.Conditions {
		switch {
		case c.Type != corev1.NodeReady:
		case c.Status == corev1.ConditionTrue:
			return ""
		case c.Status == corev1.ConditionUnknown:
			return corev1.TaintNodeUnreachable
		}
	}
	return corev1.TaintNodeNotReady
}

func (o *offer) equal(other *offer) bool {
	return o.cordoned == other.cordoned && o.allocatable == other.allocatable &&
		maps.Equal(o.labels, other.labels) && maps.Equal(o.capacities, other.capacities) &&
		slices.EqualFunc(o.taints, other.taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value })
}

func (n *node) take(f *footprint) {
	n.sum(f, +1)
	n.ports = append(n.ports, f.ports...)
}

func (n *node) release(f *footprint) {
	n.sum(f, -1)
	for _, port := range f.ports {
		i := slices.Index(n.ports, port)
		n.ports = slices.Delete(n.ports, i, i+1)
	}
}

func (n *node) sum(f *footprint, times int64) {
	n.pods += times
	n.requested.add(f.requested, times)
	n.nominal.add(f.nominal, times)
	for _, other := range f.others {
		if n.others == nil {
			n.others = map[corev1.ResourceName]int64{}
		}
		n.others[other.name] += other.value * times
	}
}

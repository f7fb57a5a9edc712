package vpa

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-project/proa/internal/object"
)

// Amount is in millicores or in bytes. It is 0 for what a list lacks.
func Amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	own := list[name].DeepCopy()
	if name == corev1.ResourceCPU {
		return own.MilliValue()
	}
	return own.Value()
}

// Quantity is the reverse of Amount.
func Quantity(name corev1.ResourceName, amount int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	}
	return *resource.NewQuantity(amount, resource.BinarySI)
}

// Allowed returns the nearest amount within a policy's bounds.
func (p Policy) Allowed(name corev1.ResourceName, amount int64) int64 {
	return between(amount, Amount(p.MinAllowed, name), Amount(p.MaxAllowed, name))
}

// between takes a most of 0 for none.
func between(amount, least, most int64) int64 {
	if amount = max(amount, least); most > 0 {
		return min(amount, most)
	}
	return amount
}

// bounds returns the tightest that the LimitRanges of a namespace set for containers or for Pods.
func bounds(ranges []object.Object, of corev1.LimitType, name corev1.ResourceName) (least, most int64) {
	for _, obj := range ranges {
		for _, item := range obj.(*corev1.LimitRange).Spec.Limits {
			if item.Type != of {
				continue
			}
			if least = max(least, Amount(item.Min, name)); Amount(item.Max, name) > 0 {
				most = between(Amount(item.Max, name), 0, most)
			}
		}
	}
	return least, most
}

// Size returns a Pod's containers as the recommendation would have them. It keeps within the
// namespace's LimitRanges, since a Pod outside them could not be made.
func (a *Autoscaler) Size(cluster object.Reader, pod *corev1.Pod) []corev1.Container {
	if pod.Spec.Resources != nil {
		return pod.Spec.Containers
	}
	sized, ranges := pod.Spec.Containers, cluster.List(corev1.Resource("limitranges"), object.Query{Namespace: pod.Namespace})
	for _, name := range (Policy{}).Resources() {
		tried := slices.Clone(sized)
		var requests, limits int64
		for i := range tried {
			c := &tried[i]
			if policy, target := a.PolicyFor(c.Name), Amount(a.RecommendationFor(c.Name).Target, name); target > 0 && slices.Contains(policy.Resources(), name) {
				c.Resources = policy.size(c.Resources, name, target, ranges)
			}
			requests, limits = requests+Amount(c.Resources.Requests, name), limits+Amount(c.Resources.Limits, name)
		}
		if least, most := bounds(ranges, corev1.LimitTypePod, name); requests >= least && (most == 0 || max(requests, limits) <= most) {
			sized = tried
		}
	}
	return sized
}

func (p Policy) size(now corev1.ResourceRequirements, name corev1.ResourceName, target int64, ranges []object.Object) corev1.ResourceRequirements {
	least, most := bounds(ranges, corev1.LimitTypeContainer, name)
	request, limit := Amount(now.Requests, name), Amount(now.Limits, name)
	target = between(p.Allowed(name, target), least, most)
	set := func(list corev1.ResourceList, amount int64) corev1.ResourceList {
		if amount == Amount(list, name) {
			return list
		}
		changed := corev1.ResourceList{}
		maps.Copy(changed, list)
		changed[name] = Quantity(name, amount)
		return changed
	}
	switch {
	case limit == 0:
	case p.ControlledValues == "RequestsOnly":
		target = min(target, limit)
	case request == 0 || request == limit:
		limit = target
	default:
		// The proportion stays, so a limit that would be too high brings the request down with it.
		ratio := float64(limit) / float64(request)
		if most > 0 {
			target = max(min(target, int64(float64(most)/ratio)), least, 1)
		}
		if target != request {
			limit = between(int64(min(float64(target)*ratio, math.MaxInt64/1000)), target, most)
		}
	}
	now.Requests, now.Limits = set(now.Requests, target), set(now.Limits, limit)
	return now
}

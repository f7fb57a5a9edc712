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

// steepest returns the most times its request that the LimitRanges let a limit be.
func steepest(ranges []object.Object, of corev1.LimitType, name corev1.ResourceName) float64 {
	ratio := math.Inf(1)
	for _, obj := range ranges {
		for _, item := range obj.(*corev1.LimitRange).Spec.Limits {
			if stated, has := item.MaxLimitRequestRatio[name]; has && item.Type == of {
				ratio = min(ratio, stated.AsApproximateFloat64())
			}
		}
	}
	return ratio
}

// Size returns a Pod's containers as the recommendation would have them. It keeps within the
// namespace's LimitRanges, since a Pod outside them could not be made. A Pod that it has
// sized is left as it is, or evictions would never end.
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
		least, most := bounds(ranges, corev1.LimitTypePod, name)
		if requests >= least && (most == 0 || max(requests, limits) <= most) && float64(limits)/float64(max(requests, 1)) <= steepest(ranges, corev1.LimitTypePod, name) {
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
		target = between(target, int64(math.Ceil(float64(limit)/steepest(ranges, corev1.LimitTypeContainer, name))), limit)
	case request == 0 || request == limit:
		limit = target
	case target == request:
	case most > 0 && float64(limit)*float64(target)/float64(request) >= float64(most):
		// The proportion stays, so a limit that would be too high brings the request down with it.
		if limit != most {
			request = max(int64(math.Ceil(float64(request)*float64(most)/float64(limit))), least)
		}
		target, limit = min(request, target), most
	default:
		limit = max(int64(min(float64(limit)*float64(target)/float64(request), math.MaxInt64/1000)), target)
	}
	now.Requests, now.Limits = set(now.Requests, target), set(now.Limits, limit)
	return now
}

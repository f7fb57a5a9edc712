package admission

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
)

// resolvePriority copies a class's priority and preemption policy into a new Pod, and keeps
// them there.
func resolvePriority(_ context.Context, r *Request) error {
	pod, is := r.Object.(*corev1.Pod)
	if !is || r.Subresource != "" {
		return nil
	}
	spec := &pod.Spec
	if old, is := r.Old.(*corev1.Pod); is {
		spec.Priority, spec.PreemptionPolicy = cmp.Or(spec.Priority, cloned(old.Spec.Priority)), cmp.Or(spec.PreemptionPolicy, cloned(old.Spec.PreemptionPolicy))
		return nil
	}
	var class *schedulingv1.PriorityClass
	if spec.PriorityClassName == "" {
		class = defaultPriorityClass(r)
	} else if class = get[*schedulingv1.PriorityClass](r, "", spec.PriorityClassName); class == nil {
		return r.Forbid("no PriorityClass with name %s was found", spec.PriorityClassName)
	}
	value, policy := int32(0), corev1.PreemptLowerPriority
	if class != nil {
		spec.PriorityClassName, value, policy = class.Name, class.Value, *class.PreemptionPolicy
	}
	const computed = "must not be provided in pod spec; priority admission controller computed %v from the given PriorityClass name"
	if spec.Priority != nil && *spec.Priority != value {
		return r.Forbid("the integer value of priority (%d) "+computed, *spec.Priority, value)
	}
	if spec.PreemptionPolicy != nil && *spec.PreemptionPolicy != policy {
		return r.Forbid("the string value of PreemptionPolicy (%s) "+computed, *spec.PreemptionPolicy, policy)
	}
	spec.Priority, spec.PreemptionPolicy = &value, &policy
	return nil
}

func cloned[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// defaultPriorityClass takes the lowest, should a race have made several.
func defaultPriorityClass(r *Request) (lowest *schedulingv1.PriorityClass) {
	for _, class := range list[*schedulingv1.PriorityClass](r, "") {
		if class.GlobalDefault && (lowest == nil || class.Value < lowest.Value) {
			lowest = class
		}
	}
	return lowest
}

func keepOneDefaultPriority(_ context.Context, r *Request) error {
	if class, is := r.Object.(*schedulingv1.PriorityClass); is && class.GlobalDefault {
		if other := defaultPriorityClass(r); other != nil && (r.Operation == Create || other.Name != class.Name) {
			return r.Forbid("PriorityClass %s is already marked as default. Only one default can exist", other.Name)
		}
	}
	return nil
}

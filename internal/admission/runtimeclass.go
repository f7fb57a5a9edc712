package admission

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/object"
)

const overheadDiffers = "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"

// runtimeClassOf returns a copy of the class, or nil if the Pod names none.
func runtimeClassOf(r *Request, pod *corev1.Pod) (*nodev1.RuntimeClass, error) {
	name := pod.Spec.RuntimeClassName
	if name == nil {
		return nil, nil
	}
	class := get[*nodev1.RuntimeClass](r, "", *name)
	if class == nil {
		return nil, r.Forbid("pod rejected: RuntimeClass %q not found", *name)
	}
	return class.DeepCopy(), nil
}

// applyRuntimeClass gives a new Pod its class's overhead, node selector and tolerations.
func applyRuntimeClass(_ context.Context, r *Request) error {
	pod, is := created[*corev1.Pod](r)
	if !is {
		return nil
	}
	class, err := runtimeClassOf(r, pod)
	if class == nil {
		return err
	}
	spec := &pod.Spec
	if class.Overhead != nil {
		if len(spec.Overhead) > 0 && !object.Equal(spec.Overhead, class.Overhead.PodFixed) {
			return r.Forbid(overheadDiffers)
		}
		spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling == nil {
		return nil
	}
	selector := class.Scheduling.NodeSelector
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if own, set := spec.NodeSelector[key]; set && own != selector[key] {
			return r.Forbid("conflict: runtimeClass.scheduling.nodeSelector[%s] = %s; pod.spec.nodeSelector[%s] = %s", key, selector[key], key, own)
		}
	}
	if len(selector) > 0 {
		spec.NodeSelector = labels.Merge(spec.NodeSelector, selector)
	}
	spec.Tolerations = widest(append(spec.Tolerations, class.Scheduling.Tolerations...))
	return nil
}

// widest leaves out each toleration that another makes needless.
func widest(all []corev1.Toleration) (kept []corev1.Toleration) {
	for _, t := range all {
		if !slices.ContainsFunc(kept, func(earlier corev1.Toleration) bool { return includes(earlier, t) }) {
			kept = append(slices.DeleteFunc(kept, func(earlier corev1.Toleration) bool { return includes(t, earlier) }), t)
		}
	}
	return kept
}

// includes reports whether wide tolerates all that narrow does, for as long.
func includes(wide, narrow corev1.Toleration) bool {
	anyValue := wide.Operator == corev1.TolerationOpExists
	sameValue := cmp.Or(wide.Operator, corev1.TolerationOpEqual) == cmp.Or(narrow.Operator, corev1.TolerationOpEqual) && wide.Value == narrow.Value
	asLong := wide.TolerationSeconds == nil || narrow.TolerationSeconds != nil && *wide.TolerationSeconds >= *narrow.TolerationSeconds
	return (wide.Key == narrow.Key || wide.Key == "" && anyValue) && (wide.Effect == narrow.Effect || wide.Effect == "") && (anyValue || sameValue) && asLong
}

// checkOverhead lets a new Pod have no overhead but its class's.
func checkOverhead(_ context.Context, r *Request) error {
	pod, is := created[*corev1.Pod](r)
	if !is {
		return nil
	}
	class, err := runtimeClassOf(r, pod)
	switch defined := class != nil && class.Overhead != nil; {
	case err != nil:
		return err
	case defined && !object.Equal(pod.Spec.Overhead, class.Overhead.PodFixed):
		return r.Forbid(overheadDiffers)
	case !defined && pod.Spec.Overhead != nil:
		return r.Forbid("pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")
	}
	return nil
}

package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
)

// TakeResources gives spec the resources that a resize asks for, and writes to nothing that
// spec points to. Containers that were added, removed or renamed are taken, to be refused.
func TakeResources(spec, asked *corev1.PodSpec) {
	take := func(containers, asked []corev1.Container) []corev1.Container {
		if len(containers) != len(asked) {
			return asked
		}
		containers = slices.Clone(containers)
		for i := range containers {
			containers[i].Name, containers[i].Resources, containers[i].ResizePolicy = asked[i].Name, asked[i].Resources, asked[i].ResizePolicy
		}
		return containers
	}
	spec.Containers, spec.InitContainers = take(spec.Containers, asked.Containers), take(spec.InitContainers, asked.InitContainers)
	spec.Resources = asked.Resources
}

// ValidateResize checks that only amounts of CPU and memory changed, and not the QoS class.
func ValidateResize(pod, old *corev1.Pod) field.ErrorList {
	if isWindows(&old.Spec) {
		return field.ErrorList{field.Forbidden(field.NewPath(""), "windows pods cannot be resized")}
	}
	return collect(func(v *validator) {
		at := field.NewPath("spec")
		if class := QOSClass(&pod.Spec); class != old.Status.QOSClass {
			v.Invalid(at, old.Status.QOSClass, "Pod QOS Class may not change as a result of resizing")
		}
		for _, status := range old.Status.ContainerStatuses {
			if status.State.Running != nil && status.Resources == nil {
				v.Forbidden(at, "Pod running on node without support for resize")
				break
			}
		}
		v.resizedList(at, regularList, pod.Spec.Containers, old.Spec.Containers)
		v.resizedList(at, initList, pod.Spec.InitContainers, old.Spec.InitContainers)
		var absent corev1.ResourceRequirements
		v.resized(at, at, ptr.Deref(pod.Spec.Resources, absent), ptr.Deref(old.Spec.Resources, absent))
	})
}

func (v *validator) resizedList(spec *field.Path, list string, containers, old []corev1.Container) {
	if len(containers) != len(old) {
		v.Forbidden(spec.Child(list), "containers may not be added or removed on resize")
		return
	}
	for i := range containers {
		at := spec.Child(list).Index(i)
		if containers[i].Name != old[i].Name {
			v.Forbidden(at.Child("name"), "containers may not be renamed or reordered on resize")
			continue
		}
		v.resized(spec, at, containers[i].Resources, old[i].Resources)
	}
}

func (v *validator) resized(spec, owner *field.Path, now, before corev1.ResourceRequirements) {
	kept := func(side string, list, old corev1.ResourceList) {
		for name := range old {
			if _, present := list[name]; !present {
				v.Forbidden(owner.Child("resources", side), "resource "+side+" cannot be removed")
				return
			}
		}
	}
	kept("requests", now.Requests, before.Requests)
	kept("limits", now.Limits, before.Limits)
	fixed := func(r corev1.ResourceRequirements) *corev1.ResourceRequirements {
		rest := r.DeepCopy()
		for _, list := range []corev1.ResourceList{rest.Requests, rest.Limits} {
			delete(list, corev1.ResourceCPU)
			delete(list, corev1.ResourceMemory)
		}
		return rest
	}
	if !object.Equal(fixed(now), fixed(before)) {
		v.Forbidden(spec, "only cpu and memory resources are mutable")
	}
}

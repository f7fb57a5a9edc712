package podspec

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// QOSClass works out a Pod's quality of service from its CPU and memory. Pod-level
// resources, when given, speak for all the containers.
func QOSClass(spec *corev1.PodSpec) corev1.PodQOSClass {
	asksForSome, pinsAll := false, true
	weigh := func(resources *corev1.ResourceRequirements) {
		for _, name := range [...]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			asksForSome = asksForSome || request.Sign() > 0 || limit.Sign() > 0
			pinsAll = pinsAll && limit.Sign() > 0 && check.Compare(request, limit) == 0
		}
	}
	if hasPodResources(spec) {
		weigh(spec.Resources)
	} else {
		for at, container := range allContainers(spec) {
			if at.list != ephemeralList {
				weigh(&container.Resources)
			}
		}
	}
	switch {
	case !asksForSome:
		return corev1.PodQOSBestEffort
	case pinsAll:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}

func hasPodResources(spec *corev1.PodSpec) bool {
	return spec.Resources != nil && len(spec.Resources.Requests)+len(spec.Resources.Limits) > 0
}

// containerTotals returns the most that the containers need at any one time.
func containerTotals(spec *corev1.PodSpec) (requests, limits corev1.ResourceList) {
	pod, options := &corev1.Pod{Spec: *spec.DeepCopy()}, resourcehelper.PodResourcesOptions{}
	return resourcehelper.AggregateContainerRequests(pod, options), resourcehelper.AggregateContainerLimits(pod, options)
}

// defaultPodResources completes Pod-level resources: a missing request is what the
// containers ask for, or else the Pod's limit.
func defaultPodResources(spec *corev1.PodSpec) {
	if !hasPodResources(spec) {
		return
	}
	pod := spec.Resources
	requests, limits := containerTotals(spec)
	for name, limit := range limits {
		if _, requested := pod.Requests[name]; check.IsHugePages(name) && !requested {
			fill.Absent(&pod.Limits, name, limit)
		}
	}
	if len(pod.Limits) == 0 {
		return
	}
	for name, request := range requests {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory {
			fill.Absent(&pod.Requests, name, request)
		}
	}
	for name, limit := range pod.Limits {
		if resourcehelper.IsSupportedPodLevelResource(name) {
			fill.Absent(&pod.Requests, name, limit)
		}
	}
}

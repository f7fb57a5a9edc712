package quota

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	helpers "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

const (
	requestsPrefix = corev1.DefaultResourceRequestsPrefix
	limitsPrefix   = "limits."
)

// Overdue returns when a Pod that is being deleted stops counting, so that one on a lost node
// does not keep its replacement out. For any other object it returns the zero time.
func Overdue(obj object.Object) time.Time {
	pod, is := obj.(*corev1.Pod)
	if !is || pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return time.Time{}
	}
	const centuries = 1 << 33 // short of overflow
	return pod.DeletionTimestamp.Add(time.Duration(min(*pod.DeletionGracePeriodSeconds, centuries)) * time.Second).Add(time.Second)
}

func released(pod *corev1.Pod, now time.Time) bool {
	due := Overdue(pod)
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed || !due.IsZero() && !now.Before(due)
}

func isCompute(name string) bool {
	return name == "cpu" || name == "memory" || name == "ephemeral-storage"
}

// ofPods reports whether name is one by which a quota can limit Pods' requests or limits.
func ofPods(name string) bool {
	if limited, is := strings.CutPrefix(name, limitsPrefix); is {
		return isCompute(limited)
	}
	requested, prefixed := strings.CutPrefix(name, requestsPrefix)
	extended := strings.Contains(requested, "/") && !strings.Contains(requested, corev1.ResourceDefaultNamespacePrefix)
	return isCompute(requested) || strings.HasPrefix(requested, corev1.ResourceHugePagesPrefix) || prefixed && extended
}

// podUsage counts the greater of what a resized Pod asks for and what it has.
func podUsage(used corev1.ResourceList, pod *corev1.Pod) {
	options := helpers.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
	for name, amount := range helpers.PodRequests(pod, options) {
		used[name], used[requestsPrefix+name] = amount, amount
	}
	for name, amount := range helpers.PodLimits(pod, options) {
		used[limitsPrefix+name] = amount
	}
}

func serviceUsage(used corev1.ResourceList, spec *corev1.ServiceSpec) {
	if spec.Type == corev1.ServiceTypeLoadBalancer {
		used[corev1.ResourceServicesLoadBalancers] = count(1)
	} else if spec.Type != corev1.ServiceTypeNodePort {
		return
	}
	var ports int64
	for _, port := range spec.Ports {
		if port.NodePort != 0 || ptr.Deref(spec.AllocateLoadBalancerNodePorts, true) {
			ports++
		}
	}
	used[corev1.ResourceServicesNodePorts] = count(ports)
}

func storageUsage(used corev1.ResourceList, claim *corev1.PersistentVolumeClaim) {
	size := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	if allocated := claim.Status.AllocatedResources[corev1.ResourceStorage]; Exceeds(allocated, size) {
		size = allocated
	}
	size = size.DeepCopy()
	size.RoundUp(0)
	used[corev1.ResourceRequestsStorage] = size
	if class := kinds.ClassOfClaim(claim); class != "" {
		prefix := corev1.ResourceName(class + storageInfix)
		used[prefix+corev1.ResourcePersistentVolumeClaims], used[prefix+corev1.ResourceRequestsStorage] = count(1), size
	}
}

// deviceUsage counts the most that each request could get of each class.
func deviceUsage(used corev1.ResourceList, claim *resourcev1.ResourceClaim) {
	for _, request := range claim.Spec.Devices.Requests {
		most := map[string]int64{}
		consider := func(class string, mode resourcev1.DeviceAllocationMode, n int64) {
			if mode == resourcev1.DeviceAllocationModeAll {
				n = resourcev1.AllocationResultsMaxSize
			}
			most[class] = max(most[class], n)
		}
		if exactly := request.Exactly; exactly != nil {
			consider(exactly.DeviceClassName, exactly.AllocationMode, exactly.Count)
		}
		for _, choice := range request.FirstAvailable {
			consider(choice.DeviceClassName, choice.AllocationMode, choice.Count)
		}
		for class, n := range most {
			name := corev1.ResourceName(class + deviceSuffix)
			Add(used, corev1.ResourceList{name: count(n)}, []corev1.ResourceName{name})
		}
	}
}

package kinds

import (
	"cmp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"

	"github.com/proa-project/proa/internal/object"
)

// Pod is a group of containers that run together on one node.
var Pod = define(Info{
	Version: "v1", Kind: "Pod", Plural: "pods", ShortNames: []string{"po"}, Categories: []string{"all"}, Namespaced: true, ReturnsDeleted: true,
}, Rules[*corev1.Pod]{
	Default:       defaultPod,
	PrepareCreate: prepareNewPod,
	PrepareUpdate: func(pod, old *corev1.Pod) {
		pod.Status = old.Status
		podspec.DropDisabled(&pod.Spec)
		if !object.Equal(&pod.Spec, &old.Spec) {
			pod.Generation++
		}
	},
	ValidateCreate: validateNewPod,
	ValidateUpdate: revalidate(validatePod, func(errs *check.Errors, pod, old *corev1.Pod) {
		errs.Add(podspec.ValidateProfileAnnotationsKept(pod.Annotations, old.Annotations)...)
		errs.Add(podspec.ValidatePodUpdate(&pod.Spec, &old.Spec)...)
	}),
	Warnings: func(pod, old *corev1.Pod) []string {
		if old != nil {
			return nil // little of what they concern can be changed
		}
		return append(hostnameWarnings(pod.Name, "the Pod's hostname"), podspec.Warnings(nil, &pod.ObjectMeta, &pod.Spec)...)
	},
	Subresources: podSubresources(),
	GracePeriod:  podGracePeriod,
	Columns:      podColumns,
	Row:          podRow,
	Fields: map[string]func(*corev1.Pod) string{
		"spec.nodeName":            func(pod *corev1.Pod) string { return pod.Spec.NodeName },
		"spec.host":                func(pod *corev1.Pod) string { return pod.Spec.NodeName },
		"spec.restartPolicy":       func(pod *corev1.Pod) string { return string(pod.Spec.RestartPolicy) },
		"spec.schedulerName":       func(pod *corev1.Pod) string { return pod.Spec.SchedulerName },
		"spec.serviceAccountName":  func(pod *corev1.Pod) string { return pod.Spec.ServiceAccountName },
		"spec.hostNetwork":         func(pod *corev1.Pod) string { return strconv.FormatBool(pod.Spec.HostNetwork) },
		"status.phase":             func(pod *corev1.Pod) string { return string(pod.Status.Phase) },
		"status.podIP":             func(pod *corev1.Pod) string { return pod.Status.PodIP },
		"status.nominatedNodeName": func(pod *corev1.Pod) string { return pod.Status.NominatedNodeName },
	},
})

func defaultPod(pod *corev1.Pod) {
	podspec.DefaultPod(&pod.Spec)
	switch s := &pod.Status; {
	case s.PodIP != "" && (len(s.PodIPs) == 0 || s.PodIPs[0].IP != s.PodIP):
		s.PodIPs = []corev1.PodIP{{IP: s.PodIP}}
	case len(s.PodIPs) > 0:
		s.PodIP = s.PodIPs[0].IP
	}
}

func prepareNewPod(pod *corev1.Pod, now time.Time) {
	podspec.PrepareNewPod(pod)
	pod.Generation = 1
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: podspec.QOSClass(&pod.Spec)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
			Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
		}}
	}
}

func validatePod(pod *corev1.Pod) field.ErrorList {
	return append(checkCoreMeta(&pod.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain).List, podspec.ValidatePod(pod)...)
}

func validateNewPod(pod *corev1.Pod) field.ErrorList {
	errs := check.Errors{List: validatePod(pod)}
	if len(pod.Spec.EphemeralContainers) > 0 {
		errs.Forbidden(specPath.Child("ephemeralContainers"), "cannot be set on create; use the ephemeralcontainers updateSubresource instead")
	}
	if pod.Spec.NodeName != "" && len(pod.Spec.SchedulingGates) > 0 {
		errs.Forbidden(specPath.Child("nodeName"), "cannot be set until all schedulingGates have been cleared")
	}
	return errs.List
}

func podFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// podGracePeriod is zero when nothing runs that would need time to stop.
func podGracePeriod(pod *corev1.Pod, requested *int64) int64 {
	switch period := ptr.Deref(cmp.Or(requested, pod.Spec.TerminationGracePeriodSeconds), 0); {
	case pod.Spec.NodeName == "" || podFinished(pod):
		return 0
	case period < 0:
		return 1
	default:
		return period
	}
}

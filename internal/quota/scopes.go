package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
)

// InScope reports whether an object meets all of a quota's scopes.
func InScope(spec *corev1.ResourceQuotaSpec, obj object.Object) bool {
	for _, scope := range spec.Scopes {
		if !meets(obj, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists}) {
			return false
		}
	}
	return spec.ScopeSelector == nil ||
		!slices.ContainsFunc(spec.ScopeSelector.MatchExpressions, func(s corev1.ScopedResourceSelectorRequirement) bool { return !meets(obj, s) })
}

func meets(obj object.Object, scope corev1.ScopedResourceSelectorRequirement) bool {
	if claim, is := obj.(*corev1.PersistentVolumeClaim); is {
		return scope.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass && selects(scope, AttributesClasses(claim)...)
	}
	pod, is := obj.(*corev1.Pod)
	if !is {
		return false
	}
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return pod.Status.QOSClass != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return selects(scope, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return pod.Spec.Affinity != nil && crossesNamespaces(pod.Spec.Affinity)
	default:
		return false
	}
}

// AttributesClasses names the VolumeAttributesClasses that a claim asks for, has, or is changing to.
func AttributesClasses(claim *corev1.PersistentVolumeClaim) []string {
	return slices.DeleteFunc([]string{
		ptr.Deref(claim.Spec.VolumeAttributesClassName, ""), ptr.Deref(claim.Status.CurrentVolumeAttributesClassName, ""),
		ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName,
	}, func(name string) bool { return name == "" })
}

// selects reports whether any of an object's classes will do. An empty name is no class.
func selects(scope corev1.ScopedResourceSelectorRequirement, classes ...string) bool {
	if len(classes) == 0 {
		classes = []string{""}
	}
	positive := scope.Operator == corev1.ScopeSelectorOpExists || scope.Operator == corev1.ScopeSelectorOpIn
	return slices.ContainsFunc(classes, func(class string) bool {
		return positive == (class != "" && (len(scope.Values) == 0 || slices.Contains(scope.Values, class)))
	})
}

func crossesNamespaces(affinity *corev1.Affinity) bool {
	near, far := ptr.Deref(affinity.PodAffinity, corev1.PodAffinity{}), ptr.Deref(affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	terms := slices.Concat(near.RequiredDuringSchedulingIgnoredDuringExecution, far.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(near.PreferredDuringSchedulingIgnoredDuringExecution, far.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return slices.ContainsFunc(terms, func(t corev1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil })
}

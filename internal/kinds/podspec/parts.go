package podspec

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/fill"
)

// This file lends the checks of a Pod's parts to the other kinds that have such parts.

func collect(run func(v *validator)) field.ErrorList {
	v := validator{spec: &corev1.PodSpec{}}
	run(&v)
	return v.List
}

// ValidateTolerations checks a list of tolerations.
func ValidateTolerations(at *field.Path, tolerations []corev1.Toleration) field.ErrorList {
	return collect(func(v *validator) { v.tolerations(at, tolerations) })
}

// ValidateNodeSelector checks a requirement on nodes.
func ValidateNodeSelector(at *field.Path, selector *corev1.NodeSelector) field.ErrorList {
	return collect(func(v *validator) { v.nodeSelector(at, selector) })
}

// ValidateOverhead checks the resources that a runtime adds to each Pod.
func ValidateOverhead(at *field.Path, overhead corev1.ResourceList) field.ErrorList {
	return collect(func(v *validator) {
		v.requirements(at, &corev1.ResourceRequirements{Limits: overhead}, v.containerResourceName)
	})
}

// ValidateResourceName checks the name of a resource of any sort.
func ValidateResourceName(at *field.Path, name corev1.ResourceName) field.ErrorList {
	return collect(func(v *validator) { v.resourceName(at, name) })
}

// ValidateContainerResourceName checks the name of a resource that a container can ask for.
func ValidateContainerResourceName(at *field.Path, name corev1.ResourceName) field.ErrorList {
	return collect(func(v *validator) { v.containerResourceName(at, name) })
}

// ValidateTemplateMeta checks the metadata of a claim's template: only labels and annotations.
func ValidateTemplateMeta(at *field.Path, meta *metav1.ObjectMeta) field.ErrorList {
	return collect(func(v *validator) { v.templateMeta(at, meta) })
}

// ValidateClaimSpec checks the spec of a PersistentVolumeClaim.
func ValidateClaimSpec(at *field.Path, claim *corev1.PersistentVolumeClaimSpec) field.ErrorList {
	return collect(func(v *validator) { v.claimSpec(at, claim) })
}

// DefaultClaimSpec fills in the spec of a PersistentVolumeClaim.
func DefaultClaimSpec(claim *corev1.PersistentVolumeClaimSpec) {
	fill.Nil(&claim.VolumeMode, corev1.PersistentVolumeFilesystem)
	fill.Millis(claim.Resources.Limits, claim.Resources.Requests)
}

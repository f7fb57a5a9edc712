package podspec

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/fill"
)

// DropDisabled clears the fields whose features Kubernetes 1.36 has switched off by default.
func DropDisabled(spec *corev1.PodSpec) {
	fill.Drop(&spec.SchedulingGroup)
	for _, c := range allContainers(spec) {
		if c.Lifecycle != nil && c.Lifecycle.StopSignal != nil {
			c.Lifecycle.StopSignal = nil
			if *c.Lifecycle == (corev1.Lifecycle{}) {
				c.Lifecycle = nil
			}
		}
	}
	for i := range spec.Volumes {
		if projected := spec.Volumes[i].Projected; projected != nil {
			for j := range projected.Sources {
				fill.Drop(&projected.Sources[j].ClusterTrustBundle)
				fill.Drop(&projected.Sources[j].PodCertificate)
			}
		}
	}
}

// PrepareNewPod settles what is decided once, from the labels and annotations a Pod is created with.
func PrepareNewPod(pod *corev1.Pod) {
	DropDisabled(&pod.Spec)
	adoptAppArmorAnnotations(pod)
	for term := range podAffinityTerms(pod.Spec.Affinity, nil) {
		narrow(term.LabelSelector, term.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
		narrow(term.LabelSelector, term.MismatchLabelKeys, metav1.LabelSelectorOpNotIn, pod.Labels)
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		narrow(constraint.LabelSelector, constraint.MatchLabelKeys, metav1.LabelSelectorOpIn, pod.Labels)
	}
}

// narrow adds the Pod's own values for some label keys to a selector.
func narrow(selector *metav1.LabelSelector, keys []string, operator metav1.LabelSelectorOperator, own map[string]string) {
	for _, key := range keys {
		if value, labelled := own[key]; labelled && selector != nil {
			selector.MatchExpressions = append(selector.MatchExpressions,
				metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
}

// podAffinityTerms yields every term that attracts or repels, with its path below at.
func podAffinityTerms(affinity *corev1.Affinity, at *field.Path) iter.Seq2[*corev1.PodAffinityTerm, *field.Path] {
	return func(yield func(*corev1.PodAffinityTerm, *field.Path) bool) {
		walk := func(at *field.Path, a *corev1.PodAffinity) bool {
			if a == nil {
				return true
			}
			for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
				if !yield(&a.RequiredDuringSchedulingIgnoredDuringExecution[i], at.Child(requiredTerms).Index(i)) {
					return false
				}
			}
			for i := range a.PreferredDuringSchedulingIgnoredDuringExecution {
				if !yield(&a.PreferredDuringSchedulingIgnoredDuringExecution[i].PodAffinityTerm, at.Child(preferredTerms).Index(i).Child("podAffinityTerm")) {
					return false
				}
			}
			return true
		}
		if affinity != nil && walk(at.Child("podAffinity"), affinity.PodAffinity) {
			walk(at.Child("podAntiAffinity"), (*corev1.PodAffinity)(affinity.PodAntiAffinity))
		}
	}
}

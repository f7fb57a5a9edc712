package kinds

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"

	"github.com/proa-project/proa/internal/object"
)

// podSubresources are the endpoints that change the parts of a Pod which its own may not.
func podSubresources() map[string]Subresource[*corev1.Pod] {
	subresources := statusSubresource(preparePodStatus, validatePodStatus)
	subresources["ephemeralcontainers"] = Subresource[*corev1.Pod]{
		Ignores: []string{"status"},
		Prepare: takeFromSpec(func(spec, asked *corev1.PodSpec) { spec.EphemeralContainers = asked.EphemeralContainers }),
		Validate: revalidate(validatePod, func(errs *check.Errors, pod, old *corev1.Pod) {
			if checkNotStatic(errs, old, "static pods do not support ephemeral containers") {
				checkEphemeralKept(errs, pod.Spec.EphemeralContainers, old.Spec.EphemeralContainers)
			}
		}),
	}
	subresources["resize"] = Subresource[*corev1.Pod]{
		Ignores: []string{"status"},
		Prepare: takeFromSpec(podspec.TakeResources),
		Validate: revalidate(validatePod, func(errs *check.Errors, pod, old *corev1.Pod) {
			if checkNotStatic(errs, old, "static pods cannot be resized") {
				errs.Add(podspec.ValidateResize(pod, old)...)
			}
		}),
	}
	return subresources
}

// takeFromSpec makes a rule that leaves a Pod as it was, but for what take copies.
func takeFromSpec(take func(spec, asked *corev1.PodSpec)) func(pod, old *corev1.Pod) {
	return func(pod, old *corev1.Pod) {
		asked := pod.Spec
		podspec.DropDisabled(&asked)
		pod.Spec, pod.Status = old.Spec, old.Status
		keepMeta(&pod.ObjectMeta, &old.ObjectMeta)
		take(&pod.Spec, &asked)
		countChange(&pod.ObjectMeta, &pod.Spec, &old.Spec)
	}
}

func checkNotStatic(errs *check.Errors, pod *corev1.Pod, refusal string) bool {
	_, static := pod.Annotations[corev1.MirrorPodAnnotationKey]
	if static {
		errs.Forbidden(field.NewPath(""), refusal)
	}
	return !static
}

func checkEphemeralKept(errs *check.Errors, containers, old []corev1.EphemeralContainer) {
	for i := range old {
		at, name := specPath.Child("ephemeralContainers"), old[i].Name
		j := slices.IndexFunc(containers, func(c corev1.EphemeralContainer) bool { return c.Name == name })
		if j < 0 {
			errs.Forbidden(at, fmt.Sprintf("existing ephemeral containers %q may not be removed\n", name))
		} else if !object.Equal(&containers[j], &old[i]) {
			errs.Forbidden(at, fmt.Sprintf("existing ephemeral containers %q may not be changed\n%v", name, diff.Diff(old[i].DeepCopy(), containers[j].DeepCopy())))
		}
	}
}

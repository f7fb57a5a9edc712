package api

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

const bindingSubresource = "binding"

// bind sets a Pod's node, which no other write may do.
func (w *attempt) bind(current *store.Record) error {
	binding, old := w.Object.(*corev1.Binding).DeepCopy(), current.Object().(*corev1.Pod)
	if binding.Name != w.Key.Name {
		return apierrors.NewBadRequest("name in URL does not match name in Binding object")
	}
	binding.Namespace, binding.TypeMeta = w.Key.Namespace, metav1.TypeMeta{APIVersion: "v1", Kind: "Binding"}
	if err := w.admitAsIs(binding, nil); err != nil {
		return err
	}
	if problems := validateBinding(binding); len(problems) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Binding"}, binding.Name, problems)
	}
	if err := checkBindable(old, binding); err != nil {
		return apierrors.NewConflict(corev1.Resource("pods/binding"), old.Name, err)
	}

	pod := object.Shallow(old)
	pod.Spec.NodeName, pod.Status.NominatedNodeName = binding.Target.Name, ""
	pod.Annotations, pod.Labels = overlaid(old.Annotations, binding.Annotations), overlaid(old.Labels, binding.Labels)
	pod.Status.Conditions = append(
		slices.DeleteFunc(slices.Clone(old.Status.Conditions), func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }),
		corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(w.api.now())},
	)
	return w.put(pod, current)
}

// overlaid changes neither map.
func overlaid(under, over map[string]string) map[string]string {
	if len(over) == 0 {
		return under
	}
	return labels.Merge(under, over)
}

func validateBinding(binding *corev1.Binding) field.ErrorList {
	problems := validation.ValidateAnnotations(binding.Annotations, field.NewPath("metadata", "annotations"))
	problems = append(problems, metavalidation.ValidateLabels(binding.Labels, field.NewPath("metadata", "labels"))...)
	if kind := binding.Target.Kind; kind != "" && kind != "Node" {
		problems = append(problems, field.NotSupported(field.NewPath("target", "kind"), kind, []string{"Node", "<empty>"}))
	}
	if binding.Target.Name == "" {
		problems = append(problems, field.Required(field.NewPath("target", "name"), ""))
	}
	return problems
}

func checkBindable(pod *corev1.Pod, binding *corev1.Binding) error {
	switch {
	case binding.UID != "" && binding.UID != pod.UID:
		return fmt.Errorf("Precondition failed: UID in precondition: %v, UID in object meta: %v", binding.UID, pod.UID) //nolint:staticcheck // upstream's words
	case binding.ResourceVersion != "" && binding.ResourceVersion != pod.ResourceVersion:
		return fmt.Errorf("pod %s is no longer at resourceVersion %s", pod.Name, binding.ResourceVersion)
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted, cannot be assigned to a host", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %s has non-empty .spec.schedulingGates", pod.Name)
	}
	return nil
}

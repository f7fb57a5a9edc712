package kinds

import (
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// checkReplicated checks the selector and template of a Deployment or a ReplicaSet.
func checkReplicated(errs *check.Errors, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	if !checkWorkloadSelector(errs, "deployment", selector, template.Labels) {
		errs.Invalid(specPath.Child("selector"), selector, "invalid label selector")
		return
	}
	errs.Add(podspec.ValidateTemplate(template, specPath.Child("template"))...)
	checkRunsForEver(errs, "ReplicaSet", &template.Spec)
}

// checkWorkloadSelector checks a selector that must be given, and reports whether it can be parsed.
func checkWorkloadSelector(errs *check.Errors, workload string, selector *metav1.LabelSelector, podLabels labels.Set) bool {
	errs.Selector(specPath.Child("selector"), selector)
	if selector == nil {
		errs.Required(specPath.Child("selector"), "")
	}
	return checkSelects(errs, workload, selector, podLabels)
}

// checkSelects checks that a workload would find its own Pods, and reports whether its selector can be parsed.
func checkSelects(errs *check.Errors, workload string, selector *metav1.LabelSelector, podLabels labels.Set) bool {
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		errs.Invalid(specPath.Child("selector"), selector, "empty selector is invalid for "+workload)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err == nil && !parsed.Matches(podLabels) {
		errs.Invalid(specPath.Child("template", "metadata", "labels"), podLabels, "`selector` does not match template `labels`")
	}
	return err == nil
}

func checkRunsForEver(errs *check.Errors, workload string, pod *corev1.PodSpec) {
	at := specPath.Child("template", "spec")
	check.OneOf(errs, at.Child("restartPolicy"), pod.RestartPolicy, corev1.RestartPolicyAlways)
	if pod.ActiveDeadlineSeconds != nil {
		errs.Forbidden(at.Child("activeDeadlineSeconds"), "activeDeadlineSeconds in "+workload+" is not Supported")
	}
}

// checkShareOfPods is checkCountOrPercent for a value that cannot be more than all of them.
func checkShareOfPods(errs *check.Errors, at *field.Path, value intstr.IntOrString) int {
	number := checkCountOrPercent(errs, at, value)
	if value.Type == intstr.String && number > 100 {
		errs.Invalid(at, value, "must not be greater than 100%")
	}
	return number
}

func checkCollisions(errs *check.Errors, count, old *int32) {
	if collisions := ptr.Deref(count, 0); collisions < ptr.Deref(old, 0) {
		errs.Invalid(statusPath.Child("collisionCount"), collisions, "cannot be decremented")
	}
}

// checkShare checks a status field that counts some of a workload's replicas.
func checkShare(errs *check.Errors, name string, count, replicas int32) {
	check.NotNegative(errs, statusPath.Child(name), count)
	if count > replicas {
		errs.Invalid(statusPath.Child(name), count, "cannot be greater than status.replicas")
	}
}

func checkReplicaCounts(errs *check.Errors, replicas, ready, available int32, terminating *int32, observedGeneration int64) {
	check.NotNegative(errs, statusPath.Child("observedGeneration"), observedGeneration)
	check.NotNegative(errs, statusPath.Child("replicas"), replicas)
	check.NotNegative(errs, statusPath.Child("terminatingReplicas"), ptr.Deref(terminating, 0))
	checkShare(errs, "readyReplicas", ready, replicas)
	checkShare(errs, "availableReplicas", available, replicas)
	if available > ready {
		errs.Invalid(statusPath.Child("availableReplicas"), available, "cannot be greater than readyReplicas")
	}
}

// templateWarnings advises on a new template, or on one whose workload's spec changed.
func templateWarnings(template *corev1.PodTemplateSpec) []string {
	return podspec.Warnings(specPath.Child("template"), &template.ObjectMeta, &template.Spec)
}

// hostnameWarnings advises on the name of a new Pod, or of something that Pods are named after.
func hostnameWarnings(name, consequence string) []string {
	if reasons := content.IsDNS1123Label(name); len(reasons) > 0 {
		return []string{fmt.Sprintf("metadata.name: this is used in %s, which can result in surprising behavior; a DNS label is recommended: %v", consequence, reasons)}
	}
	return nil
}

func scaleOf(wanted *int32, current int32, selector *metav1.LabelSelector) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
	return autoscalingv1.ScaleSpec{Replicas: *wanted}, autoscalingv1.ScaleStatus{Replicas: current, Selector: metav1.FormatLabelSelector(selector)}
}

var templateColumns = columns{
	wideColumn("Containers", "Names of each container in the template."),
	wideColumn("Images", "Images referenced by each container in the template."),
	wideColumn("Selector", "The labels of the Pods that belong to it."),
}

// workloadRow follows cells with those of templateColumns.
func workloadRow(template *corev1.PodTemplateSpec, selector *metav1.LabelSelector, cells ...any) metav1.TableRow {
	var names, images []string
	for i := range template.Spec.Containers {
		names, images = append(names, template.Spec.Containers[i].Name), append(images, template.Spec.Containers[i].Image)
	}
	return row(append(cells, strings.Join(names, ","), strings.Join(images, ","), metav1.FormatLabelSelector(selector))...)
}

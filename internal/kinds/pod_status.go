package kinds

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

func preparePodStatus(pod, old *corev1.Pod) {
	pod.Spec, pod.OwnerReferences, pod.DeletionTimestamp = old.Spec, old.OwnerReferences, old.DeletionTimestamp
	fill.Zero(&pod.Status.QOSClass, old.Status.QOSClass)
	fill.Zero(&pod.Status.ObservedGeneration, old.Status.ObservedGeneration)
}

var usualConditions = map[corev1.PodConditionType]bool{
	corev1.PodScheduled: true, corev1.PodReadyToStartContainers: true, corev1.PodInitialized: true, corev1.ContainersReady: true, corev1.PodReady: true,
}

func validatePodStatus(pod, old *corev1.Pod) field.ErrorList {
	errs, s := checkMetaUpdate(&pod.ObjectMeta, &old.ObjectMeta), &pod.Status
	errs.Add(podspec.ValidateProfileAnnotationsKept(pod.Annotations, old.Annotations)...)
	errs.Add(podspec.ValidateAnnotations(pod)...)
	for i, condition := range s.Conditions {
		if usualConditions[condition.Type] && condition.ObservedGeneration >= 0 {
			continue // it is valid, and a check takes ten times as long
		}
		at := statusPath.Child("conditions").Index(i)
		errs.Text(at.Child("type"), string(condition.Type), content.IsLabelKey)
		check.NotNegative(&errs, at.Child("observedGeneration"), condition.ObservedGeneration)
	}
	if s.NominatedNodeName != old.Status.NominatedNodeName && s.NominatedNodeName != "" {
		errs.Text(statusPath.Child("nominatedNodeName"), s.NominatedNodeName, content.IsDNS1123Subdomain)
		if old.Spec.NodeName != "" {
			errs.Forbidden(statusPath.Child("nominatedNodeName"), "may not be set on pods that are already bound to a node")
		}
	}
	check.NotNegative(&errs, statusPath.Child("observedGeneration"), s.ObservedGeneration)
	if s.QOSClass != old.Status.QOSClass {
		errs.Invalid(statusPath.Child("qosClass"), s.QOSClass, apivalidation.FieldImmutableErrorMsg)
	}
	checkStaysEnded(&errs, "containerStatuses", s.ContainerStatuses, old.Status.ContainerStatuses, &old.Spec)
	checkStaysEnded(&errs, "initContainerStatuses", s.InitContainerStatuses, old.Status.InitContainerStatuses, &old.Spec)
	checkStaysEnded(&errs, "ephemeralContainerStatuses", s.EphemeralContainerStatuses, old.Status.EphemeralContainerStatuses, &old.Spec)
	checkStatusIPs(&errs, statusPath.Child("podIPs"), s.PodIPs)
	checkStatusIPs(&errs, statusPath.Child("hostIPs"), s.HostIPs)
	if len(s.HostIPs) > 0 && s.HostIPs[0].IP != s.HostIP {
		errs.Invalid(statusPath.Child("hostIPs").Index(0).Child("ip"), s.HostIPs[0].IP, "must be equal to `hostIP`")
	}
	return errs.List
}

func checkStatusIPs[IP corev1.PodIP | corev1.HostIP](errs *check.Errors, at *field.Path, ips []IP) {
	addresses := make([]string, len(ips))
	for i, ip := range ips {
		addresses[i] = corev1.PodIP(ip).IP
		errs.IP(at.Index(i), addresses[i])
	}
	if !onePerFamily(addresses) {
		errs.Invalid(at, ips, "may specify no more than one IP for each IP family")
	}
}

// checkStaysEnded refuses to revive a container that nothing may restart.
func checkStaysEnded(errs *check.Errors, list string, statuses, old []corev1.ContainerStatus, spec *corev1.PodSpec) {
	for i := range statuses {
		for j := range old {
			ended := old[j].State.Terminated
			if old[j].Name == statuses[i].Name && ended != nil && statuses[i].State.Terminated == nil && !mayRestart(spec, old[j].Name, ended.ExitCode) {
				errs.Forbidden(statusPath.Child(list).Index(i).Child("state"), "may not be transitioned to non-terminated state")
			}
		}
	}
}

func mayRestart(spec *corev1.PodSpec, name string, exitCode int32) bool {
	policy := corev1.RestartPolicyNever // for an ephemeral container
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, rule := range c.RestartPolicyRules {
			matches := slices.Contains(rule.ExitCodes.Values, exitCode) == (rule.ExitCodes.Operator == corev1.ContainerRestartRuleOnExitCodesOpIn)
			if rule.Action == corev1.ContainerRestartRuleActionRestartAllContainers || c.Name == name && matches {
				return true
			}
		}
		if c.Name == name {
			policy = cmp.Or(corev1.RestartPolicy(ptr.Deref(c.RestartPolicy, "")), spec.RestartPolicy)
		}
	}
	return policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure && exitCode != 0
}

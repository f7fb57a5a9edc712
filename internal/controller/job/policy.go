package job

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// judge returns what the first rule that matches a failed Pod asks for, and why.
func judge(policy *batchv1.PodFailurePolicy, pod *corev1.Pod) (action batchv1.PodFailurePolicyAction, why string) {
	if policy != nil {
		for i, rule := range policy.Rules {
			if fact := matchOf(rule, pod); fact != "" {
				return rule.Action, fmt.Sprintf("%s matching %s rule at index %d", fact, rule.Action, i)
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

// matchOf says what makes a rule match, if anything does.
func matchOf(rule batchv1.PodFailurePolicyRule, pod *corev1.Pod) string {
	if codes := rule.OnExitCodes; codes != nil {
		for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
			ended := status.State.Terminated
			if ended == nil || ended.ExitCode == 0 || ptr.Deref(codes.ContainerName, status.Name) != status.Name {
				continue
			}
			if slices.Contains(codes.Values, ended.ExitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn) {
				return fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d", status.Name, pod.Namespace, pod.Name, ended.ExitCode)
			}
		}
	}
	for _, c := range pod.Status.Conditions {
		if slices.Contains(rule.OnPodConditions, batchv1.PodFailurePolicyOnPodConditionsPattern{Type: c.Type, Status: c.Status}) {
			return fmt.Sprintf("Pod %s/%s has condition %s", pod.Namespace, pod.Name, c.Type)
		}
	}
	return ""
}

// metRule returns the place of the first rule of success that holds, or -1.
func metRule(policy *batchv1.SuccessPolicy, completed indexes, completions int) int {
	if policy == nil || len(completed) == 0 {
		return -1
	}
	return slices.IndexFunc(policy.Rules, func(rule batchv1.SuccessPolicyRule) bool {
		among := indexes{{0, completions}}
		if rule.SucceededIndexes != nil {
			among = parseIndexes(*rule.SucceededIndexes, completions)
		}
		return len(among) > 0 && completed.shared(among) >= int(ptr.Deref(rule.SucceededCount, int32(among.count())))
	})
}

// attempts counts the failures of one index.
type attempts struct{ counted, ignored int }

func (a attempts) all() int { return a.counted + a.ignored }

// attemptsUpTo adds a Pod's own failure to those that it was annotated with.
func attemptsUpTo(pod *corev1.Pod, policy *batchv1.PodFailurePolicy) attempts {
	a := attempts{annotated(pod, batchv1.JobIndexFailureCountAnnotation, 0), annotated(pod, batchv1.JobIndexIgnoredFailureCountAnnotation, 0)}
	if action, _ := judge(policy, pod); action == batchv1.PodFailurePolicyActionIgnore {
		a.ignored++
	} else {
		a.counted++
	}
	return a
}

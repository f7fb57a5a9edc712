package admission

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	standards "k8s.io/pod-security-admission/api"
)

// maxPodsChecked bounds the work of relabelling a namespace.
const maxPodsChecked = 3000

// checkNamespace refuses new mistakes in the labels, and tells of what a stricter level would not admit.
func (p *podSecurity) checkNamespace(r *Request, namespace *corev1.Namespace) error {
	var oldLabels map[string]string
	if r.Old != nil {
		oldLabels = r.Old.GetLabels()
	}
	levels, mistakes := standards.PolicyToEvaluate(namespace.Labels, p.defaults)
	before, oldMistakes := standards.PolicyToEvaluate(oldLabels, p.defaults)
	if len(mistakes) > 0 && !reflect.DeepEqual(mistakes, oldMistakes) {
		return apierrors.NewInvalid(r.Kind.GroupVersionKind().GroupKind(), namespace.Name, mistakes)
	}
	now, was := levels.Enforce, before.Enforce
	mayBeStricter := now.Level != standards.LevelPrivileged && (now.Version != was.Version || standards.CompareLevels(now.Level, was.Level) > 0)
	switch exempt := slices.Contains(p.exempt.Namespaces, namespace.Name); {
	case exempt && (mayBeStricter || r.Old == nil):
		p.warnOfExemption(r, namespace, levels)
	case mayBeStricter && r.Old != nil:
		p.warnOfPods(r, namespace.Name, now)
	}
	return nil
}

func (p *podSecurity) warnOfExemption(r *Request, namespace *corev1.Namespace, levels standards.Policy) {
	if levels.FullyPrivileged() || levels.Equivalent(&p.defaults) {
		return
	}
	var ignored []string
	note := func(mode string, level standards.LevelVersion) {
		label := standards.AuditAnnotationPrefix + mode
		if level.Level != standards.LevelPrivileged && (metav1.HasLabel(namespace.ObjectMeta, label) || metav1.HasLabel(namespace.ObjectMeta, label+"-version")) {
			ignored = append(ignored, mode+"="+level.String())
		}
	}
	note("enforce", levels.Enforce)
	note("audit", levels.Audit)
	note("warn", levels.Warn)
	r.Cluster.Warn(fmt.Sprintf("namespace %q is exempt from Pod Security, and the policy (%s) will be ignored", namespace.Name, strings.Join(ignored, ", ")))
}

// warnOfPods gives one warning for the Pods that break the same rules.
func (p *podSecurity) warnOfPods(r *Request, namespace string, level standards.LevelVersion) {
	pods := slices.DeleteFunc(list[*corev1.Pod](r, namespace), func(pod *corev1.Pod) bool { return p.exempt.hasRuntimeOf(&pod.Spec) })
	if len(pods) > maxPodsChecked {
		r.Cluster.Warn(fmt.Sprintf("new PodSecurity enforce level only checked against the first %d of %d existing pods", maxPodsChecked, len(pods)))
		pods = pods[:maxPodsChecked]
	}
	var reasons []string
	offenders := map[string][]string{}
	for _, pod := range pods {
		if result := judge(level, &pod.ObjectMeta, &pod.Spec); result != nil {
			reason := result.ForbiddenReason()
			if offenders[reason] = append(offenders[reason], pod.Name); len(offenders[reason]) == 1 {
				reasons = append(reasons, reason)
			}
		}
	}
	if len(reasons) > 0 {
		r.Cluster.Warn(fmt.Sprintf("existing pods in namespace %q violate the new PodSecurity enforce level %q", namespace, level))
	}
	for _, reason := range reasons {
		who := offenders[reason][0]
		if others := len(offenders[reason]) - 1; others == 1 {
			who += " (and 1 other pod)"
		} else if others > 1 {
			who += fmt.Sprintf(" (and %d other pods)", others)
		}
		r.Cluster.Warn(who + ": " + reason)
	}
}

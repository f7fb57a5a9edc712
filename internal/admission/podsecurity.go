package admission

import (
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	standards "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/proa-project/proa/internal/object"
)

// podSecurity holds Pods to the standards that their namespace's labels name. It never edits one.
type podSecurity struct {
	defaults standards.Policy
	exempt   exemptions
}

type exemptions struct {
	Usernames      []string `json:"usernames"`
	Namespaces     []string `json:"namespaces"`
	RuntimeClasses []string `json:"runtimeClasses"`
}

func (e *exemptions) hasRuntimeOf(spec *corev1.PodSpec) bool {
	return spec.RuntimeClassName != nil && slices.Contains(e.RuntimeClasses, *spec.RuntimeClassName)
}

var evaluator = sync.OnceValue(func() policy.Evaluator {
	checks, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic(err) // the library's own checks are at fault
	}
	return checks
})

func judge(level standards.LevelVersion, meta *metav1.ObjectMeta, spec *corev1.PodSpec) *policy.AggregateCheckResult {
	if level.Level == standards.LevelPrivileged {
		return nil
	}
	if result := policy.AggregateCheckResults(evaluator().EvaluatePod(level, meta, spec)); !result.Allowed {
		return &result
	}
	return nil
}

func (p *podSecurity) validate(_ context.Context, r *Request) error {
	switch obj := r.Object.(type) {
	case *corev1.Pod:
		if old, updated := r.Old.(*corev1.Pod); !updated || !sameImages(&obj.Spec, &old.Spec) {
			return p.checkPod(r, &obj.ObjectMeta, &obj.Spec, true)
		}
	case *corev1.Namespace:
		if r.Subresource == "" {
			return p.checkNamespace(r, obj)
		}
	default:
		if template := templateOf(obj); template != nil && r.Subresource == "" {
			return p.checkPod(r, &template.ObjectMeta, &template.Spec, false)
		}
	}
	return nil
}

// sameImages reports whether an update runs no new code. A Pod that predates its namespace's
// level can still be changed in other ways.
func sameImages(a, b *corev1.PodSpec) bool {
	same := func(x, y corev1.Container) bool { return x.Image == y.Image }
	return slices.EqualFunc(a.Containers, b.Containers, same) && slices.EqualFunc(a.InitContainers, b.InitContainers, same) &&
		len(a.EphemeralContainers) == len(b.EphemeralContainers)
}

func templateOf(obj object.Object) *corev1.PodTemplateSpec {
	switch typed := obj.(type) {
	case *appsv1.DaemonSet:
		return &typed.Spec.Template
	case *appsv1.Deployment:
		return &typed.Spec.Template
	case *appsv1.ReplicaSet:
		return &typed.Spec.Template
	case *appsv1.StatefulSet:
		return &typed.Spec.Template
	case *batchv1.CronJob:
		return &typed.Spec.JobTemplate.Spec.Template
	case *batchv1.Job:
		return &typed.Spec.Template
	case *corev1.PodTemplate:
		return &typed.Template
	case *corev1.ReplicationController:
		return typed.Spec.Template
	default:
		return nil
	}
}

// checkPod only warns of a template, and audits it.
func (p *podSecurity) checkPod(r *Request, meta *metav1.ObjectMeta, spec *corev1.PodSpec, enforced bool) error {
	const prefix = standards.AuditAnnotationPrefix
	if why := p.exemption(r, spec); why != "" {
		r.Cluster.Annotate(prefix+standards.ExemptionReasonAnnotationKey, why)
		return nil
	}
	levels := p.defaults
	if namespace := get[*corev1.Namespace](r, "", r.Key.Namespace); namespace != nil {
		// A label that is no level can only predate the plugin, and counts as the strictest.
		levels, _ = standards.PolicyToEvaluate(namespace.Labels, p.defaults)
	}
	violation := func(level standards.LevelVersion) string {
		if result := judge(level, meta, spec); result != nil {
			return fmt.Sprintf("PodSecurity %q: %s", level, result.ForbiddenDetail())
		}
		return ""
	}
	if text := violation(levels.Audit); text != "" {
		r.Cluster.Annotate(prefix+standards.AuditViolationsAnnotationKey, "would violate "+text)
	}
	if enforced {
		r.Cluster.Annotate(prefix+standards.EnforcedPolicyAnnotationKey, string(levels.Enforce.Level)+":"+levels.Enforce.Version.String())
		if text := violation(levels.Enforce); text != "" {
			return r.Forbid("violates %s", text)
		}
	}
	if text := violation(levels.Warn); text != "" {
		r.Cluster.Warn("would violate " + text)
	}
	return nil
}

func (p *podSecurity) exemption(r *Request, spec *corev1.PodSpec) string {
	switch {
	case slices.Contains(p.exempt.Namespaces, r.Key.Namespace):
		return "namespace"
	case slices.Contains(p.exempt.Usernames, r.User.Name):
		return "user"
	case p.exempt.hasRuntimeOf(spec):
		return "runtimeClass"
	default:
		return ""
	}
}

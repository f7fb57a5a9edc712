package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
)

func (q *inquiry) autoscaler(hpa *autoscalingv2.HorizontalPodAutoscaler) []Problem {
	ref := hpa.Spec.ScaleTargetRef
	state := fmt.Sprintf("%d replicas, of %d to %d", hpa.Status.CurrentReplicas, ptr.Deref(hpa.Spec.MinReplicas, 1), hpa.Spec.MaxReplicas)
	t, served := q.types.OfKind(ref.APIVersion, ref.Kind)
	key := object.Key{Namespace: hpa.Namespace, Name: ref.Name}
	if !served || q.lacks(t.Resource, key) {
		problem := Problem{Cause: MissingTarget, Chain: absent(t.Group, ref.Kind, key), Summary: fmt.Sprintf("Its target, the %s %s of %s, does not exist.", ref.Kind, ref.Name, ref.APIVersion)}
		for _, near := range nearest.Matches(ref.Name, q.names(t.Resource, hpa.Namespace)) {
			problem.Fixes = append(problem.Fixes, fix("If "+near+" was meant, name that.", patch(hpa, near, "spec", "scaleTargetRef", "name")))
		}
		problem.Fixes = append(problem.Fixes, fix("If the target is gone for good, delete the autoscaler.", on(hpa, "delete")))
		return at(hpa, "idle", problem)
	}
	target := q.Get(t.Resource, key)
	if replicas, scales := replicasOf(target); scales && replicas == 0 {
		return via(hpa, "idle", q.scaledToZero(target, hpa.UID == q.subject, " An autoscaler leaves that alone."))
	}
	if problems := q.unrequested(hpa, target); problems != nil {
		return via(hpa, "idle", problems)
	}
	for _, condition := range hpa.Status.Conditions {
		switch said := condition.Reason + ": " + condition.Message; {
		case condition.Type != autoscalingv2.ScalingLimited && condition.Status == corev1.ConditionFalse:
			// New Pods have no metrics for a minute or so.
			if q.now.Sub(condition.LastTransitionTime.Time) > 2*patience {
				return via(hpa, "idle", q.unmeasured(hpa, target, said))
			}
			q.note("%v has no metrics yet.", refTo(hpa))
			return nil
		case condition.Status == corev1.ConditionTrue && condition.Reason == "TooManyReplicas":
			return at(hpa, state, Problem{
				Cause: AtMaximum, Summary: fmt.Sprintf("The autoscaler wants more than its maxReplicas of %d.", hpa.Spec.MaxReplicas), Evidence: readings(hpa),
				Fixes: []Fix{fix("Raise it.", patch(hpa, 2*int64(hpa.Spec.MaxReplicas), "spec", "maxReplicas"))},
			})
		case hpa.UID == q.subject && condition.Status == corev1.ConditionTrue && (condition.Type == autoscalingv2.ScalingLimited || strings.HasSuffix(condition.Reason, "Stabilized")):
			q.note("%s", said)
		}
	}
	if len(hpa.Status.Conditions) == 0 && q.longSince(hpa.CreationTimestamp.Time) {
		return via(hpa, "idle", unattended(hpa))
	}
	if hpa.UID == q.subject {
		q.note("%v has %s. It acts when a metric is more than its tolerance, by default a tenth, off its target. %s", refTo(hpa), state, strings.Join(readings(hpa), " "))
	}
	return nil
}

func readings(hpa *autoscalingv2.HorizontalPodAutoscaler) (all []string) {
	for i, current := range hpa.Status.CurrentMetrics {
		if i < len(hpa.Spec.Metrics) && current.Resource != nil && current.Resource.Current.AverageUtilization != nil && hpa.Spec.Metrics[i].Resource != nil {
			all = append(all, fmt.Sprintf("Its %s is at %d%% of the requests, for a target of %d%%.",
				current.Resource.Name, *current.Resource.Current.AverageUtilization, ptr.Deref(hpa.Spec.Metrics[i].Resource.Target.AverageUtilization, 0)))
		} else if current.Type != "" {
			all = append(all, "It reads "+compact(current)+".")
		}
	}
	return all
}

func (q *inquiry) scaledToZero(workload object.Object, matters bool, more string) []Problem {
	summary := fmt.Sprintf("%v is scaled to zero.", refTo(workload))
	if !matters {
		q.note("%s", summary)
		return nil
	}
	return at(workload, "0 replicas", Problem{Cause: ScaledToZero, Summary: summary + more, Fixes: []Fix{fix("Start it.", scale(workload, 1))}})
}

// unrequested finds a container without the request that a target in percent is a share of. It
// goes by a Pod, since admission may have given that one.
func (q *inquiry) unrequested(hpa *autoscalingv2.HorizontalPodAutoscaler, target object.Object) []Problem {
	template := templateOf(target)
	if template == nil {
		return nil
	}
	all := slices.DeleteFunc(q.podsWith(hpa.Namespace, template.Labels), func(pod *corev1.Pod) bool { return q.workloadOf(pod).GetUID() != target.GetUID() })
	if len(all) == 0 {
		return nil
	}
	pod := slices.MaxFunc(all, byAge)
	for _, metric := range hpa.Spec.Metrics {
		share := ptr.Deref(metric.ContainerResource, autoscalingv2.ContainerResourceMetricSource{})
		if metric.Resource != nil {
			share.Name, share.Target = metric.Resource.Name, metric.Resource.Target
		}
		if _, whole := ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{}).Requests[share.Name]; share.Target.AverageUtilization == nil || whole && share.Container == "" {
			continue
		}
		for i, c := range containersOf(&pod.Spec) {
			_, requested := c.Resources.Requests[share.Name]
			if lasts := i >= len(pod.Spec.InitContainers) || c.RestartPolicy != nil; requested || !lasts || cmp.Or(share.Container, c.Name) != c.Name {
				continue
			}
			return at(target, "requests no "+string(share.Name), Problem{
				Cause: MissingRequests, Summary: fmt.Sprintf("The target is a percentage of the %s that is requested, and the container %s requests none.", share.Name, c.Name),
				Fixes: []Fix{fix("Give it a request.", q.setResources(target, c.Name, fmt.Sprintf("--requests=%s=<%s>", share.Name, strings.ToUpper(string(share.Name))))...)},
			})
		}
	}
	return nil
}

func (q *inquiry) unmeasured(hpa *autoscalingv2.HorizontalPodAutoscaler, target object.Object, said string) []Problem {
	problem := Problem{Cause: MetricsUnavailable, Summary: "The autoscaler cannot read its metrics.", Evidence: []string{said}, Fixes: []Fix{fix("Mend what that message names.")}}
	for _, metric := range hpa.Spec.Metrics {
		group, server := "custom.metrics.k8s.io", "an adapter for it, such as Prometheus'"
		if metric.External != nil {
			group = "external.metrics.k8s.io"
		} else if metric.Resource != nil || metric.ContainerResource != nil {
			group, server = "metrics.k8s.io", "metrics-server"
		}
		for _, service := range q.List(registrationv1.Resource("apiservices"), object.Query{}) {
			if problems := q.explain(service); problems != nil && service.(*registrationv1.APIService).Spec.Group == group {
				return problems
			}
		}
		if !slices.ContainsFunc(q.types, func(t inspect.Type) bool { return t.Group == group }) {
			problem.Summary = fmt.Sprintf("Nothing in the cluster serves %s.", group)
			problem.Fixes = []Fix{fix("Install " + server + "."), fix("Scale on CPU.", patch(hpa, nil, "spec", "metrics"))}
			return []Problem{problem}
		}
	}
	if target != nil && q.explain(target) != nil {
		return q.explain(target)
	}
	return []Problem{problem}
}

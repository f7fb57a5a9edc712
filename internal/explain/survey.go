package explain

import (
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/object"
)

var pods = corev1.Resource("pods")

// surveyed has owners before what they own, and that before what refers to it, so that the chain
// that is shown of each problem is the one that tells most.
var surveyed = []object.Resource{
	appsv1.Resource("deployments"), appsv1.Resource("statefulsets"), appsv1.Resource("daemonsets"), batchv1.Resource("cronjobs"), batchv1.Resource("jobs"),
	appsv1.Resource("replicasets"), corev1.Resource("replicationcontrollers"), pods, corev1.Resource("persistentvolumeclaims"), resourcev1.Resource("resourceclaims"),
	autoscalingv2.Resource("horizontalpodautoscalers"), corev1.Resource("services"), networkingv1.Resource("ingresses"),
	corev1.Resource("nodes"), corev1.Resource("persistentvolumes"), registrationv1.Resource("apiservices"), corev1.Resource("namespaces"),
}

// Survey lists what is wrong in a namespace, or with "" in the whole cluster.
func Survey(ctx context.Context, source Source, now time.Time, namespace string) (*Report, error) {
	q, err := begin(ctx, source, now)
	if err != nil {
		return nil, err
	}
	q.wide = namespace == ""
	if _, err := q.load(pods, namespace); err != nil {
		return nil, err
	}
	if q.wide {
		return q.report("the cluster", q.survey(""))
	}
	// The right to read a namespace's content seldom includes that to read the Namespace.
	obj, err := q.named("namespaces", object.Key{Name: namespace})
	if errors.As(err, new(notFound)) {
		return nil, err
	} else if err == nil {
		return q.report("namespace/"+namespace, q.explain(obj))
	}
	return q.report("namespace/"+namespace, q.survey(namespace))
}

func (q *inquiry) survey(namespace string) (problems []Problem) {
	resources := slices.Clone(surveyed)
	for _, t := range q.types {
		if t.Builtin == nil && slices.Contains(t.Subresources, "status") && slices.Contains(t.Verbs, "list") && !ofKubernetes(t.Group) {
			resources = append(resources, t.Resource)
		}
	}
	for _, resource := range resources {
		if t, served := q.types.Of(resource); !served || namespace != "" && !t.Namespaced {
			continue
		}
		for _, obj := range q.List(resource, object.Query{Namespace: namespace}) {
			if _, isNamespace := obj.(*corev1.Namespace); (!isNamespace || obj.GetDeletionTimestamp() != nil) && !q.seenThroughOwner(obj) {
				problems = append(problems, q.explain(obj)...)
			}
		}
	}
	return problems
}

// seenThroughOwner reports whether an object is one of a workload's, which has judged whether it matters.
func (q *inquiry) seenThroughOwner(obj object.Object) bool {
	switch obj.(type) {
	case *corev1.Pod, *appsv1.ReplicaSet, *batchv1.Job:
		owner := q.controllerOf(obj)
		return owner != nil && templateOf(owner) != nil && metav1.IsControlledBy(obj, owner) && owner.GetDeletionTimestamp() == nil
	}
	return false
}

package vpa

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	v2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// Workloads are the built-in kinds that can stand between a target and its Pods.
var Workloads = map[schema.GroupKind]object.Resource{
	{Group: appsv1.GroupName, Kind: "Deployment"}:  appsv1.Resource("deployments"),
	{Group: appsv1.GroupName, Kind: "ReplicaSet"}:  appsv1.Resource("replicasets"),
	{Group: appsv1.GroupName, Kind: "StatefulSet"}: appsv1.Resource("statefulsets"),
	{Group: appsv1.GroupName, Kind: "DaemonSet"}:   appsv1.Resource("daemonsets"),
	{Group: batchv1.GroupName, Kind: "Job"}:        batchv1.Resource("jobs"),
	{Group: batchv1.GroupName, Kind: "CronJob"}:    batchv1.Resource("cronjobs"),
	{Kind: "ReplicationController"}:                corev1.Resource("replicationcontrollers"),
}

// Depth is how many controllers may stand above a Pod.
const Depth = 4

// KindOf returns the kind that a reference names.
func KindOf(apiVersion, kind string) schema.GroupKind {
	return schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
}

// byTarget leaves out the group, which people often leave out too.
var byTarget = &object.Index{Values: func(obj object.Object) []string {
	return []string{object.Text(obj, "spec", "targetRef", "kind") + "/" + object.Text(obj, "spec", "targetRef", "name")}
}}

// Targeting returns the autoscalers of a workload that act on its Pods, the oldest first.
func Targeting(cluster object.Reader, namespace, kind, name string) (all []*Autoscaler) {
	for _, obj := range cluster.List(Autoscalers, object.Query{Namespace: namespace, Index: byTarget, Value: kind + "/" + name}) {
		if a := wire.As[Autoscaler](obj); a != nil && a.Mode() != Off && a.DeletionTimestamp == nil {
			all = append(all, a)
		}
	}
	slices.SortStableFunc(all, func(a, b *Autoscaler) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return all
}

// For returns the autoscaler that sizes a Pod, or nil. One on a workload that another built-in
// workload controls has no say.
func For(cluster object.Reader, pod *corev1.Pod) (found *Autoscaler) {
	var below object.Object = pod
	for range Depth {
		owner := metav1.GetControllerOfNoCopy(below)
		if owner == nil {
			break
		}
		var own *Autoscaler
		if all := Targeting(cluster, pod.Namespace, owner.Kind, owner.Name); len(all) > 0 {
			own = all[0]
		}
		resource, builtin := Workloads[KindOf(owner.APIVersion, owner.Kind)]
		if !builtin {
			return cmp.Or(own, found)
		}
		if found, below = own, cluster.Get(resource, object.Key{Namespace: pod.Namespace, Name: owner.Name}); below == nil {
			break
		}
	}
	return found
}

// Conflict says how two autoscalers would chase each other, or is empty.
func Conflict(vertical *Autoscaler, horizontal *v2.HorizontalPodAutoscaler) string {
	own, other := vertical.Spec.TargetRef, horizontal.Spec.ScaleTargetRef
	if vertical.Mode() == Off || own.Kind != other.Kind || own.Name != other.Name {
		return ""
	}
	for _, metric := range horizontal.Spec.Metrics {
		var name corev1.ResourceName
		var policies []Policy
		if m := metric.Resource; m != nil {
			name, policies = m.Name, append([]Policy{vertical.PolicyFor("*")}, vertical.Spec.ResourcePolicy.ContainerPolicies...)
		} else if m := metric.ContainerResource; m != nil {
			name, policies = m.Name, []Policy{vertical.PolicyFor(m.Container)}
		}
		if slices.ContainsFunc(policies, func(p Policy) bool { return slices.Contains(p.Resources(), name) }) {
			return fmt.Sprintf("HorizontalPodAutoscaler %s and VerticalPodAutoscaler %s both act on the %s of %s %s, and will undo each other's work: "+
				"leave %[3]s out of controlledResources, or scale on another metric", horizontal.Name, vertical.Name, name, own.Kind, own.Name)
		}
	}
	return ""
}

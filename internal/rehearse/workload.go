package rehearse

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// workloadKinds returns those that keep a number of Pods running.
func workloadKinds() []*kinds.Kind {
	return []*kinds.Kind{kinds.Deployment, kinds.StatefulSet, kinds.DaemonSet, kinds.ReplicaSet, kinds.ReplicationController}
}

// shape is what they all have.
type shape struct {
	template                  *corev1.PodTemplateSpec
	wanted, updated, minReady int32
	// rolls is false if a new template replaces no Pod. rolledOut is as `kubectl rollout status` has it.
	rolls, rolledOut bool
}

func shapeOf(obj object.Object) shape {
	switch w := obj.(type) {
	case *appsv1.Deployment:
		wanted, s := *w.Spec.Replicas, &w.Status
		return shape{&w.Spec.Template, wanted, s.UpdatedReplicas, w.Spec.MinReadySeconds, !w.Spec.Paused,
			s.ObservedGeneration >= w.Generation && s.UpdatedReplicas >= wanted && s.Replicas <= s.UpdatedReplicas && s.AvailableReplicas >= s.UpdatedReplicas}
	case *appsv1.StatefulSet:
		wanted, s, strategy := *w.Spec.Replicas, &w.Status, w.Spec.UpdateStrategy
		partition := ptr.Deref(ptr.Deref(strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{}).Partition, 0)
		return shape{&w.Spec.Template, wanted, s.UpdatedReplicas, w.Spec.MinReadySeconds, strategy.Type != appsv1.OnDeleteStatefulSetStrategyType,
			s.ObservedGeneration >= w.Generation && s.AvailableReplicas >= wanted && s.UpdatedReplicas >= wanted-partition}
	case *appsv1.DaemonSet:
		wanted, s := w.Status.DesiredNumberScheduled, &w.Status
		return shape{&w.Spec.Template, wanted, s.UpdatedNumberScheduled, w.Spec.MinReadySeconds, w.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType,
			s.ObservedGeneration >= w.Generation && s.UpdatedNumberScheduled >= wanted && s.NumberAvailable >= wanted}
	case *appsv1.ReplicaSet:
		return shape{&w.Spec.Template, *w.Spec.Replicas, 0, w.Spec.MinReadySeconds, false, w.Status.AvailableReplicas >= *w.Spec.Replicas}
	default:
		c := obj.(*corev1.ReplicationController)
		return shape{c.Spec.Template, *c.Spec.Replicas, 0, c.Spec.MinReadySeconds, false, c.Status.AvailableReplicas >= *c.Spec.Replicas}
	}
}

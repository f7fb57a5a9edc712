package replicaset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/workload"
)

// count returns the numbers of a status, and when the next ready Pod will become available.
func count(rs *appsv1.ReplicaSet, pods []*corev1.Pod, now time.Time) (status appsv1.ReplicaSetStatus, next time.Time) {
	status = appsv1.ReplicaSetStatus{ObservedGeneration: rs.Generation, TerminatingReplicas: new(int32)}
	for _, pod := range pods {
		if podstate.Finished(pod) {
			continue
		}
		if pod.DeletionTimestamp != nil {
			*status.TerminatingReplicas++
			continue
		}
		status.Replicas++
		if hasLabels(pod, rs.Spec.Template.Labels) {
			status.FullyLabeledReplicas++
		}
		if podstate.Ready(pod) {
			status.ReadyReplicas++
		}
		available, due := podstate.Available(pod, rs.Spec.MinReadySeconds, now)
		if next = workload.Sooner(next, due); available {
			status.AvailableReplicas++
		}
	}
	return status, next
}

func hasLabels(pod *corev1.Pod, labels map[string]string) bool {
	for key, value := range labels {
		if got, has := pod.Labels[key]; !has || got != value {
			return false
		}
	}
	return true
}

// failure is why a Pod could not be created or deleted. The zero value is none.
type failure struct{ reason, message string }

// conditions keeps the first failure on show until nothing is left to do. Showing each new
// one would wake the controller by its own write, and defeat the back-off.
func conditions(old []appsv1.ReplicaSetCondition, settled bool, last failure, now time.Time) []appsv1.ReplicaSetCondition {
	i := slices.IndexFunc(old, func(c appsv1.ReplicaSetCondition) bool { return c.Type == appsv1.ReplicaSetReplicaFailure })
	switch {
	case settled && i >= 0:
		return slices.Concat(old[:i], old[i+1:])
	case !settled && i < 0 && last != failure{}:
		return append(slices.Clip(old), appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue,
			Reason: last.reason, Message: last.message, LastTransitionTime: metav1.NewTime(now),
		})
	}
	return old
}

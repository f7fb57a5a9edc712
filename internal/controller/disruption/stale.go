package disruption

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// announced returns the place of the condition by which somebody said that they would delete
// a Pod that is still active, or -1. A node that stops a Pod does not delete it.
func announced(pod *corev1.Pod) int {
	if pod == nil || !podstate.Active(pod) {
		return -1
	}
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason != corev1.PodReasonTerminationByKubelet {
			return i
		}
	}
	return -1
}

// withdraw takes back an announcement that nobody has acted on, so that a Job does not
// excuse the Pod's later failure by it.
func withdraw(pod *corev1.Pod, now time.Time) loop.Plan {
	i := announced(pod)
	if i < 0 {
		return loop.Plan{}
	}
	if due := pod.Status.Conditions[i].LastTransitionTime.Add(patience); now.Before(due) {
		return loop.Plan{WakeAt: due}
	}
	updated := object.Shallow(pod)
	updated.Status.Conditions = slices.Clone(pod.Status.Conditions)
	updated.Status.Conditions[i] = corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionFalse, ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
	}
	return loop.Do(loop.Write(client.UpdateStatus(updated)))
}

package client

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MarkDisrupted gives a Pod the DisruptionTarget condition, which says that its end is not
// its own fault.
func MarkDisrupted(pod *corev1.Pod, reason, message string, now time.Time) Write {
	condition := corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message,
		ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": pod.UID}, "status": map[string]any{"conditions": []any{condition}}})
	if err != nil {
		panic(err) // a condition always encodes
	}
	w := Patch(pod, types.StrategicMergePatchType, patch)
	w.Subresource = "status"
	return w
}

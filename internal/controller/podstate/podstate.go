// Package podstate reads from a Pod, or its Node, the facts that several components decide on.
package podstate

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Finished reports whether the Pod's containers have ended for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active reports whether the Pod counts as a replica.
func Active(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }

// ReadySince reports whether the Pod is ready, and since when.
func ReadySince(pod *corev1.Pod) (since time.Time, ready bool) {
	for i := range pod.Status.Conditions {
		if c := &pod.Status.Conditions[i]; c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return c.LastTransitionTime.Time, true
		}
	}
	return time.Time{}, false
}

// Ready reports whether the Pod is ready.
func Ready(pod *corev1.Pod) bool {
	_, ready := ReadySince(pod)
	return ready
}

// RejectedPrefix begins the message of a Pod that its node would not run.
const RejectedPrefix = "Pod was rejected: "

// Rejected reports whether the Pod failed because its node would not run it.
func Rejected(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && strings.HasPrefix(pod.Status.Message, RejectedPrefix)
}

// Turnover returns when a Pod that was doomed from the start may give way to the next, which is
// likely to fare no better. Without this pause they would follow each other as fast as the API
// can write, and a cluster on the virtual clock would never settle.
func Turnover(pod *corev1.Pod) time.Time { return pod.CreationTimestamp.Add(time.Second) }

// NodeReadyCondition returns a Node's Ready condition if that is true, and else nil.
func NodeReadyCondition(node *corev1.Node) *corev1.NodeCondition {
	for i := range node.Status.Conditions {
		if c := &node.Status.Conditions[i]; c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
			return c
		}
	}
	return nil
}

// NodeReady reports whether a Node says that it can run Pods.
func NodeReady(node *corev1.Node) bool { return NodeReadyCondition(node) != nil }

package podgc

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEvictedAndThenOldestPodsAreSurplus(t *testing.T) {
	pod := func(name string, made int64, phase corev1.PodPhase, reason string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(made, 0)}, Status: corev1.PodStatus{Phase: phase, Reason: reason}}
	}
	got := surplusOf([]*corev1.Pod{
		pod("new", 3, corev1.PodFailed, ""), pod("running", 1, corev1.PodRunning, ""),
		pod("old", 2, corev1.PodSucceeded, ""), pod("evicted", 4, corev1.PodFailed, "Evicted"),
	}, 1)
	if len(got) != 2 || got[0].Name != "evicted" || got[1].Name != "old" {
		t.Errorf("got %v", got)
	}
}

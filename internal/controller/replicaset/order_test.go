package replicaset

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) metav1.Time { return metav1.NewTime(now.Add(-d)) }

func readyPod(name string, change func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: ago(24 * time.Hour)},
		Spec:       corev1.PodSpec{NodeName: "quiet"},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: ago(time.Hour)},
		}},
	}
	change(pod)
	return pod
}

func TestDeletionOrder(t *testing.T) {
	want := []*corev1.Pod{
		readyPod("unbound", func(p *corev1.Pod) { p.Spec.NodeName = "" }),
		readyPod("pending", func(p *corev1.Pod) { p.Status.Phase = corev1.PodPending }),
		readyPod("unknown", func(p *corev1.Pod) { p.Status.Phase = corev1.PodUnknown }),
		readyPod("unready", func(p *corev1.Pod) { p.Status.Conditions = nil }),
		readyPod("cheap", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.PodDeletionCost: "-1"} }),
		readyPod("crowded", func(p *corev1.Pod) { p.Spec.NodeName = "busy" }),
		readyPod("just ready", func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(time.Second) }),
		readyPod("restarted", func(p *corev1.Pod) { p.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}} }),
		readyPod("young", func(p *corev1.Pod) { p.CreationTimestamp = ago(2 * time.Hour) }),
		readyPod("plain", func(*corev1.Pod) {}),
		readyPod("dear", func(p *corev1.Pod) { p.Annotations = map[string]string{corev1.PodDeletionCost: "1"} }),
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	sortForDeletion(got, map[string]int{"busy": 2, "quiet": 1}, now)
	for i := range want {
		if got[i] != want[i] {
			t.Errorf("place %d: got %q, want %q", i, got[i].Name, want[i].Name)
		}
	}
}

func TestCount(t *testing.T) {
	rs := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{MinReadySeconds: 10}}
	status, next := count(rs, []*corev1.Pod{
		readyPod("available", func(*corev1.Pod) {}),
		readyPod("soon", func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(7 * time.Second) }),
		readyPod("later", func(p *corev1.Pod) { p.Status.Conditions[0].LastTransitionTime = ago(time.Second) }),
		readyPod("unready", func(p *corev1.Pod) { p.Status.Conditions = nil }),
		readyPod("terminating", func(p *corev1.Pod) { p.DeletionTimestamp = new(ago(0)) }),
		readyPod("failed", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }),
	}, now)
	got := []int32{status.Replicas, status.ReadyReplicas, status.AvailableReplicas, *status.TerminatingReplicas}
	if !slices.Equal(got, []int32{4, 3, 1, 1}) || next.Sub(now) != 3*time.Second {
		t.Errorf("got %v, and the next available in %v", got, next.Sub(now))
	}
}

package scheduler

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestBacklogGoesByPriorityThenAgeThenArrival(t *testing.T) {
	b := newBacklog()
	for arrival, each := range []struct {
		name     string
		priority int32
		second   int64
	}{{"c", 0, 2}, {"d", 0, 2}, {"b", 0, 1}, {"a", 1, 3}} {
		b.activate(&pending{arrival: arrival, pod: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: each.name, CreationTimestamp: metav1.NewTime(time.Unix(each.second, 0))},
			Spec:       corev1.PodSpec{Priority: &each.priority},
		}})
	}
	got := ""
	b.active.Ascend(func(p *pending) bool {
		got += p.pod.Name
		return true
	})
	if got != "abcd" {
		t.Errorf("got %s", got)
	}
}

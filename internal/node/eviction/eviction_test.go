package eviction

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

func candidate(name string, priority int32, request, used int64) Candidate {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Priority: &priority, Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: *bytesOf(request)}},
	}}}}
	pod.Name = name
	return Candidate{Pod: pod, PodUsage: runtime.PodUsage{Usage: runtime.Usage{WorkingSet: used, Tasks: used}}}
}

// covers: disrupt.eviction-ranking
func TestRanking(t *testing.T) {
	all := []Candidate{
		candidate("within", -5, 500, 500), candidate("important", 10, 1, 900),
		candidate("slightly-over", 0, 400, 410), candidate("best-effort", 0, 0, 50),
	}
	for name, want := range map[corev1.ResourceName]string{
		corev1.ResourceMemory: "[best-effort slightly-over important within]",
		pids:                  "[within slightly-over best-effort important]",
		inodes:                "[within slightly-over best-effort important]",
	} {
		var order []string
		for left := slices.Clone(all); len(left) > 0; {
			first := First(left, name).Pod
			order, left = append(order, first.Name), slices.DeleteFunc(left, func(c Candidate) bool { return c.Pod == first })
		}
		if fmt.Sprint(order) != want {
			t.Errorf("%s: got %v, want %s", name, order, want)
		}
	}
}

func TestEvictionsGoOnUntilTheMinimumIsReclaimed(t *testing.T) {
	policy := &Policy{Thresholds: []Threshold{{Signal: Disk, Free: Amount{Percent: 10}, Reclaim: Amount{Quantity: 50}}}}
	var monitor Monitor
	for i, step := range []struct {
		available int64
		short     bool
	}{{120, false}, {99, true}, {120, true}, {150, false}, {120, false}} {
		conditions, shortage := monitor.Observe(policy, map[Signal]Reading{Disk: {step.available, 1000}}, time.Unix(int64(i), 0))
		if (shortage != nil) != step.short || (len(conditions) > 0) != step.short {
			t.Errorf("with %d free: %v, %v", step.available, conditions, shortage)
		}
	}
}

package oci

import (
	"fmt"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// BenchmarkStartPods times StartSandbox and StartContainer, for one Pod and for many at once.
func BenchmarkStartPods(b *testing.B) {
	for _, engine := range []string{"crun", "runc"} {
		for _, count := range []int{1, 50} {
			b.Run(fmt.Sprintf("%s/%d", engine, count), func(b *testing.B) {
				if !useEngine(b, engine) {
					b.Skip("not on this machine")
				}
				n := newNode(b)
				n.output(newPod("exit 0"))
				for b.Loop() {
					pods := startAtOnce(n, count)
					b.StopTimer()
					for _, pod := range pods {
						check(b, n.RemoveSandbox(b.Context(), pod.UID))
					}
					b.StartTimer()
				}
			})
		}
	}
}

func startAtOnce(n *node, count int) []*corev1.Pod {
	var starting sync.WaitGroup
	pods := make([]*corev1.Pod, count)
	for i := range pods {
		pods[i] = newPod("sleep")
		starting.Go(func() {
			if c := n.start(pods[i]); c.Exit != nil {
				n.t.Errorf("%+v", c.Exit)
			}
		})
	}
	starting.Wait()
	return pods
}

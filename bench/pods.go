//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	burstPods  = 50
	singlePods = 4
	podTimeout = 3 * time.Minute
)

func measurePods(ctx context.Context, c *cluster) error {
	if c.Subject.LoadImage != "" {
		if err := c.shell(ctx, c.Subject.LoadImage); err != nil {
			return err
		}
	}
	// The first Pod pays for whatever a node does only once.
	if _, err := c.startPods(ctx, "warm-up", 1); err != nil {
		return err
	}
	for round := range c.Settings.Repeat {
		// Later rounds would reuse the memory that the first left free.
		weigh := round == 0 && c.wants("pod-memory")
		if weigh || c.wants("burst") {
			if err := c.burst(ctx, fmt.Sprint("burst-", round), weigh); err != nil {
				return err
			}
		}
		if c.wants("pod") {
			if err := c.singles(ctx, fmt.Sprint("single-", round)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *cluster) burst(ctx context.Context, prefix string, weigh bool) (err error) {
	var before float64
	if weigh {
		if before, err = c.memoryAtRest(ctx); err != nil {
			return err
		}
	}
	n := c.count(burstPods)
	took, err := c.startPods(ctx, prefix, n)
	if err != nil {
		return err
	}
	// The warm-up Pod runs too.
	if err := checkWorkloads(n + 1); err != nil {
		return err
	}
	c.record("burst", milliseconds(took))
	if weigh {
		after, err := c.memoryAtRest(ctx)
		if err != nil {
			return err
		}
		c.record("pod-memory", (after-before)/float64(n))
	}
	return c.deletePods(ctx, prefix, n)
}

func (c *cluster) singles(ctx context.Context, prefix string) error {
	prefixes := make([]string, singlePods)
	for i := range prefixes {
		// A node that looks at its containers every second would always be at its worst for a
		// Pod made the moment that the last was Ready. So spread them over a second.
		if err := pause(ctx, time.Second*time.Duration(2*i+1)/(2*singlePods)); err != nil {
			return err
		}
		prefixes[i] = podName(prefix, i)
		took, err := c.startPods(ctx, prefixes[i], 1)
		if err != nil {
			return err
		}
		c.record("pod", milliseconds(took))
	}
	return together(ctx, singlePods, singlePods, func(ctx context.Context, i int) error { return c.deletePods(ctx, prefixes[i], 1) })
}

func podName(prefix string, i int) string { return fmt.Sprint(prefix, "-", i) }

// startPods returns the time from the first create until the last of n Pods is Ready.
func (c *cluster) startPods(ctx context.Context, prefix string, n int) (time.Duration, error) {
	ready := func(_ watch.EventType, pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	}
	return c.changePods(ctx, prefix, n, ready, func(ctx context.Context, name string) error {
		_, err := c.core.Pods(metav1.NamespaceDefault).Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"batch": prefix}},
			Spec: corev1.PodSpec{
				// With no grace at all, a Pod would be gone while its node was still stopping it.
				TerminationGracePeriodSeconds: new(int64(1)),
				Containers: []corev1.Container{{
					Name: "sleep", Image: c.Subject.Image, ImagePullPolicy: corev1.PullNever, Command: c.Subject.Sleep,
					Env: []corev1.EnvVar{{Name: workloadVariable, Value: "1"}},
				}},
			},
		}, metav1.CreateOptions{})
		return err
	})
}

func (c *cluster) deletePods(ctx context.Context, prefix string, n int) error {
	gone := func(event watch.EventType, _ *corev1.Pod) bool { return event == watch.Deleted }
	_, err := c.changePods(ctx, prefix, n, gone, func(ctx context.Context, name string) error {
		return c.core.Pods(metav1.NamespaceDefault).Delete(ctx, name, metav1.DeleteOptions{})
	})
	return err
}

// changePods changes a batch of Pods at once, and times how long they take to reach a state.
func (c *cluster) changePods(ctx context.Context, prefix string, n int, reached func(watch.EventType, *corev1.Pod) bool, change func(ctx context.Context, name string) error) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	inBatch := func(event watch.EventType, pod *corev1.Pod) bool {
		return pod.Labels["batch"] == prefix && reached(event, pod)
	}
	return c.timePods(ctx, "", n, inBatch, func(ctx context.Context) error {
		return together(ctx, n, inFlight, func(ctx context.Context, i int) error { return change(ctx, podName(prefix, i)) })
	})
}

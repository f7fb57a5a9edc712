//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// inFlight is how many requests the benchmark has open at once.
const inFlight = 64

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// poll tries until it succeeds. It rests for a hundredth of the time that has passed, which
// bounds its error alike for a quick cluster and a slow one, and burdens neither.
func poll(ctx context.Context, try func(context.Context) error) error {
	for began := time.Now(); ; {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if pause(ctx, max(time.Millisecond, time.Since(began)/100)) != nil {
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

// together calls do for 0 to n-1, width at a time, and stops at the first error.
func together(ctx context.Context, n, width int, do func(ctx context.Context, i int) error) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, width) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := do(ctx, i); err != nil {
					fail(err)
				}
			}
		})
	}
	workers.Wait()
	return context.Cause(ctx)
}

// timePods returns how long it takes from calling act until a watch has seen n Pods reach a
// state.
func (c *cluster) timePods(ctx context.Context, fields string, n int, reached func(watch.EventType, *corev1.Pod) bool, act func(context.Context) error) (time.Duration, error) {
	pods := c.core.Pods(metav1.NamespaceDefault)
	list, err := pods.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := metav1.ListOptions{FieldSelector: fields, ResourceVersion: list.ResourceVersion}
	watcher, err := pods.Watch(ctx, options)
	if err != nil {
		return 0, err
	}
	var took time.Duration
	began := time.Now()
	err = together(ctx, 2, 2, func(ctx context.Context, part int) error {
		if part == 0 {
			return act(ctx)
		}
		defer func() { watcher.Stop() }()
		seen := map[string]bool{}
		for len(seen) < n {
			event, err := nextEvent(ctx, watcher)
			switch pod, _ := event.Object.(*corev1.Pod); {
			case errors.Is(err, errWatchEnded): // a server may drop a watcher that falls behind
				resumed, err := pods.Watch(ctx, options)
				if err != nil {
					return err
				}
				watcher = resumed
			case err != nil:
				return fmt.Errorf("with %d of %d Pods there: %w", len(seen), n, err)
			default:
				options.ResourceVersion = pod.ResourceVersion
				if reached(event.Type, pod) {
					seen[pod.Name] = true
				}
			}
		}
		took = time.Since(began)
		return nil
	})
	return took, err
}

var errWatchEnded = errors.New("the server ended a watch")

func nextEvent(ctx context.Context, watcher watch.Interface) (watch.Event, error) {
	select {
	case <-ctx.Done():
		return watch.Event{}, ctx.Err()
	case event, open := <-watcher.ResultChan():
		switch {
		case ctx.Err() != nil:
			return event, ctx.Err()
		case !open:
			return event, errWatchEnded
		case event.Type == watch.Error:
			return event, apierrors.FromObject(event.Object)
		}
		return event, nil
	}
}

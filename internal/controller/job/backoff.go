package job

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const (
	firstBackOff   = 10 * time.Second
	longestBackOff = 6 * time.Minute
	// longestStreak is the number of failures at which the wait stops growing.
	longestStreak = 7
)

// backOff returns the wait after one or more failures in a row.
func backOff(failures int) time.Duration {
	return min(firstBackOff<<(min(failures, longestStreak)-1), longestBackOff)
}

// streak holds a Job's latest failures since its last success. It may be told of a Pod
// any number of times, and of Pods in any order.
type streak struct {
	lastSuccess time.Time
	failures    []failure // the oldest first
}

type failure struct {
	pod types.UID
	at  time.Time
}

func (s *streak) note(pod *corev1.Pod) {
	switch at := endOf(pod); {
	case at.Before(s.lastSuccess):
	case pod.Status.Phase == corev1.PodSucceeded:
		s.lastSuccess = at
	case !slices.ContainsFunc(s.failures, func(f failure) bool { return f.pod == pod.UID }):
		s.failures = append(s.failures, failure{pod.UID, at})
		slices.SortStableFunc(s.failures, func(a, b failure) int { return a.at.Compare(b.at) })
		s.failures = s.failures[max(0, len(s.failures)-longestStreak):]
	}
	s.failures = slices.DeleteFunc(s.failures, func(f failure) bool { return !f.at.After(s.lastSuccess) })
}

// over returns when Pods may be created again.
func (s *streak) over() time.Time {
	if len(s.failures) == 0 {
		return time.Time{}
	}
	return s.failures[len(s.failures)-1].at.Add(backOff(len(s.failures)))
}

// endOf returns the best evidence of when a Pod stopped working.
func endOf(pod *corev1.Pod) (end time.Time) {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ended := status.State.Terminated
		if ended == nil {
			end = time.Time{}
			break
		}
		if ended.FinishedAt.After(end) {
			end = ended.FinishedAt.Time
		}
	}
	if !end.IsZero() {
		return end
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionFalse && !c.LastTransitionTime.IsZero() {
			return c.LastTransitionTime.Time
		}
	}
	if pod.DeletionTimestamp != nil {
		return pod.DeletionTimestamp.Add(-seconds(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)))
	}
	return pod.CreationTimestamp.Time
}

// seconds stops short of overflow, at some centuries.
func seconds(n int64) time.Duration { return time.Duration(min(n, 1<<33)) * time.Second }

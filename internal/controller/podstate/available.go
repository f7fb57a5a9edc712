package podstate

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Available reports whether the Pod has been ready for long enough. If it only has to stay
// ready, due is when it will have been.
func Available(pod *corev1.Pod, minReadySeconds int32, now time.Time) (available bool, due time.Time) {
	since, ready := ReadySince(pod)
	if !ready || minReadySeconds == 0 {
		return ready, time.Time{}
	}
	if since.IsZero() { // nothing says for how long it has been ready
		return false, time.Time{}
	}
	if due = since.Add(time.Duration(minReadySeconds) * time.Second); due.After(now) {
		return false, due
	}
	return true, time.Time{}
}

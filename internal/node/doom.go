package node

import (
	"cmp"
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
)

const (
	evictedReason = "Evicted"
	// wholeGrace leaves a Pod its own grace period.
	wholeGrace = math.MaxInt64
)

// doom is the node's decision to end a Pod. It shows in the status once the Pod has stopped.
type doom struct {
	reason, message string
	// graceSeconds caps the Pod's grace period. abrupt allows it not even a stop signal.
	graceSeconds int64
	abrupt       bool
	// disruption marks an end that is not the Pod's own fault.
	disruption bool
}

// critical reports whether the node must keep a Pod at the cost of any other.
func (s *podState) critical() bool {
	return s.static || corehelpers.PodPriority(s.pod) >= kubeletconfig.CriticalPriority
}

func (a *agent) condemn(state *podState, d doom, event loop.Event) {
	if state.doom == nil && state.outcome(state.members()) == "" {
		state.doom = &d
		if a.touch(state); event.Reason != "" {
			a.env.Record(event)
		}
	}
}

// enforceDeadline returns when a Pod's time will be up, if it has a limit and is within it.
func (a *agent) enforceDeadline(state *podState) time.Time {
	if state.ending() || state.pod.Spec.ActiveDeadlineSeconds == nil {
		return time.Time{}
	}
	due := state.startTime().Add(seconds(*state.pod.Spec.ActiveDeadlineSeconds))
	if a.env.Now().Before(due) {
		return due
	}
	d := doom{reason: "DeadlineExceeded", message: "Pod was active on the node longer than the specified deadline", graceSeconds: wholeGrace}
	a.condemn(state, d, loop.Normal(state.pod, d.reason, "%s", d.message))
	return time.Time{}
}

func (s *podState) startTime() *metav1.Time {
	return cmp.Or(s.pod.Status.StartTime, new(stamp(s.seenAt)))
}

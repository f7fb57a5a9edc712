package node

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/loop"
)

// shortestGrace is what a container gets after its stop signal, however short its Pod's period.
const shortestGrace = 2 * time.Second

// stopState is how far the stopping of one run has got.
type stopState struct {
	// since is when the grace period began. It is zero for a run that is to go on.
	since             time.Time
	grace             time.Duration
	signalled, killed bool
	// replaces asks for a new run whatever the restart policy.
	replaces bool
	// unhealthy makes the run a failure whatever its exit code.
	unhealthy bool
}

// demand begins the grace period, or shortens one that has begun.
func (s *stopState) demand(now time.Time, seconds int64) {
	grace := max(time.Duration(min(seconds, 1<<33))*time.Second, shortestGrace)
	if s.since.IsZero() {
		s.since, s.grace = now, grace
	} else if grace < s.grace {
		s.grace = min(s.grace, now.Sub(s.since)+grace)
	}
}

func graceSeconds(pod *corev1.Pod) int64 {
	if pod.DeletionGracePeriodSeconds != nil {
		return *pod.DeletionGracePeriodSeconds
	}
	return *pod.Spec.TerminationGracePeriodSeconds
}

// keepOrReplace stops a running container if its image has changed or a probe has condemned it.
func (a *agent) keepOrReplace(state *podState, m member) loop.Plan {
	if m.current.Note != m.spec.Image && m.stop.since.IsZero() {
		a.record(m, loop.Normal(state.pod, "Killing", "Container %s definition changed, will be restarted", m.name))
		m.stop.demand(a.env.Now(), graceSeconds(state.pod))
		m.stop.replaces = true
	}
	if m.stop.since.IsZero() {
		return loop.Plan{}
	}
	return a.pressStop(state, m.containerState, true)
}

// stopAll gives every container the same deadline. Sidecars are signalled last, in reverse order.
func (a *agent) stopAll(state *podState) loop.Plan {
	var plan loop.Plan
	stop := func(c *containerState, seconds int64, signal bool) {
		c.stop.demand(a.env.Now(), seconds)
		next := a.pressStop(state, c, signal)
		plan = plan.WakeBy(next.WakeAt)
		plan.Stages = append(plan.Stages, next.Stages...)
	}
	if state.pod == nil {
		for _, c := range state.containers {
			if c.running() {
				stop(c, 0, true)
			}
		}
		return plan
	}

	seconds := graceSeconds(state.pod)
	if state.gone {
		seconds = 0
	}
	laterRuns := false
	for _, m := range slices.Backward(state.members()) {
		if !m.running() {
			continue
		}
		if m.stop.since.IsZero() {
			a.record(m, loop.Normal(state.pod, "Killing", "Stopping container %s", m.name))
		}
		stop(m.containerState, seconds, m.role != sidecarRole || !laterRuns)
		laterRuns = true
	}
	return plan
}

// pressStop sends the stop signal if it may, and SIGKILL once the grace period is over.
func (a *agent) pressStop(state *podState, c *containerState, maySignal bool) loop.Plan {
	id, deadline := c.current.ID, c.stop.since.Add(c.stop.grace)
	send := func(signal func(context.Context, string) error, sent *bool) loop.Plan {
		return loop.Do(a.step(state, func(ctx context.Context) error { return signal(ctx, id) }, func(err error) { *sent = err == nil }))
	}
	switch {
	case c.stop.killed:
		return loop.Plan{}
	case !a.env.Now().Before(deadline):
		return send(a.Runtime.KillContainer, &c.stop.killed)
	case maySignal && !c.stop.signalled:
		return send(a.Runtime.StopContainer, &c.stop.signalled).WakeBy(deadline)
	default:
		return loop.Plan{WakeAt: deadline}
	}
}

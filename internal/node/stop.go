package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/loop"
)

// shortestGrace is what a container gets after its stop signal, however little is left of its period.
const shortestGrace = 2 * time.Second

// stopState is how far the stopping of one run has got.
type stopState struct {
	// since is when the grace period began. It is zero for a run that is to go on.
	since       time.Time
	grace       time.Duration
	signalledAt time.Time
	// abrupt asks for SIGKILL at once.
	abrupt, killed bool
	// replaces asks for a new run whatever the restart policy.
	replaces bool
	// unhealthy makes the run a failure whatever its exit code.
	unhealthy bool
}

func seconds(n int64) time.Duration { return time.Duration(min(n, 1<<33)) * time.Second }

// demand begins the grace period, or shortens one that has begun.
func (s *stopState) demand(now time.Time, graceSeconds int64) {
	if grace := seconds(graceSeconds); s.since.IsZero() {
		s.since, s.grace = now, grace
	} else if grace < s.grace {
		s.grace = min(s.grace, now.Sub(s.since)+grace)
	}
}

func graceSeconds(pod *corev1.Pod) int64 {
	return *cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds)
}

// replace stops a run so that another follows it.
func (a *agent) replace(state *podState, m member, why string) {
	if m.stop.since.IsZero() {
		a.record(m, loop.Normal(state.pod, "Killing", "Container %s %s", m.name, why))
		m.stop.demand(a.env.Now(), graceSeconds(state.pod))
		m.stop.replaces = true
	}
}

// keepOrReplace stops a running container if its image has changed or something has condemned it.
func (a *agent) keepOrReplace(state *podState, m member) loop.Plan {
	if m.note.Image != m.spec.Image {
		a.replace(state, m, "definition changed, will be restarted")
	}
	if m.stop.since.IsZero() {
		a.awaitHook(state, m, postStart)
		return loop.Plan{}
	}
	return a.pressStop(state, m, true)
}

// stopAll gives every container the same deadline. Sidecars are signalled last, in reverse order.
func (a *agent) stopAll(state *podState) (plan loop.Plan) {
	var members []member
	var grace int64
	if state.pod == nil {
		for _, c := range state.containers {
			members = append(members, member{c, &corev1.Container{}, mainRole, state})
		}
	} else if members = state.everyone(); !state.gone || state.static {
		grace = graceSeconds(state.pod)
	}
	if state.doom != nil {
		grace = min(grace, state.doom.graceSeconds)
	}

	laterRuns := false
	for _, m := range slices.Backward(members) {
		if !m.running() {
			continue
		}
		if m.stop.since.IsZero() && state.pod != nil {
			a.record(m, loop.Normal(state.pod, "Killing", "Stopping container %s", m.name))
		}
		m.stop.demand(a.env.Now(), grace)
		m.stop.abrupt = m.stop.abrupt || state.doom != nil && state.doom.abrupt
		plan = join(plan, a.pressStop(state, m, m.role != sidecarRole || !laterRuns))
		laterRuns = laterRuns || m.role != ephemeralRole
	}
	return plan
}

// pressStop takes a run through its preStop hook, its stop signal once it is its turn, and SIGKILL.
func (a *agent) pressStop(state *podState, m member, itsTurn bool) loop.Plan {
	now, id, stop := a.env.Now(), m.current.ID, &m.stop
	deadline, signalled := stop.since.Add(stop.grace), !stop.signalledAt.IsZero()
	if least := stop.signalledAt.Add(shortestGrace); least.After(deadline) {
		deadline = least
	}
	switch overdue := !now.Before(deadline); {
	case stop.killed:
		return loop.Plan{}
	case stop.abrupt, signalled && overdue:
		return loop.Do(a.step(state, func(ctx context.Context) error { return a.Runtime.KillContainer(ctx, id) }, func(err error) {
			stop.killed = err == nil
		}))
	case signalled, !overdue && (a.awaitHook(state, m, preStop) || !itsTurn):
		return loop.Plan{WakeAt: deadline}
	default:
		return loop.Do(a.step(state, func(ctx context.Context) error { return a.Runtime.StopContainer(ctx, id) }, func(err error) {
			if err == nil {
				stop.signalledAt = now
			}
		}))
	}
}

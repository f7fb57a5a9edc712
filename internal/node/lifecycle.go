package node

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
)

// decideLifecycle takes one step toward what a Pod should be.
func (a *agent) decideLifecycle(uid types.UID) loop.Plan {
	state := a.pods[uid]
	if state == nil || state.pod == nil && !a.adopted {
		return loop.Plan{}
	}
	if state.awaitsAdmission() {
		if plan := a.admit(state); !state.admitted() {
			return plan
		}
	}
	var plan loop.Plan
	if deadline := a.enforceDeadline(state); state.active() {
		plan = a.bringUp(state).WakeBy(deadline)
	} else {
		plan = a.windDown(state)
	}
	state.moving = len(plan.Stages) > 0
	a.statuses.Add(uid)
	return plan
}

// active reports whether a Pod has more work to do.
func (s *podState) active() bool { return !s.ending() && s.outcome(s.members()) == "" }

// step returns a step that runs an effect, passes its error to done, and has the Pod decided
// again. After an error that is left to the queue, which backs off.
func (a *agent) step(state *podState, effect func(context.Context) error, done func(error)) loop.Step {
	return loop.Effect(effect).Done(func(result client.Result) {
		if errors.Is(result.Err, loop.ErrSkipped) {
			return
		}
		if done(result.Err); result.Err == nil {
			a.lifecycles.Add(state.uid)
		}
		state.moving = result.Err == nil
		a.statuses.Add(state.uid)
	})
}

func (a *agent) bringUp(state *podState) loop.Plan {
	if !a.referencesSynced(state) {
		return loop.Plan{}
	}
	var plan loop.Plan
	a.grantResize(state)
	if steps := a.refreshVolumes(state); len(steps) > 0 {
		return loop.Do(steps...)
	}
	if plan = plan.WakeBy(state.volumesDueAt); len(state.volumePaths) < len(a.usedVolumes(state)) && !state.anyRunning() {
		return plan
	}
	if !state.sandboxUp {
		if a.Script != nil {
			if due := state.seenAt.Add(a.Script.StartDelay(state.pod)); a.env.Now().Before(due) {
				return plan.WakeBy(due)
			}
		}
		if obtaining, ready := a.obtainDevices(state); !ready {
			return join(plan, obtaining)
		}
		return plan.Then(a.startSandbox(state))
	}

	if ending := a.startOver(state); state.startingOver() {
		return join(plan, ending)
	}
	resizing, holds := a.enactResize(state)
	if plan = join(plan, resizing); holds {
		return plan
	}

	// hooking is set once a postStart hook is to come, which later containers wait for.
	hooking := false
	for _, m := range append(unblocked(state.members()), state.visitors()...) {
		var next loop.Plan
		switch {
		case len(m.obsolete) > 0:
			next = loop.Do(a.removeOldestRun(state, m))
		case m.running():
			next = a.keepOrReplace(state, m)
		case m.wantsRun() && (!hooking || m.role == ephemeralRole):
			next = a.start(state, m)
		}
		underWay := m.running() || m.pull.waiting || len(next.Stages) > 0
		hooking = hooking || postStart.of(m) != nil && !m.up() && underWay
		plan = join(plan, next)
	}
	return plan
}

// join puts one plan after another, since the calls that change one Pod go one at a time.
func join(plan, next loop.Plan) loop.Plan {
	plan.Stages = append(plan.Stages, next.Stages...)
	return plan.WakeBy(next.WakeAt)
}

// startOver acts on a rule that restarts all the containers. They get no grace period.
func (a *agent) startOver(state *podState) (plan loop.Plan) {
	members := state.members()
	if slices.ContainsFunc(members, func(m member) bool {
		return m.counts() && m.stop.since.IsZero() && m.rule() == corev1.ContainerRestartRuleActionRestartAllContainers
	}) {
		state.round++
	}
	for _, m := range members {
		if m.behind() && m.running() {
			m.stop.demand(a.env.Now(), 0)
			m.stop.abrupt = true
			plan = join(plan, a.pressStop(state, m, true))
		}
	}
	return plan
}

func (s *podState) startingOver() bool {
	return s.round > 0 && slices.ContainsFunc(s.members(), func(m member) bool { return m.behind() && m.running() })
}

func (a *agent) removeOldestRun(state *podState, m member) loop.Step {
	id := m.obsolete[0]
	return a.step(state, func(ctx context.Context) error { return a.Runtime.RemoveContainer(ctx, id) }, func(err error) {
		if err != nil {
			a.env.Log.Warn("an old container stays until its Pod goes", "container", id, "error", err)
			a.lifecycles.Add(state.uid)
		}
		m.obsolete = m.obsolete[1:]
	}).Optional()
}

// windDown stops a Pod that has finished or is to end. Unless it was evicted, its logs stay for
// as long as its object does.
func (a *agent) windDown(state *podState) loop.Plan {
	if a.abandonPulls(); !state.anyRunning() {
		a.releaseCPUs(state.containers...)
	}
	if state.gone { // the node has lost the right to read them
		a.unfollow(state)
	}
	switch {
	case state.anyRunning():
		plan := a.stopAll(state)
		if len(plan.Stages) > 0 || state.gone || state.pod == nil || !a.referencesSynced(state) {
			return plan
		}
		if steps := a.refreshVolumes(state); len(steps) > 0 { // a grace period can outlast a token
			plan = plan.Then(steps...)
		}
		return plan.WakeBy(state.volumesDueAt)
	case state.devices.held:
		return a.releaseDevices(state)
	case state.provided != nil && (state.gone || !state.sandboxUp):
		return a.releaseVolumes(state)
	case state.gone:
		return loop.Do(a.step(state, func(ctx context.Context) error {
			if err := a.Runtime.RemoveSandbox(ctx, state.uid); err != nil {
				return err
			}
			return a.Volumes.Remove(ctx, state.uid)
		}, func(err error) {
			if err == nil {
				delete(a.pods, state.uid)
				a.env.ForgetEvents(state.uid)
				a.left(state)
			}
		}))
	case state.sandboxUp:
		return loop.Do(a.step(state, func(ctx context.Context) error { return a.Runtime.StopSandbox(ctx, state.uid) }, func(err error) {
			state.sandboxUp = err != nil
		}))
	case !state.cleared:
		evicted := state.pod.Status.Reason == evictedReason || state.doom != nil && state.doom.reason == evictedReason
		return loop.Do(a.step(state, func(ctx context.Context) error {
			if evicted {
				if err := a.Runtime.RemoveSandbox(ctx, state.uid); err != nil {
					return err
				}
			}
			return a.Volumes.Remove(ctx, state.uid)
		}, func(err error) {
			if state.cleared = err == nil; state.cleared {
				a.left(state)
			}
		}))
	}
	return loop.Plan{}
}

// left tells whatever waited for a Pod to give up what it held.
func (a *agent) left(state *podState) {
	if state.static {
		a.chores.Add(readingStatics)
	}
	if a.wakeWaiting(); a.pressure.victim == state {
		a.pressure.victim = nil
		a.chores.Add(watchingPressure)
	}
}

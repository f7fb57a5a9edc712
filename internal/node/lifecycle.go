package node

import (
	"context"
	"errors"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/runtime"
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
	if state.terminating() || state.outcome(state.members()) != "" {
		plan = a.windDown(state)
	} else {
		plan = a.bringUp(state)
	}
	state.moving = len(plan.Stages) > 0
	a.statuses.Add(uid)
	return plan
}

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
	if steps := a.refreshVolumes(state); len(steps) > 0 {
		return loop.Do(steps...)
	}
	if plan = plan.WakeBy(state.volumesDueAt); len(state.volumePaths) < len(a.usedVolumes(state.pod)) && !state.anyRunning() {
		return plan
	}
	if !state.sandboxUp {
		if a.Script != nil {
			if due := state.seenAt.Add(a.Script.StartDelay(state.pod)); a.env.Now().Before(due) {
				return plan.WakeBy(due)
			}
		}
		return plan.Then(a.startSandbox(state))
	}

	// Calls that change one Pod go one at a time, so each has a stage of its own.
	for _, m := range unblocked(state.members()) {
		var next loop.Plan
		switch {
		case len(m.obsolete) > 0:
			next = loop.Do(a.removeOldestRun(state, m))
		case m.running():
			next = a.keepOrReplace(state, m)
		case m.wantsRun(state.pod.Spec.RestartPolicy):
			next = a.start(state, m)
		}
		plan = plan.WakeBy(next.WakeAt)
		plan.Stages = append(plan.Stages, next.Stages...)
	}
	return plan
}

func (a *agent) startSandbox(state *podState) loop.Step {
	pod := state.pod
	spec := runtime.SandboxSpec{
		Pod: pod, Hostname: hostnameOf(pod), ResolvConf: a.DNS.resolvConf(pod),
		Hosts: func(addresses []netip.Addr) []byte { return a.DNS.hosts(pod, addresses) },
	}
	var sandbox runtime.Sandbox
	return a.step(state, func(ctx context.Context) (err error) {
		sandbox, err = a.Runtime.StartSandbox(ctx, spec)
		return err
	}, func(err error) {
		if err != nil {
			a.env.Record(loop.Warning(pod, "FailedCreatePodSandBox", "Failed to create pod sandbox: %v", err))
			return
		}
		state.sandboxUp, state.addresses = true, sandbox.Addresses
		replaced := false
		for _, c := range state.containers {
			c.outdated = c.current != nil
			replaced = replaced || c.outdated
		}
		if replaced {
			a.env.Record(loop.Normal(pod, "SandboxChanged", "Pod sandbox changed, it will be killed and re-created."))
		}
	})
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

// windDown stops a Pod that has finished or been deleted. Its logs and volumes stay for as
// long as its object does.
func (a *agent) windDown(state *podState) loop.Plan {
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
	case state.gone:
		return loop.Do(a.step(state, func(ctx context.Context) error {
			if err := a.Runtime.RemoveSandbox(ctx, state.uid); err != nil {
				return err
			}
			return a.Volumes.Remove(ctx, state.uid)
		}, func(err error) {
			if err == nil {
				a.unfollow(state)
				delete(a.pods, state.uid)
			}
		}))
	case state.sandboxUp:
		return loop.Do(a.step(state, func(ctx context.Context) error { return a.Runtime.StopSandbox(ctx, state.uid) }, func(err error) {
			state.sandboxUp = err != nil
		}))
	}
	return loop.Plan{}
}

package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/eviction"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// decideAdoption learns what outlived the last agent, and only then turns to the API's Pods.
func (a *agent) decideAdoption() loop.Plan {
	var sandboxes []runtime.Sandbox
	var withVolumes []types.UID
	var statics []*corev1.Pod
	return loop.Do(loop.Effect(func(ctx context.Context) (err error) {
		if withVolumes, err = a.Volumes.Pods(ctx); err != nil {
			return err
		}
		if statics, err = a.readStatics(); err != nil {
			return err
		}
		sandboxes, err = a.Runtime.Adopt(ctx, func(exited runtime.Container) {
			a.env.Post(func() { a.containerExited(exited) })
		})
		return err
	}).Done(func(result client.Result) {
		if result.Err != nil {
			return
		}
		for _, sandbox := range sandboxes {
			a.adopt(sandbox)
			withVolumes = append(withVolumes, sandbox.Pod)
		}
		withVolumes = append(withVolumes, a.adoptHoldings()...)
		loop.Watch(a.env, client.Scope{Node: a.Name}, a.apiPodChanged).OnSynced(func() {
			a.adopted = true
			a.chores.Add(reporting)
			a.staticsChanged(statics)
			a.wakeWaiting()
			a.chores.Add(readingStatics)
			a.chores.Add(pinning)
			// Those that the API no longer has are now known to be orphans.
			for _, uid := range withVolumes {
				a.touch(a.stateOf(uid))
			}
		})
	}))
}

func (a *agent) adopt(sandbox runtime.Sandbox) {
	state := a.stateOf(sandbox.Pod)
	state.sandboxUp, state.addresses = sandbox.Running, sandbox.Addresses
	for _, run := range sandbox.Containers {
		a.started(state, run)
	}
}

// adoptHoldings returns the Pods that have something from drivers.
func (a *agent) adoptHoldings() []types.UID {
	if a.Drivers == nil {
		return nil
	}
	holdings := a.Drivers.Holdings()
	for uid, holding := range holdings {
		state := a.stateOf(uid)
		state.provided, state.devices = map[string]*providedVolume{}, deviceState{held: holding.Devices, assigned: holding.Assigned}
		for _, unique := range holding.Attached {
			a.use(state, unique)
		}
	}
	return slices.Sorted(maps.Keys(holdings))
}

func (a *agent) stateOf(uid types.UID) *podState {
	if a.pods[uid] == nil {
		a.pods[uid] = &podState{uid: uid, gone: true, seenAt: a.env.Now()}
	}
	return a.pods[uid]
}

// apiPodChanged keeps mirror Pods apart: they only show what a static Pod does.
func (a *agent) apiPodChanged(old, pod *corev1.Pod) {
	if old != nil && isMirror(old) {
		a.mirrorChanged(object.KeyOf(old), nil)
		old = nil
	}
	if pod != nil && isMirror(pod) {
		a.mirrorChanged(object.KeyOf(pod), pod)
		pod = nil
	}
	a.podChanged(old, pod)
}

func (a *agent) podChanged(old, pod *corev1.Pod) {
	if old != nil && (pod == nil || pod.UID != old.UID) {
		state := a.stateOf(old.UID)
		state.gone = true
		a.touch(state)
	}
	if a.wakeWaiting(); a.shutdown.underWay {
		a.chores.Add(shuttingDown)
	}
	if pod == nil {
		return
	}
	state := a.stateOf(pod.UID)
	previous := state.asked
	state.see(pod)
	if previous == nil {
		state.recall()
	}
	respecified := previous == nil || len(previous.Spec.EphemeralContainers) != len(pod.Spec.EphemeralContainers)
	if previous != nil && len(previous.Status.ResourceClaimStatuses) != len(pod.Status.ResourceClaimStatuses) {
		state.devices.retryAt = time.Time{}
	}
	if respecified {
		a.follow(state)
	}
	if respecified || metadataChanged(previous, pod) {
		state.volumesCurrent = false
		a.observe(state)
	}
	a.touch(state)
}

// observe has a Pod's probes and usage looked at afresh.
func (a *agent) observe(state *podState) {
	a.wakeProbes(state)
	if a.Script != nil {
		if !a.Script.Rescript(state.pod) {
			return
		}
		a.chores.Add(watchingPressure)
	}
	if eviction.HasDiskLimits(state.pod) {
		a.disks.Add(state.uid)
	}
}

// podsWhere returns the Pods that pass a test, in an order that does not change between runs.
func (a *agent) podsWhere(passes func(*podState) bool) (found []*podState) {
	for _, state := range a.pods {
		if state.pod != nil && passes(state) {
			found = append(found, state)
		}
	}
	slices.SortFunc(found, func(x, y *podState) int { return cmp.Compare(x.uid, y.uid) })
	return found
}

// touch has a Pod's next step and status worked out again.
func (a *agent) touch(state *podState) {
	a.lifecycles.Add(state.uid)
	a.statuses.Add(state.uid)
}

// started notes a run, which may have ended already.
func (a *agent) started(state *podState, run runtime.Container) {
	if exited, overtaken := a.early[run.ID]; overtaken {
		run = exited
		delete(a.early, run.ID)
	}
	c := state.container(run.Name)
	c.begin(run)
	state.round = max(state.round, c.note.Round)
}

func (a *agent) containerExited(exited runtime.Container) {
	state := a.pods[exited.Pod]
	if state == nil {
		if !a.adopted {
			a.early[exited.ID] = exited
		}
		return
	}
	switch c := state.container(exited.Name); {
	case c.current != nil && c.current.ID == exited.ID:
		c.current = &exited
		c.interruptHooks()
		a.touch(state)
	case c.current == nil || c.current.Attempt < exited.Attempt:
		a.early[exited.ID] = exited
	}
}

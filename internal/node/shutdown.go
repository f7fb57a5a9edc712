package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
)

// shutdownState is how far the node has got in stopping its Pods for the machine's shutdown.
type shutdownState struct {
	underWay, released bool
	stage              int
	// stageEnds is zero until the stage has begun.
	stageEnds time.Time
}

func (a *agent) powerChanged(down bool) {
	if down == a.shutdown.underWay || len(a.Settings.Shutdown) == 0 {
		return
	}
	a.shutdown = shutdownState{underWay: down}
	a.chores.Add(reporting)
	a.chores.Add(shuttingDown)
}

// stageOf returns the last stage whose priority a Pod has, or else the first.
func stageOf(stages []kubeletconfig.ShutdownStage, pod *corev1.Pod) int {
	for i, stage := range slices.Backward(stages) {
		if corehelpers.PodPriority(pod) >= stage.Priority {
			return i
		}
	}
	return 0
}

// decideShutdown stops the Pods stage by stage, the least important first.
func (a *agent) decideShutdown() loop.Plan {
	s, stages, now := &a.shutdown, a.Settings.Shutdown, a.env.Now()
	if !s.underWay || s.released {
		return loop.Plan{}
	}
	for ; s.stage < len(stages); s.stage, s.stageEnds = s.stage+1, (time.Time{}) {
		left := a.podsWhere(func(state *podState) bool { return state.holdsRoom() && stageOf(stages, state.pod) == s.stage })
		for _, state := range left {
			a.condemn(state, doom{
				reason: "Terminated", message: "Pod was terminated in response to imminent node shutdown.",
				graceSeconds: stages[s.stage].Seconds, disruption: true,
			}, loop.Event{})
		}
		if s.stageEnds = cmp.Or(s.stageEnds, now.Add(seconds(stages[s.stage].Seconds))); len(left) > 0 && now.Before(s.stageEnds) {
			return loop.Plan{WakeAt: s.stageEnds}
		}
	}
	if s.released = true; a.Power == nil {
		return loop.Plan{}
	}
	return loop.Do(loop.Effect(func(context.Context) error {
		a.Power.Release()
		return nil
	}))
}

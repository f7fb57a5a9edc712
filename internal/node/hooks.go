package node

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

type hookKind int

const (
	postStart hookKind = iota
	preStop
	hookKinds
)

func (k hookKind) String() string { return [...]string{"PostStart", "PreStop"}[k] }

func (k hookKind) of(m member) *corev1.LifecycleHandler {
	if m.spec.Lifecycle == nil {
		return nil
	}
	return [...]*corev1.LifecycleHandler{m.spec.Lifecycle.PostStart, m.spec.Lifecycle.PreStop}[k]
}

type hookResult uint8

const (
	unfinished hookResult = iota
	passed
	failed
)

type hookKey struct {
	pod            types.UID
	container, run string
	kind           hookKind
}

type hookState struct {
	began     time.Time
	result    hookResult
	interrupt func()
}

func (c *containerState) interruptHooks() {
	for _, hook := range c.hooks {
		if hook.interrupt != nil {
			hook.interrupt()
		}
	}
}

// awaitHook has a hook run if it has not finished, and reports whether it is to be waited for.
func (a *agent) awaitHook(state *podState, m member, kind hookKind) bool {
	if kind.of(m) == nil || m.hooks[kind].result != unfinished {
		return false
	}
	a.hooks.Add(hookKey{state.uid, m.name, m.current.ID, kind})
	return true
}

// decideHook has a queue of its own, so that a hook that hangs cannot keep its Pod from ending.
func (a *agent) decideHook(key hookKey) loop.Plan {
	state := a.pods[key.pod]
	if state == nil {
		return loop.Plan{}
	}
	m, now := state.member(key.container), a.env.Now()
	stillRuns := func() bool { return m.running() && m.current.ID == key.run }
	handler, hook := key.kind.of(m), &m.hooks[key.kind]
	if !stillRuns() || hook.result != unfinished {
		return loop.Plan{}
	}
	if hook.began = cmp.Or(hook.began, now); handler.Sleep != nil {
		if due := hook.began.Add(seconds(handler.Sleep.Seconds)); now.Before(due) {
			return loop.Plan{WakeAt: due}
		}
		a.hookEnded(state, m, key.kind, nil)
		return loop.Plan{}
	}
	if a.Script != nil && key.kind == preStop {
		if due := hook.began.Add(a.Script.PreStopTime(state.pod, m.spec)); now.Before(due) {
			return loop.Plan{WakeAt: due}
		}
	}
	target := runtime.ProbeTarget{Pod: state.pod, Container: m.spec, ContainerID: key.run, Address: a.podAddress(state)}
	effect, interrupt := interruptible(func(ctx context.Context) error { return a.Prober.Hook(ctx, target, handler) })
	hook.interrupt = interrupt
	return loop.Do(loop.Effect(effect).Optional().Done(func(result client.Result) {
		if interrupt(); stillRuns() {
			a.hookEnded(state, m, key.kind, result.Err)
		}
	}))
}

func (a *agent) hookEnded(state *podState, m member, kind hookKind, err error) {
	a.touch(state)
	if err == nil {
		m.hooks[kind].result = passed
		a.wakeProbes(state)
		return
	}
	m.hooks[kind].result = failed
	// A hook's output may hold secrets, so as upstream the event leaves it to the node's log.
	a.env.Log.Warn("a hook failed", "pod", object.KeyOf(state.pod), "container", m.name, "hook", kind, "error", err)
	a.record(m, loop.Warning(state.pod, "Failed"+kind.String()+"Hook", "%vHook failed", kind))
	if kind == postStart && m.stop.since.IsZero() {
		a.record(m, loop.Normal(state.pod, "Killing", "FailedPostStartHook"))
		m.stop.demand(a.env.Now(), graceSeconds(state.pod))
	}
}

package node

import (
	"cmp"
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/runtime"
)

type probeKind int

const (
	startup probeKind = iota
	readiness
	liveness
	probeKinds
)

func (k probeKind) String() string { return [...]string{"Startup", "Readiness", "Liveness"}[k] }

func (k probeKind) of(m member) *corev1.Probe {
	return [...]*corev1.Probe{m.spec.StartupProbe, cmp.Or(m.spec.ReadinessProbe, m.impliedProbe), m.spec.LivenessProbe}[k]
}

// Upstream takes about a second to notice that a container runs, and users' probes rely on
// that head start. Proa probes at once, but holds no failure of that second against the
// container, and tries again quickly.
const (
	headStart       = time.Second
	firstEarlyRetry = 10 * time.Millisecond
)

type probeKey struct {
	pod       types.UID
	container string
	kind      probeKind
}

type probeState struct {
	passing bool
	// streak counts the equal answers in a row: up for passes, down for failures.
	streak int32
	// due is the time of the next probe. restsUntil puts it off while the answer is known.
	due, restsUntil time.Time
}

func (a *agent) wakeProbes(state *podState) {
	for _, m := range state.members() {
		if a.Script != nil && m.role != initRole && m.spec.ReadinessProbe == nil && m.impliedProbe == nil {
			m.impliedProbe = a.Script.ImpliedProbe(state.pod, m.spec)
		}
		for kind := range probeKinds {
			if kind.of(m) != nil {
				m.probes[kind].restsUntil = time.Time{}
				a.probes.Add(probeKey{state.uid, m.name, kind})
			}
		}
	}
}

func (a *agent) decideProbe(key probeKey) loop.Plan {
	state := a.pods[key.pod]
	if state == nil || state.gone || key.kind != readiness && state.ending() {
		return loop.Plan{}
	}
	m := state.member(key.container)
	probe, progress := key.kind.of(m), &m.probes[key.kind]
	if probe == nil || !m.up() || m.started() == (key.kind == startup) || key.kind != readiness && !m.stop.since.IsZero() {
		return loop.Plan{}
	}
	if progress.due.IsZero() {
		if progress.due = m.current.StartedAt; probe.InitialDelaySeconds > 0 || key.kind == liveness {
			progress.due = countsFrom(key.kind, probe, m.current.StartedAt)
		}
	}
	for _, wait := range []time.Time{progress.restsUntil, progress.due} {
		if a.env.Now().Before(wait) {
			return loop.Plan{WakeAt: wait}
		}
	}

	target := runtime.ProbeTarget{Pod: state.pod, Container: m.spec, ContainerID: m.current.ID, Address: a.podAddress(state), Probe: expanded(probe, m.spec)}
	began := a.env.Now()
	var result runtime.ProbeResult
	return loop.Do(loop.Effect(func(ctx context.Context) error {
		result = a.Prober.Probe(ctx, target)
		return nil
	}).Done(func(client.Result) {
		if m.running() && m.current.ID == target.ContainerID {
			if metadataChanged(target.Pod, state.pod) {
				result.Holds = 0
			}
			a.probed(state, m, key.kind, began, result)
		}
		a.probes.Add(key)
	}))
}

// expanded gives a probe's command the variables whose values the container states outright.
func expanded(probe *corev1.Probe, container *corev1.Container) *corev1.Probe {
	if probe.Exec == nil {
		return probe
	}
	values := map[string]string{}
	for _, variable := range container.Env {
		values[variable.Name] = variable.Value
	}
	probe = probe.DeepCopy()
	for i, word := range probe.Exec.Command {
		probe.Exec.Command[i] = expand(word, func(name string) (value string, set bool) {
			value, set = values[name]
			return value, set
		})
	}
	return probe
}

// countsFrom returns when the failures of a probe begin to count.
func countsFrom(kind probeKind, probe *corev1.Probe, startedAt time.Time) time.Time {
	switch {
	case probe.InitialDelaySeconds > 0:
		return startedAt.Add(time.Duration(probe.InitialDelaySeconds) * time.Second)
	case kind == readiness:
		return startedAt.Add(headStart)
	default:
		return startedAt.Add(time.Duration(probe.PeriodSeconds) * time.Second)
	}
}

func (a *agent) probed(state *podState, m member, kind probeKind, began time.Time, result runtime.ProbeResult) {
	probe, progress := kind.of(m), &m.probes[kind]
	if counts := countsFrom(kind, probe, m.current.StartedAt); !result.Passed && began.Before(counts) {
		wait := max(began.Sub(m.current.StartedAt)/2, firstEarlyRetry, result.Holds)
		progress.due = loop.Plan{WakeAt: counts}.WakeBy(began.Add(wait)).WakeAt
		return
	}
	progress.due = began.Add(time.Duration(probe.PeriodSeconds) * time.Second)
	if result.Unknown {
		a.record(m, loop.Warning(state.pod, "Unhealthy", "%v probe errored and resulted in unknown state: %s", kind, result.Message))
		return
	}
	if result.Passed {
		progress.streak = min(max(progress.streak, 0)+1, probe.SuccessThreshold)
	} else {
		progress.streak = max(min(progress.streak, 0)-1, -probe.FailureThreshold)
		a.record(m, loop.Warning(state.pod, "Unhealthy", "%v probe failed: %s", kind, result.Message))
	}
	if progress.streak != probe.SuccessThreshold && progress.streak != -probe.FailureThreshold {
		return
	}

	progress.restsUntil = began.Add(result.Holds)
	if !result.Passed && kind != readiness && m.stop.since.IsZero() {
		a.record(m, loop.Normal(state.pod, "Killing", "Container %s failed %s probe, will be restarted", m.name, strings.ToLower(kind.String())))
		m.stop.demand(a.env.Now(), ptr.Deref(probe.TerminationGracePeriodSeconds, graceSeconds(state.pod)))
		m.stop.unhealthy = true
		a.touch(state)
	}
	if progress.passing != result.Passed {
		progress.passing = result.Passed
		if a.touch(state); kind == startup {
			a.wakeProbes(state)
		}
	}
}

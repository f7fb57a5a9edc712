package node

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/runtime"
)

// Upstream's back-off, for crashes and failed pulls alike.
const (
	firstBackOff   = 10 * time.Second
	longestBackOff = 5 * time.Minute
	// forgivenAfter is how long a container must run for its earlier crashes to be forgotten.
	forgivenAfter = 10 * time.Minute
)

func nextBackOff(last time.Duration) time.Duration {
	return min(max(2*last, firstBackOff), longestBackOff)
}

// start takes the next step toward a new run of a container: back-off, image, process.
func (a *agent) start(state *podState, m member) loop.Plan {
	now := a.env.Now()
	if m.exited() {
		if m.current.Exit.At.Sub(m.current.StartedAt) >= forgivenAfter || m.stop.replaces || m.current.Note != m.spec.Image {
			m.crashDelay = 0
		}
		if due := m.current.Exit.At.Add(m.crashDelay); now.Before(due) {
			a.reportCrashLoop(state, m)
			return loop.Plan{WakeAt: due}
		}
	}
	if m.pull.image != m.spec.Image {
		m.image, m.pull, m.retryAt = nil, pullState{image: m.spec.Image}, time.Time{}
	}
	if now.Before(m.retryAt) {
		return loop.Plan{WakeAt: m.retryAt}
	}
	if m.image == nil {
		return a.obtainImage(state, m)
	}
	spec, err := a.containerSpec(state, m)
	if err != nil {
		a.block(state, m, "CreateContainerConfigError", err.Error())
		return loop.Plan{WakeAt: m.retryAt}
	}

	var run runtime.Container
	return loop.Do(a.step(state, func(ctx context.Context) (err error) {
		run, err = a.Runtime.StartContainer(ctx, spec)
		return err
	}, func(err error) {
		if err != nil {
			a.block(state, m, "CreateContainerError", err.Error())
			a.lifecycles.Add(state.uid)
			return
		}
		if m.current != nil {
			m.crashDelay = nextBackOff(m.crashDelay)
		}
		a.started(state, run)
		a.wakeProbes(state)
		a.record(m, loop.Normal(state.pod, "Created", "Created container: %s", m.name))
		if run.Exit != nil && run.Exit.Reason == "StartError" {
			a.record(m, loop.Warning(state.pod, "Failed", "Error: %s", run.Exit.Message))
		} else {
			a.record(m, loop.Normal(state.pod, "Started", "Started container %s", m.name))
		}
	}).Optional())
}

func (a *agent) record(m member, event loop.Event) {
	event.FieldPath = m.fieldPath()
	a.env.Record(event)
}

// block notes why a container cannot start, and puts off the next try.
func (a *agent) block(state *podState, m member, reason, message string) {
	m.blocked, m.retryAt = corev1.ContainerStateWaiting{Reason: reason, Message: message}, a.env.Now().Add(retryLimit)
	a.record(m, loop.Warning(state.pod, "Failed", "Error: %s", message))
}

func (a *agent) reportCrashLoop(state *podState, m member) {
	const reason = "CrashLoopBackOff"
	if m.blocked.Reason == reason {
		return
	}
	pod := describe(state.pod)
	m.blocked = corev1.ContainerStateWaiting{
		Reason: reason, Message: fmt.Sprintf("back-off %v restarting failed container=%s pod=%s", m.crashDelay, m.name, pod),
	}
	a.record(m, loop.Warning(state.pod, "BackOff", "Back-off restarting failed container %s in pod %s", m.name, pod))
}

func describe(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}

func (a *agent) containerSpec(state *podState, m member) (runtime.ContainerSpec, error) {
	spec := runtime.ContainerSpec{Pod: state.pod, Container: m.spec, Note: m.spec.Image, Image: *m.image}
	if m.current != nil {
		spec.Attempt = m.current.Attempt + 1
	}
	if err := checkNonRoot(state.pod, m.spec, m.image.User); err != nil {
		return spec, fmt.Errorf("%w (pod: %q, container: %s)", err, describe(state.pod), m.name)
	}
	env, err := a.environment(state, m.spec)
	if err != nil {
		return spec, err
	}
	spec.Env, spec.Command, spec.Args = env.pairs(), env.expandAll(m.spec.Command), env.expandAll(m.spec.Args)
	spec.Mounts, err = a.mountsOf(state, m.spec)
	return spec, err
}

// checkNonRoot enforces runAsNonRoot.
func checkNonRoot(pod *corev1.Pod, container *corev1.Container, imageUser string) error {
	var required *bool
	var uid *int64
	if wide := pod.Spec.SecurityContext; wide != nil {
		required, uid = wide.RunAsNonRoot, wide.RunAsUser
	}
	if own := container.SecurityContext; own != nil {
		if own.RunAsNonRoot != nil {
			required = own.RunAsNonRoot
		}
		if own.RunAsUser != nil {
			uid = own.RunAsUser
		}
	}
	name, _, _ := strings.Cut(imageUser, ":")
	number, notNumber := strconv.ParseUint(name, 10, 31)
	switch {
	case required == nil || !*required:
	case uid != nil && *uid == 0:
		return errors.New("container's runAsUser breaks non-root policy")
	case uid != nil:
	case name == "" || notNumber == nil && number == 0:
		return errors.New("container has runAsNonRoot and image will run as root")
	case notNumber != nil:
		return fmt.Errorf("container has runAsNonRoot and image has non-numeric user (%s), cannot verify user is non-root", name)
	}
	return nil
}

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

func nextBackOff(last, longest time.Duration) time.Duration {
	return min(max(2*last, firstBackOff), longest)
}

// start takes the next step toward a new run of a container: back-off, image, process.
func (a *agent) start(state *podState, m member) loop.Plan {
	now := a.env.Now()
	if m.exited() {
		if m.current.Exit.At.Sub(m.current.StartedAt) >= forgivenAfter || m.stop.replaces || m.note.Image != m.spec.Image {
			m.note.CrashDelay = 0
		}
		if due := m.current.Exit.At.Add(m.note.CrashDelay); now.Before(due) {
			a.reportCrashLoop(state, m)
			return loop.Plan{WakeAt: due}
		}
	}
	if m.pull.forImage != m.spec.Image {
		m.image, m.pull, m.retryAt = nil, pullState{forImage: m.spec.Image}, time.Time{}
		a.abandonPulls()
	}
	if now.Before(m.retryAt) {
		return loop.Plan{WakeAt: m.retryAt}
	}
	if need, lacks := nextImage(state, m); lacks {
		return a.obtainImage(state, m, need)
	}
	if reading, lacks := a.readFileValues(state, m); lacks {
		return loop.Do(reading)
	}
	spec, parts, err := a.containerSpec(state, m)
	if m.fileValues = nil; err != nil {
		a.block(state, m, "CreateContainerConfigError", err.Error())
		return loop.Plan{WakeAt: m.retryAt}
	}

	var run runtime.Container
	reason, equipped := "CreateContainerConfigError", state.devices.held
	return loop.Do(a.step(state, func(ctx context.Context) (err error) {
		for _, part := range parts {
			if spec.Mounts[part.mount].Source, err = a.Volumes.SubPath(ctx, spec.Pod.UID, part.Part); err != nil {
				return fmt.Errorf("failed to prepare subPath for volumeMount %q of container %q: %w", part.name, part.Container, err)
			}
		}
		if equipped {
			if err := a.Drivers.Equip(ctx, &spec); err != nil {
				return err
			}
		}
		reason = "CreateContainerError"
		run, err = a.Runtime.StartContainer(ctx, spec)
		return err
	}, func(err error) {
		if err != nil {
			a.block(state, m, reason, err.Error())
			m.image, state.volumeImages = nil, nil // one may have been collected meanwhile
			state.sandboxUp = state.sandboxUp && !errors.Is(err, runtime.ErrNoSandbox)
			a.lifecycles.Add(state.uid)
			return
		}
		a.started(state, run)
		if m.pinned = spec.CPUs; spec.CPUs != "" {
			a.chores.Add(pinning)
		}
		a.observe(state)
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
		Reason: reason, Message: fmt.Sprintf("back-off %v restarting failed container=%s pod=%s", m.note.CrashDelay, m.name, pod),
	}
	a.record(m, loop.Warning(state.pod, "BackOff", "Back-off restarting failed container %s in pod %s", m.name, pod))
}

func describe(pod *corev1.Pod) string {
	return fmt.Sprintf("%s_%s(%s)", pod.Name, pod.Namespace, pod.UID)
}

func (a *agent) containerSpec(state *podState, m member) (spec runtime.ContainerSpec, parts []subPath, err error) {
	spec = runtime.ContainerSpec{Pod: state.pod, Container: m.spec, Image: *m.image}
	if err := checkNonRoot(state.pod, m.spec, m.image.User); err != nil {
		return spec, nil, fmt.Errorf("%w (pod: %q, container: %s)", err, describe(state.pod), m.name)
	}
	env, err := a.environment(state, m)
	if err != nil {
		return spec, nil, err
	}
	spec.Env, spec.Command, spec.Args = env.pairs(), env.expandAll(m.spec.Command), env.expandAll(m.spec.Args)
	if spec.Mounts, parts, err = a.mountsOf(state, m.spec, env); err != nil {
		return spec, nil, err
	}
	if spec.Devices, err = blockDevicesOf(state, m.spec); err != nil {
		return spec, nil, err
	}
	if spec.Target, err = targetOf(state, m); err != nil {
		return spec, nil, err
	}
	spec.CPUs, err = a.cpusFor(state, m)
	noted := note{Image: m.spec.Image, Round: state.round, CPUs: m.cpus.String()}
	if m.current != nil {
		spec.Attempt, noted.CrashDelay = m.current.Attempt+1, nextBackOff(m.note.CrashDelay, a.Settings.MaxRestartPeriod)
	}
	spec.Note = noted.String()
	return spec, parts, err
}

// targetOf returns the run whose processes an ephemeral container is to see, if it names one.
func targetOf(state *podState, m member) (string, error) {
	for _, visitor := range state.pod.Spec.EphemeralContainers {
		if name := visitor.TargetContainerName; visitor.Name == m.name && name != "" {
			if target := state.container(name); target.running() {
				return target.current.ID, nil
			}
			return "", fmt.Errorf("unable to find target container %s", name)
		}
	}
	return "", nil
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

package node

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// podState is all that the agent knows of one Pod. What matters in it can be had again
// from the runtime and the API.
type podState struct {
	uid types.UID
	// pod is the last version seen. It is nil for one that was deleted while no agent ran.
	pod    *corev1.Pod
	gone   bool
	seenAt time.Time
	// moving is set while a step of the lifecycle is under way.
	moving bool

	admission admission

	references     []reference
	volumePaths    map[string]string
	volumesCurrent bool
	// volumesDueAt is when to try a failed volume again, or to renew a token.
	volumesDueAt time.Time
	tokens       []*token

	sandboxUp  bool
	addresses  []netip.Addr
	containers []*containerState
}

type containerState struct {
	name              string
	current, previous *runtime.Container
	// obsolete holds the IDs of earlier runs, whose logs are to go.
	obsolete []string
	// outdated is set if current ran in a sandbox that has since been replaced.
	outdated bool

	image *runtime.Image // for the next run
	pull  pullState
	// blocked says why the next run has not begun, and retryAt when to try again.
	blocked corev1.ContainerStateWaiting
	retryAt time.Time
	// crashDelay is how long to wait after current ends.
	crashDelay time.Duration

	stop         stopState
	probes       [probeKinds]probeState
	impliedProbe *corev1.Probe
}

func (s *podState) container(name string) *containerState {
	for _, c := range s.containers {
		if c.name == name {
			return c
		}
	}
	c := &containerState{name: name}
	s.containers = append(s.containers, c)
	return c
}

func (c *containerState) begin(run runtime.Container) {
	next := containerState{name: c.name, current: &run, previous: c.current, obsolete: c.obsolete, outdated: run.Outdated, crashDelay: c.crashDelay}
	if c.previous != nil {
		next.obsolete = append(next.obsolete, c.previous.ID)
	}
	*c = next
}

func (c *containerState) running() bool { return c.current != nil && c.current.Exit == nil }

func (c *containerState) exited() bool { return c.current != nil && c.current.Exit != nil }

func (c *containerState) succeeded() bool { return c.exited() && c.current.Exit.Code == 0 }

func (s *podState) anyRunning() bool {
	return slices.ContainsFunc(s.containers, (*containerState).running)
}

func (s *podState) terminating() bool { return s.gone || s.pod.DeletionTimestamp != nil }

// recall takes from the Pod's status what the runtime cannot say: how the probes of
// adopted containers stood, and that there were runs whose records are lost.
func (s *podState) recall() {
	for _, status := range slices.Concat(s.pod.Status.InitContainerStatuses, s.pod.Status.ContainerStatuses) {
		switch c := s.container(status.Name); {
		case status.ContainerID == "":
		case c.current == nil:
			c.current, c.outdated = lostRun(s.pod, status, s.seenAt), s.sandboxUp
		case c.current.ID == status.ContainerID:
			c.probes[startup].passing = status.Started != nil && *status.Started
			c.probes[readiness].passing = status.Ready
		}
	}
}

func lostRun(pod *corev1.Pod, status corev1.ContainerStatus, now time.Time) *runtime.Container {
	run := &runtime.Container{
		ID: status.ContainerID, Pod: pod.UID, Name: status.Name, Attempt: status.RestartCount,
		Image: status.Image, ImageID: status.ImageID, StartedAt: now,
		Exit: &runtime.Exit{Code: 137, Reason: "ContainerStatusUnknown", Message: "The node has no record of the container", At: now},
	}
	ended := status.State.Terminated
	if status.State.Waiting != nil {
		ended = status.LastTerminationState.Terminated
	}
	if ended != nil {
		run.StartedAt = ended.StartedAt.Time
		run.Exit = &runtime.Exit{Code: ended.ExitCode, Reason: ended.Reason, Message: ended.Message, At: ended.FinishedAt.Time}
	}
	return run
}

func metadataChanged(old, pod *corev1.Pod) bool {
	return !maps.Equal(old.Labels, pod.Labels) || !maps.Equal(old.Annotations, pod.Annotations)
}

// role is the part that a container plays in its Pod.
type role int

const (
	mainRole role = iota
	initRole
	sidecarRole
)

// member is a container of a Pod, with its state.
type member struct {
	*containerState
	spec *corev1.Container
	role role
}

// members lists a Pod's containers in the order in which they start.
func (s *podState) members() []member {
	spec := &s.pod.Spec
	members := make([]member, 0, len(spec.InitContainers)+len(spec.Containers))
	for i := range spec.InitContainers {
		m := member{s.container(spec.InitContainers[i].Name), &spec.InitContainers[i], initRole}
		if policy := m.spec.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			m.role = sidecarRole
		}
		members = append(members, m)
	}
	for i := range spec.Containers {
		members = append(members, member{s.container(spec.Containers[i].Name), &spec.Containers[i], mainRole})
	}
	return members
}

func (m member) fieldPath() string {
	if m.role == mainRole {
		return "spec.containers{" + m.name + "}"
	}
	return "spec.initContainers{" + m.name + "}"
}

// started reports whether the container runs and is past its startup probe.
func (m member) started() bool {
	return m.running() && (m.spec.StartupProbe == nil || m.probes[startup].passing)
}

func (m member) ready() bool {
	if m.role == initRole {
		return m.succeeded()
	}
	return m.started() && (readiness.of(m) == nil || m.probes[readiness].passing)
}

// wantsRun reports whether a container that is not running should be, in a Pod that goes on.
func (m member) wantsRun(policy corev1.RestartPolicy) bool {
	switch {
	case m.running():
		return false
	case m.current == nil, m.role == sidecarRole, m.stop.replaces:
		return true
	case m.role == initRole && m.succeeded():
		return m.outdated
	case m.succeeded() && !m.stop.unhealthy:
		return policy == corev1.RestartPolicyAlways
	default:
		return policy != corev1.RestartPolicyNever
	}
}

// holdsUp reports whether an init container keeps those after it from starting.
func (m member) holdsUp() bool {
	if m.role == sidecarRole {
		return !m.started()
	}
	return m.role == initRole && (!m.succeeded() || m.outdated)
}

// unblocked returns the containers that may run: up to the first one that the rest wait for.
// Once a container has run in this sandbox, nothing before it holds it up again.
func unblocked(members []member) []member {
	reached := len(members)
	for i, m := range slices.Backward(members) {
		if m.current != nil && !m.outdated && m.role == mainRole {
			break
		}
		if m.holdsUp() {
			reached = i + 1
		}
		if m.current != nil && !m.outdated {
			break
		}
	}
	return members[:reached]
}

// outcome returns Succeeded or Failed once no container will do more work, and else "".
func (s *podState) outcome(members []member) corev1.PodPhase {
	if phase := s.pod.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		return phase
	}
	outcome, policy := corev1.PodSucceeded, s.pod.Spec.RestartPolicy
	for _, m := range members {
		switch {
		case m.role == initRole && m.exited() && !m.succeeded() && !m.wantsRun(policy):
			return corev1.PodFailed
		case m.role != mainRole:
		case m.running(), m.wantsRun(policy) && !s.terminating():
			return ""
		case !m.succeeded():
			outcome = corev1.PodFailed
		}
	}
	return outcome
}

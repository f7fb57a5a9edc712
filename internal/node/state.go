package node

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// podState is all that the agent knows of one Pod. What matters in it can be had again
// from the runtime and the API.
type podState struct {
	uid types.UID
	// asked is the last version seen, and pod the same with the resources that the node has
	// granted. They are nil for one that was deleted while no agent ran.
	asked, pod   *corev1.Pod
	gone, static bool
	seenAt       time.Time
	// moving is set while a step of the lifecycle is under way.
	moving bool

	admission admission
	resize    resizeState
	// doom is set once the node has decided to end the Pod.
	doom *doom
	// round counts the times that a restart rule has had all the containers start over.
	round int32
	// cleared is set once a finished Pod's volumes are gone.
	cleared bool

	references []reference
	// immutables holds what it refers to that cannot change, and so is no longer watched.
	immutables     map[reference]object.Object
	volumePaths    map[string]string
	volumesCurrent bool
	// volumesDueAt is when to try a failed volume again, or to renew a token.
	volumesDueAt time.Time
	tokens       []*token
	volumeImages map[string]runtime.Image

	// provided is not nil while drivers may have volumes for it, and inUse lists those that are attached.
	provided map[string]*providedVolume
	inUse    []corev1.UniqueVolumeName
	devices  deviceState
	// releaseAt is when to ask again a driver that has failed to take something back.
	releaseAt      time.Time
	driverFailures int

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
	note     note
	// enacted is what current runs with, while that is not what it has been granted.
	enacted *corev1.ResourceRequirements
	// cpus are its own, and pinned those that it was last confined to.
	cpus   cpuset.CPUSet
	pinned string

	image *runtime.Image // for the next run
	pull  pullState
	// fileValues holds the variables that the next run takes from files, by their place in env.
	fileValues map[int]fileValue
	// blocked says why the next run has not begun, and retryAt when to try again.
	blocked corev1.ContainerStateWaiting
	retryAt time.Time

	stop         stopState
	probes       [probeKinds]probeState
	hooks        [hookKinds]hookState
	impliedProbe *corev1.Probe
}

// note is what the runtime keeps with a run for the agent, which may by then be a later version.
type note struct {
	Image string `json:"image"`
	// CrashDelay is how long to wait after the run ends.
	CrashDelay time.Duration `json:"crashDelay,omitempty"`
	Round      int32         `json:"round,omitempty"`
	CPUs       string        `json:"cpus,omitempty"`
}

func (n note) String() string {
	text, _ := json.Marshal(n) // it always encodes
	return string(text)
}

// NoteFor returns the note of a run that no agent started, so that one keeps it.
func NoteFor(container *corev1.Container) string { return note{Image: container.Image}.String() }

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
	next := containerState{name: c.name, current: &run, previous: c.current, obsolete: c.obsolete, outdated: run.Outdated}
	_ = json.Unmarshal([]byte(run.Note), &next.note) // without one the run counts as outdated, and is replaced
	next.cpus, _ = cpuset.Parse(next.note.CPUs)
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

// ending reports whether the Pod is to stop, whatever its containers do.
func (s *podState) ending() bool { return s.doom != nil || s.terminating() }

// recall takes from the Pod's status what the runtime cannot say: how the probes of
// adopted containers stood, and that there were runs whose records are lost.
func (s *podState) recall() {
	s.recallResources()
	reported := &s.pod.Status
	for _, status := range slices.Concat(reported.InitContainerStatuses, reported.ContainerStatuses, reported.EphemeralContainerStatuses) {
		switch c := s.container(status.Name); {
		case status.ContainerID == "":
		case c.current == nil:
			c.current, c.outdated = lostRun(s.pod, status, s.seenAt), s.sandboxUp
			c.note.Round = s.round
		case c.current.ID == status.ContainerID:
			c.probes[startup].passing = status.Started != nil && *status.Started
			c.probes[readiness].passing = status.Ready
			if status.State.Running != nil {
				c.hooks[postStart].result = passed
			}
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

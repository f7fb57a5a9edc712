package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/object"
)

const (
	// recent is how long a restart counts against a container. Its back-off is forgotten after as long.
	recent = 10 * time.Minute
	// initPatience is how long an init container may run.
	initPatience = 2 * time.Minute
	exitKilled   = 137
)

// container is one of a Pod's, with its status.
type container struct {
	*corev1.Container
	pod    *corev1.Pod
	status corev1.ContainerStatus
	// setsUp is set for an init container that is to finish.
	setsUp bool
}

func (c container) String() string {
	if c.setsUp {
		return "The init container " + c.Name
	}
	return "The container " + c.Name
}

// edited returns an edit of this container.
func (c container) edited(apply func(*corev1.Container)) edit {
	return func(spec *corev1.PodSpec) { apply(containerIn(spec, c.Name)) }
}

func (q *inquiry) containers(pod *corev1.Pod) (problems []Problem) {
	for i, status := range statusesOf(pod) {
		c := container{Container: containerIn(&pod.Spec, status.Name), pod: pod, status: status}
		c.setsUp = i < len(pod.Status.InitContainerStatuses) && ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
		problems = append(problems, q.container(c)...)
	}
	return problems
}

func (q *inquiry) container(c container) []Problem {
	state, last := c.status.State, c.status.LastTerminationState.Terminated
	switch waiting := ptr.Deref(state.Waiting, corev1.ContainerStateWaiting{}); {
	case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable", "ImageInspectError"}, waiting.Reason):
		return q.unpulled(c, waiting)
	case slices.Contains([]string{"CreateContainerConfigError", "CreateContainerError", "PreCreateHookError", "PreStartHookError", "PostStartHookError"}, waiting.Reason):
		return q.unconfigured(c, waiting)
	case state.Terminated != nil:
		restarts := !c.setsUp && (c.pod.Spec.RestartPolicy == corev1.RestartPolicyAlways || c.RestartPolicy != nil) && !podstate.Finished(c.pod)
		if state.Terminated.ExitCode != 0 || restarts {
			return q.ended(c, state.Terminated, false)
		}
		return nil
	case last != nil && state.Waiting != nil:
		return q.ended(c, last, true)
	case last != nil && q.now.Sub(last.FinishedAt.Time) < recent:
		// It has lasted longer than its last run did, or has failed only once.
		outlived := q.now.Sub(last.FinishedAt.Time) > 2*last.FinishedAt.Sub(last.StartedAt.Time)+patience
		if c.status.RestartCount > 1 && (!outlived || !c.status.Ready) {
			return q.ended(c, last, true)
		}
		q.note("%v restarted its container %s %s ago, after exit code %d (%s).", refTo(c.pod), c.Name, q.since(last.FinishedAt.Time), last.ExitCode, last.Reason)
	}
	if state.Running != nil && (c.setsUp || !c.status.Ready) {
		return q.running(c, state.Running.StartedAt.Time)
	}
	return nil
}

// allowance is how long a probe lets a container take.
func allowance(probe *corev1.Probe) time.Duration {
	if probe == nil {
		return 0
	}
	return time.Duration(probe.InitialDelaySeconds+probe.PeriodSeconds*probe.FailureThreshold) * time.Second
}

// running is for a container that is not ready.
func (q *inquiry) running(c container, started time.Time) []Problem {
	switch age := q.now.Sub(started); {
	case c.setsUp && age > initPatience:
		return []Problem{{
			Cause: InitContainerStuck, Summary: fmt.Sprintf("%v has not finished in %s, and nothing after it can start.", c, q.since(started)),
			Evidence: nonEmpty(commandOf(c)), Logs: q.logs(c.pod, c.Name, false),
			Fixes: append(q.rollBack(c.pod), fix("Provide what it waits for."), q.change(c.pod, "Do without it.", func(spec *corev1.PodSpec) {
				spec.InitContainers = slices.DeleteFunc(spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name })
			})),
		}}
	case c.setsUp, age <= allowance(c.StartupProbe)+allowance(c.ReadinessProbe)+patience:
		return nil
	}
	problem := Problem{
		Cause: ReadinessProbe, Summary: fmt.Sprintf("%v runs, but fails its readiness probe, so it gets no traffic.", c),
		Evidence: append(describeProbe(c.ReadinessProbe), q.probeFailure(c, "Readiness")...), Logs: q.logs(c.pod, c.Name, false),
	}
	if c.ReadinessProbe == nil {
		problem.Cause, problem.Summary = NotStarting, fmt.Sprintf("%v has run for %s without its node calling it ready.", c, q.since(started))
	}
	problem.Fixes = slices.Concat(q.aimProbe(c, func(c *corev1.Container) *corev1.Probe { return c.ReadinessProbe }), q.rollBack(c.pod),
		[]Fix{fix("Mend what the probe checks, or what the program waits for.")})
	return []Problem{problem}
}

func commandOf(c container) string {
	if words := slices.Concat(c.Command, c.Args); len(words) > 0 {
		return fmt.Sprintf("It runs %.300s", strings.Join(words, " "))
	}
	return ""
}

func portOf(probe *corev1.Probe) *intstr.IntOrString {
	switch {
	case probe == nil:
	case probe.HTTPGet != nil:
		return &probe.HTTPGet.Port
	case probe.TCPSocket != nil:
		return &probe.TCPSocket.Port
	}
	return nil
}

func describeProbe(probe *corev1.Probe) []string {
	if probe == nil {
		return nil
	}
	return []string{fmt.Sprintf("The probe is %s, every %ds after %ds, and may fail %s.",
		compact(probe.ProbeHandler), probe.PeriodSeconds, probe.InitialDelaySeconds, counted(probe.FailureThreshold, "time"))}
}

// eventOf is event for one container of a Pod.
func (q *inquiry) eventOf(c container, text, reason string) *corev1.Event {
	for _, event := range q.eventsAbout(refTo(c.pod)) {
		about := event.InvolvedObject
		if about.UID == c.pod.UID && event.Reason == reason && strings.Contains(event.Message, text) && (about.FieldPath == "" || strings.HasSuffix(about.FieldPath, "{"+c.Name+"}")) {
			return event
		}
	}
	return nil
}

func (q *inquiry) probeFailure(c container, kind string) []string {
	return q.quote(q.eventOf(c, kind+" probe", "Unhealthy"))
}

// aimProbe returns a fix if a probe goes to a port that the container does not declare, and it declares one.
func (q *inquiry) aimProbe(c container, probeOf func(*corev1.Container) *corev1.Probe) []Fix {
	port := portOf(probeOf(c.Container))
	if port == nil || len(c.Ports) == 0 || slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return isPort(p, *port) }) {
		return nil
	}
	declared := c.Ports[0].ContainerPort
	return []Fix{q.change(c.pod, fmt.Sprintf("The probe goes to port %v, and the container declares %d. Send it there.", port, declared), c.edited(func(c *corev1.Container) {
		if port := portOf(probeOf(c)); port != nil {
			*port = intstr.FromInt32(declared)
		}
	}))}
}

func isPort(declared corev1.ContainerPort, port intstr.IntOrString) bool {
	if port.Type == intstr.String {
		return declared.Name == port.StrVal
	}
	return declared.ContainerPort == port.IntVal
}

// ended explains a run that should not have ended.
func (q *inquiry) ended(c container, run *corev1.ContainerStateTerminated, previous bool) []Problem {
	lasted := run.FinishedAt.Sub(run.StartedAt.Time)
	problem := Problem{
		Cause: Crash, Summary: fmt.Sprintf("%v exits with code %d.", c, run.ExitCode),
		Evidence: nonEmpty(fmt.Sprintf("Its last run ended %s ago with exit code %d (%s), and it has been restarted %s.",
			q.since(run.FinishedAt.Time), run.ExitCode, run.Reason, counted(c.status.RestartCount, "time")), run.Message),
		Logs:  q.logs(c.pod, c.Name, previous),
		Fixes: append(q.rollBack(c.pod), fix("Mend what its log names.", on(c.pod, map[bool]string{true: "logs --previous", false: "logs"}[previous], "-c", c.Name))),
	}
	// An event that is told again and again is passed on only now and then, so it may be older than the run.
	var killing *corev1.Event
	blind := !q.sees(func() { killing = q.eventOf(c, "probe, will be restarted", "Killing") })
	if killing != nil && run.StartedAt.Sub(lastSeen(killing)) > recent {
		killing = nil
	}
	switch {
	case run.Reason == "OOMKilled":
		q.outOfMemory(c, &problem)
	case killing != nil:
		q.killedByProbe(c, run, killing, &problem)
	case blind && (c.LivenessProbe != nil || c.StartupProbe != nil):
		problem.Cause, problem.Summary = Unknown, fmt.Sprintf("%v ends with code %d. Only the events, which cannot be read, tell whether a probe had it stopped.", c, run.ExitCode)
	case run.ExitCode == exitKilled:
		problem.Summary = fmt.Sprintf("%v was killed by SIGKILL. Its runtime does not report it as out of memory, and no event tells of a failed probe.", c)
	case run.ExitCode == 0:
		problem.Cause, problem.Summary = ExitsAtOnce, fmt.Sprintf("%v finishes after %v without an error, and its restartPolicy starts it again.", c, lasted)
		problem.Fixes = append(q.rollBack(c.pod), fix("Have its command stay in the foreground, or run it as a Job."))
	case run.Reason == "StartError" || run.Reason == "ContainerCannotRun" || run.ExitCode == 126 || run.ExitCode == 127:
		problem.Summary = fmt.Sprintf("%v cannot run its command.", c)
		problem.Evidence = append(problem.Evidence, nonEmpty(commandOf(c))...)
	}
	return []Problem{problem}
}

func (q *inquiry) outOfMemory(c container, problem *Problem) {
	limit, limited := c.Resources.Limits[corev1.ResourceMemory]
	if problem.Cause = OutOfMemory; !limited {
		problem.Summary = fmt.Sprintf("%v was killed for lack of memory. It has no limit of its own, so its Pod or its node ran out.", c)
		problem.Fixes = []Fix{fix("Request what it needs, so that it is put where there is room.", q.setResources(c.pod, c.Name, "--requests=memory=<MEMORY>")...)}
		return
	}
	doubled := resource.NewQuantity(2*limit.Value(), resource.BinarySI)
	problem.Summary = fmt.Sprintf("%v was killed for using more memory than its limit of %v.", c, &limit)
	problem.Fixes = append([]Fix{q.change(c.pod, fmt.Sprintf("Raise the limit. How much it needs is not recorded, so this doubles it, to %v.", doubled), c.edited(func(c *corev1.Container) {
		c.Resources.Limits = with(c.Resources.Limits, corev1.ResourceMemory, *doubled)
	}))}, q.rollBack(c.pod)...)
}

func with[M ~map[K]V, K comparable, V any](m M, key K, value V) M {
	if m == nil {
		m = M{}
	}
	m[key] = value
	return m
}

// setResources is for amounts that are left blank, which no spec can hold.
func (q *inquiry) setResources(obj object.Object, container string, flags ...string) []Command {
	target := q.workloadOf(obj)
	if _, scales := replicasOf(target); !scales && refTo(target).Kind != "DaemonSet" {
		return nil
	}
	return []Command{on(target, "set resources", append([]string{"-c", container}, flags...)...)}
}

func (q *inquiry) killedByProbe(c container, run *corev1.ContainerStateTerminated, killing *corev1.Event, problem *Problem) {
	cause, kind, probeOf := LivenessProbe, "Liveness", func(c *corev1.Container) *corev1.Probe { return c.LivenessProbe }
	if strings.Contains(killing.Message, "startup probe") {
		cause, kind, probeOf = StartupProbe, "Startup", func(c *corev1.Container) *corev1.Probe { return c.StartupProbe }
	}
	problem.Cause, problem.Summary = cause, fmt.Sprintf("%v is restarted because it fails its %s probe.", c, strings.ToLower(kind))
	problem.Evidence = slices.Concat(problem.Evidence, describeProbe(probeOf(c.Container)), q.probeFailure(c, kind))
	if run.ExitCode == exitKilled {
		grace := ptr.Deref(cmp.Or(ptr.Deref(probeOf(c.Container), corev1.Probe{}).TerminationGracePeriodSeconds, c.pod.Spec.TerminationGracePeriodSeconds), 0)
		problem.Cause = KilledAfterGrace
		problem.Summary += fmt.Sprintf(" Exit code 137 is no lack of memory: it did not obey the stop signal, and was killed at the end of its grace period of %ds.", grace)
	}
	problem.Fixes = slices.Concat(q.aimProbe(c, probeOf), q.rollBack(c.pod))
	if cause == LivenessProbe && c.StartupProbe != nil {
		problem.Fixes = append(problem.Fixes, fix("Mend what the probe checks."))
		return
	}
	const tries = 60
	problem.Fixes = append(problem.Fixes, q.change(c.pod, "If it is only slow to start, give it time with a startup probe.", c.edited(func(c *corev1.Container) {
		if probe := probeOf(c); probe != nil {
			c.StartupProbe = &corev1.Probe{ProbeHandler: probe.ProbeHandler, PeriodSeconds: probe.PeriodSeconds, FailureThreshold: max(tries, 2*probe.FailureThreshold)}
		}
	})))
}

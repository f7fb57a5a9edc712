package rehearse

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/runtime/sim"
)

const (
	// usualMemory is the part of its request that a container uses, in percent.
	usualMemory = 80
	crashAfter  = time.Second
)

// habits says how containers behave.
type habits struct {
	*run
	// faults is by image.
	faults map[string]scenario.Release
	// ailments and steadied come from a copy.
	ailments map[containerKey]ailment
	steadied map[scenario.Ref][]steadyUse
	sleep    *regexp.Regexp
}

type containerKey struct {
	pod  types.UID
	name string
}

func newHabits(r *run) *habits {
	return &habits{
		run: r, faults: map[string]scenario.Release{}, ailments: r.findAilments(), steadied: r.steadyAutoscalers(),
		sleep: regexp.MustCompile(`\bsleep\s+(\d+(?:\.\d+)?)(m?)`),
	}
}

// stated merges the scenario's word on a Pod. Its times that timing has are never nil.
func (h *habits) stated(pod *corev1.Pod, lineage []scenario.Ref) scenario.Pods {
	merged := scenario.Pods{ImagePull: &h.Timing.ImagePull, Startup: &h.Timing.Startup, Shutdown: &h.Timing.Shutdown}
	if ofJob(pod) && !h.inherited(pod) {
		merged.RunFor = &h.Timing.Job
	}
	for i := range h.Pods {
		if p := &h.Pods[i]; hasPod(&p.Of, pod, lineage) {
			merged = scenario.Pods{
				ImagePull: cmp.Or(p.ImagePull, merged.ImagePull), Startup: cmp.Or(p.Startup, merged.Startup), Shutdown: cmp.Or(p.Shutdown, merged.Shutdown),
				PreStop: cmp.Or(p.PreStop, merged.PreStop), RunFor: cmp.Or(p.RunFor, merged.RunFor), CPU: cmp.Or(p.CPU, merged.CPU), Memory: cmp.Or(p.Memory, merged.Memory),
			}
		}
	}
	return merged
}

func (h *habits) lineageIfNeeded(pod *corev1.Pod) []scenario.Ref {
	if len(h.Pods)+len(h.steadied) == 0 {
		return nil
	}
	return h.lineage(pod)
}

func (h *habits) of(pod *corev1.Pod, container *corev1.Container) sim.Habits {
	lineage := h.lineageIfNeeded(pod)
	stated := h.stated(pod, lineage)
	habits := sim.Habits{
		StartAfter: time.Duration(*stated.ImagePull), PreStop: h.preStopTime(container, stated.PreStop),
		Memory: container.Resources.Requests.Memory().Value() / 100 * usualMemory,
	}
	// Without a probe a container is Ready at once, though it does not serve yet.
	if probed(container) {
		habits.ReadyAfter = time.Duration(*stated.Startup)
	}
	if probe := container.LivenessProbe; probe != nil && probe.Exec == nil {
		habits.LiveAfter = time.Duration(*stated.Startup)
	}
	regular := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == container.Name })
	if regular {
		if habits.StopAfter = time.Duration(*stated.Shutdown); stated.RunFor != nil {
			habits.RunFor = max(time.Duration(*stated.RunFor), time.Millisecond)
		}
	}
	for _, ref := range lineage {
		for _, use := range h.steadied[ref] {
			use.impose(&habits, pod, container)
		}
	}
	main := container.Name == mainContainer(pod).Name
	if stated.CPU != nil {
		habits.Millicores = onlyIf(main, stated.CPU.MilliValue())
	}
	if stated.Memory != nil {
		habits.Memory = onlyIf(main, stated.Memory.Value())
	}
	switch fault, ailing := h.faults[container.Image], h.ailments[containerKey{pod.UID, container.Name}]; {
	case fault == scenario.Crashes || ailing == crashing:
		if habits.RunFor, habits.ExitCode = crashAfter, 1; probed(container) {
			habits.ReadyAfter = sim.Never
		}
	case fault == scenario.NeverReady || ailing == unready:
		if habits.ReadyAfter = sim.Never; !regular {
			habits.RunFor = sim.Never
		}
	case ailing == unstartable:
		habits.StartAfter = sim.Never
	}
	return habits
}

func onlyIf(condition bool, amount int64) int64 {
	if condition {
		return amount
	}
	return 0
}

func probed(container *corev1.Container) bool {
	return container.ReadinessProbe != nil || container.StartupProbe != nil
}

// preStopTime reads the commonest hook of all, a command that sleeps.
func (h *habits) preStopTime(container *corev1.Container, stated *scenario.Duration) (total time.Duration) {
	if stated != nil {
		return time.Duration(*stated)
	}
	if hooks := container.Lifecycle; hooks == nil || hooks.PreStop == nil || hooks.PreStop.Exec == nil {
		return 0
	}
	for _, match := range h.sleep.FindAllStringSubmatch(strings.Join(container.Lifecycle.PreStop.Exec.Command, " "), -1) {
		seconds, _ := strconv.ParseFloat(match[1], 64) // it has matched
		if match[2] == "m" {
			seconds *= 60
		}
		total += time.Duration(min(seconds, scenario.Longest.Seconds()) * float64(time.Second))
	}
	return total
}

// mainContainer returns the one that takes a Pod's requests.
func mainContainer(pod *corev1.Pod) *corev1.Container {
	chosen := pod.Annotations["kubectl.kubernetes.io/default-container"]
	return &pod.Spec.Containers[max(slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == chosen }), 0)]
}

// servesFrom reports whether a Pod's main container runs, and from when it answers.
func (h *habits) servesFrom(pod *corev1.Pod) (from time.Time, runs bool) {
	container := mainContainer(pod)
	i := slices.IndexFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Name == container.Name })
	if i < 0 || pod.Status.ContainerStatuses[i].State.Running == nil {
		return from, false
	}
	// A probe keeps requests away until then.
	from = pod.Status.ContainerStatuses[i].State.Running.StartedAt.Time
	if probed(container) || pod.Annotations[sim.AnnotationPrefix+"ready-after"] != "" || h.copied != nil && from.Before(h.copied.Taken) {
		return from, true
	}
	return from.Add(time.Duration(*h.stated(pod, h.lineageIfNeeded(pod)).Startup)), true
}

// longestStart bounds how long any Pod takes from its node to serving.
func (h *habits) longestStart() time.Duration {
	pull, startup := h.Timing.ImagePull, h.Timing.Startup
	for _, p := range h.Pods {
		pull, startup = max(pull, *cmp.Or(p.ImagePull, &pull)), max(startup, *cmp.Or(p.Startup, &startup))
	}
	return time.Duration(pull + startup)
}

package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/wire"
)

// AnnotationPrefix begins the annotations that script a Pod's containers. A suffix of
// ".NAME" narrows one to a single container.
const AnnotationPrefix = "sim.proa/"

// ShuttingDownAnnotation plays the shutdown of a Node's machine.
const ShuttingDownAnnotation = AnnotationPrefix + "shutting-down"

// MemoryAnnotation gives a Node the memory that is used outside its Pods.
const MemoryAnnotation = AnnotationPrefix + "memory"

// Never is longer than any run, and short enough to add to a time.
const Never = time.Duration(math.MaxInt64 / 2)

const postStart, preStop = "post-start", "pre-stop"

// script is how one container behaves.
type script struct {
	// startAfter is how long the Pod waits on its node before anything starts.
	startAfter time.Duration
	runFor     time.Duration
	exitCode   int32
	// readyAfter is when its startup and readiness probes begin to pass, and liveFor when
	// its liveness probe begins to fail.
	readyAfter, liveFor time.Duration
	// liveAfter is when its liveness probe begins to pass.
	liveAfter time.Duration
	// stopAfter is how long it takes to obey the stop signal.
	stopAfter time.Duration
	usage     runtime.Usage
	diskBytes int64
	// failingHook is "post-start" or "pre-stop", if one fails.
	failingHook string
	preStop     time.Duration
}

// Habits are how a container behaves where no annotation says otherwise.
type Habits struct {
	StartAfter, ReadyAfter, LiveAfter, StopAfter time.Duration
	// RunFor is zero for a container that does as it would without habits.
	RunFor   time.Duration
	ExitCode int32
	// PreStop is how long a hook takes that is not a sleep action.
	PreStop            time.Duration
	Millicores, Memory int64
}

// Scripts gives Pods annotations that they do not have. It is safe for concurrent use.
type Scripts struct {
	// Habits, if set before any node runs, is asked about each container.
	Habits func(*corev1.Pod, *corev1.Container) Habits

	mu    sync.RWMutex
	rules []rule
}

type rule struct {
	selector    labels.Selector
	annotations map[string]string
}

// Add scripts the Pods that a selector matches. It takes the place of earlier scripts for them.
func (s *Scripts) Add(selector labels.Selector, annotations map[string]string) error {
	if _, err := read(Habits{}, annotations, &corev1.Pod{}, &corev1.Container{}); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = append(s.rules, rule{selector, annotations})
	return nil
}

func (s *Scripts) of(pod *corev1.Pod, container *corev1.Container) (script, error) {
	var habits Habits
	if s.Habits != nil {
		habits = s.Habits(pod, container)
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, r := range slices.Backward(s.rules) {
		if r.selector.Matches(labels.Set(pod.Labels)) {
			merged := maps.Clone(r.annotations)
			maps.Copy(merged, pod.Annotations)
			return read(habits, merged, pod, container)
		}
	}
	return read(habits, pod.Annotations, pod, container)
}

func read(habits Habits, annotations map[string]string, pod *corev1.Pod, container *corev1.Container) (script, error) {
	s := script{
		startAfter: habits.StartAfter, readyAfter: habits.ReadyAfter, liveAfter: habits.LiveAfter, stopAfter: habits.StopAfter, preStop: habits.PreStop,
		runFor: cmp.Or(habits.RunFor, Never), exitCode: habits.ExitCode, liveFor: Never,
		usage: runtime.Usage{Millicores: habits.Millicores, WorkingSet: habits.Memory},
	}
	named := func(name string) func(corev1.Container) bool {
		return func(c corev1.Container) bool { return c.Name == name }
	}
	runsOnce := ptr.Deref(container.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways && slices.ContainsFunc(pod.Spec.InitContainers, named(container.Name))
	if runsOnce {
		s.runFor = habits.RunFor
	}
	var keys []string
	for key := range annotations {
		if strings.HasPrefix(key, AnnotationPrefix) {
			keys = append(keys, key)
		}
	}
	// In key order, a setting for one container comes after the Pod's and so overrides it.
	slices.Sort(keys)
	for _, key := range keys {
		setting, only, narrowed := strings.Cut(strings.TrimPrefix(key, AnnotationPrefix), ".")
		var err error
		switch {
		case narrowed && !slices.ContainsFunc(pod.Spec.Containers, named(only)) && !slices.ContainsFunc(pod.Spec.InitContainers, named(only)) &&
			!slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == only }):
			err = fmt.Errorf("the Pod has no container %q", only)
		case narrowed && setting == "start-after":
			err = errors.New("it can be set only for the whole Pod")
		case narrowed && only == container.Name, !narrowed && !runsOnce:
			err = s.set(setting, annotations[key])
		}
		if err != nil {
			return s, fmt.Errorf("annotation %s: %w", key, err)
		}
	}
	timed := func(key string) bool { return strings.HasPrefix(key, AnnotationPrefix+"run-for") }
	if s.exitCode != 0 && !runsOnce && habits.RunFor == 0 && !slices.ContainsFunc(keys, timed) {
		return s, fmt.Errorf("annotation %[1]sexit-code: it needs %[1]srun-for, or the container never exits", AnnotationPrefix)
	}
	return s, nil
}

func (s *script) set(setting, value string) error {
	switch setting {
	case "exit-code":
		code, err := strconv.ParseUint(value, 10, 8)
		if s.exitCode = int32(code); err != nil {
			return fmt.Errorf("%q is not a number from 0 to 255", value)
		}
		return nil
	case "cpu-demand":
		return errors.New("it belongs on the workload itself, not on its Pod template")
	case "failing-hook":
		if s.failingHook = value; value != postStart && value != preStop {
			return fmt.Errorf("%q is neither %s nor %s", value, postStart, preStop)
		}
		return nil
	case "cpu", "memory", "disk":
		amount, err := wire.ParseQuantity(value)
		if err != nil || amount.Sign() < 0 || amount.CmpInt64(math.MaxInt64/1000) > 0 {
			return fmt.Errorf(`%q is not a quantity such as "250m" or "64Mi"`, value)
		}
		switch setting {
		case "cpu":
			s.usage.Millicores = amount.MilliValue()
		case "memory":
			s.usage.WorkingSet = amount.Value()
		default:
			s.diskBytes = amount.Value()
		}
		return nil
	}
	field := map[string]*time.Duration{
		"start-after": &s.startAfter, "run-for": &s.runFor, "ready-after": &s.readyAfter, "live-for": &s.liveFor, "stop-after": &s.stopAfter,
	}[setting]
	if field == nil {
		return fmt.Errorf("%q is none of start-after, ready-after, run-for, exit-code, live-for, stop-after, failing-hook, cpu, memory and disk", setting)
	}
	if value == "never" {
		*field = Never
		return nil
	}
	d, err := time.ParseDuration(value)
	if *field = min(d, Never); err != nil || d < 0 {
		return fmt.Errorf(`%q is not a duration such as "30s", or "never"`, value)
	}
	return nil
}

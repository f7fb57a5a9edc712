package sim

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// annotationPrefix begins the annotations that script a Pod's containers. A suffix of
// ".NAME" narrows one to a single container.
const annotationPrefix = "sim.proa/"

// never is longer than any run, and short enough to add to a time.
const never = time.Duration(math.MaxInt64 / 2)

// script is how one container behaves.
type script struct {
	runFor   time.Duration
	exitCode int32
	// readyAfter is when its startup and readiness probes begin to pass, and liveFor when
	// its liveness probe begins to fail.
	readyAfter, liveFor time.Duration
	// stopAfter is how long it takes to obey the stop signal.
	stopAfter time.Duration
}

func scriptOf(pod *corev1.Pod, container *corev1.Container) (script, error) {
	s := script{runFor: never, liveFor: never}
	runsOnce := container.RestartPolicy == nil && slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == container.Name })
	if runsOnce {
		s.runFor = 0
	}
	// In key order, a setting for one container comes after the Pod's and so overrides it.
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		setting, ours := strings.CutPrefix(key, annotationPrefix)
		setting, only, narrowed := strings.Cut(setting, ".")
		if !ours || narrowed && only != container.Name || !narrowed && runsOnce {
			continue
		}
		if err := s.set(setting, pod.Annotations[key]); err != nil {
			return s, fmt.Errorf("annotation %s: %w", key, err)
		}
	}
	return s, nil
}

func (s *script) set(setting, value string) error {
	if setting == "exit-code" {
		code, err := strconv.ParseUint(value, 10, 8)
		if s.exitCode = int32(code); err != nil {
			return fmt.Errorf("%q is not a number from 0 to 255", value)
		}
		return nil
	}
	field := map[string]*time.Duration{"run-for": &s.runFor, "ready-after": &s.readyAfter, "live-for": &s.liveFor, "stop-after": &s.stopAfter}[setting]
	if field == nil {
		return fmt.Errorf("%q is none of run-for, exit-code, ready-after, live-for and stop-after", setting)
	}
	if value == "never" || value == "forever" {
		*field = never
		return nil
	}
	d, err := time.ParseDuration(value)
	if *field = min(d, never); err != nil || d < 0 {
		return fmt.Errorf(`%q is not a duration such as "30s", or "never"`, value)
	}
	return nil
}

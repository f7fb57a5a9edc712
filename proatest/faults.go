package proatest

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime/sim"
	"github.com/proa-project/proa/internal/simulator"
)

// Never is a duration that does not end.
const Never = sim.Never

// Script is how the containers of a Pod behave. With the zero value they start at once, turn
// ready at once, and run until they are stopped. Init containers succeed at once.
type Script struct {
	// StartAfter is how long the Pod waits on its node before any container starts.
	StartAfter time.Duration
	// ReadyAfter is how long a container runs before it is ready, with or without a probe.
	ReadyAfter time.Duration
	// RunFor, if set, is how long a container runs before it exits with ExitCode.
	RunFor   time.Duration
	ExitCode int
	// LiveFor, if set, is how long a container runs before its liveness probe fails.
	LiveFor time.Duration
	// StopAfter is how long a container takes to obey its stop signal.
	StopAfter time.Duration
	// CPU and Memory are what each container uses, such as "250m" and "64Mi". One that needs
	// more memory than its limit is killed.
	CPU, Memory string
}

// Script sets how Pods that match a label selector behave, from their next container's start.
// The empty selector matches all. The latest script that matches counts, and a Pod's own
// sim.proa/ annotations override it.
func (c *Cluster) Script(selector string, script Script) {
	c.t.Helper()
	parsed, err := labels.Parse(selector)
	c.check("scripting "+selector, err)
	if script.ExitCode != 0 && script.RunFor == 0 {
		c.t.Fatalf("proatest: scripting %s: ExitCode needs RunFor, or the container never exits", selector)
	}
	annotations := map[string]string{sim.AnnotationPrefix + "exit-code": strconv.Itoa(script.ExitCode)}
	for setting, d := range map[string]time.Duration{
		"start-after": script.StartAfter, "ready-after": script.ReadyAfter, "run-for": script.RunFor, "live-for": script.LiveFor, "stop-after": script.StopAfter,
	} {
		if d != 0 {
			annotations[sim.AnnotationPrefix+setting] = d.String()
		}
	}
	for setting, amount := range map[string]string{"cpu": script.CPU, "memory": script.Memory} {
		if amount != "" {
			annotations[sim.AnnotationPrefix+setting] = amount
		}
	}
	c.check("scripting "+selector, c.parts.Simulator.Scripts.Add(parsed, annotations))
}

// FailNode cuts a node's power. As in a real cluster, nothing shows until its heartbeat has
// been missed for 50 seconds, and most Pods leave five minutes after that.
func (c *Cluster) FailNode(name string) {
	c.t.Helper()
	c.annotate(kinds.Node, object.Key{Name: name}, simulator.FailedAnnotation, "true")
}

// RecoverNode boots a failed node. The containers of Pods that it still has start again.
func (c *Cluster) RecoverNode(name string) {
	c.t.Helper()
	c.annotate(kinds.Node, object.Key{Name: name}, simulator.FailedAnnotation, nil)
}

// SetReady makes the readiness probes of a Pod, "NAMESPACE/NAME" or "NAME", pass or fail from
// now on. The Pod follows once the probes' thresholds are met, or at once if it has none.
func (c *Cluster) SetReady(pod string, ready bool) {
	c.t.Helper()
	c.annotate(kinds.Pod, keyOf(pod), sim.AnnotationPrefix+"ready-after", map[bool]string{true: "0s", false: "never"}[ready])
}

// Exit ends a running container of a Pod, "NAMESPACE/NAME" or "NAME", with an exit code. An
// empty container name means each of the Pod's that runs.
func (c *Cluster) Exit(pod, container string, code int) {
	c.t.Helper()
	c.change("ending a container of Pod "+pod, func() error {
		found, _ := c.parts.API.Reader().Get(kinds.Pod.Resource(), keyOf(pod)).(*corev1.Pod)
		if found == nil {
			return fmt.Errorf("there is no Pod %s", keyOf(pod))
		}
		if code < 0 || code > 255 {
			return fmt.Errorf("%d is not an exit code from 0 to 255", code)
		}
		if runtime := c.parts.Simulator.Runtime(found.Spec.NodeName); runtime == nil || !runtime.Exit(found.UID, container, int32(code)) {
			return fmt.Errorf("no container %q runs in it", container)
		}
		return nil
	})
}

func (c *Cluster) annotate(kind *kinds.Kind, key object.Key, annotation string, value any) {
	c.t.Helper()
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{annotation: value}}})
	c.check("annotating", err)
	c.change("setting "+annotation, func() error { return c.patch(kind, key, types.MergePatchType, patch) })
}

func keyOf(name string) object.Key {
	if namespace, name, found := strings.Cut(name, "/"); found {
		return object.Key{Namespace: namespace, Name: name}
	}
	return object.Key{Namespace: corev1.NamespaceDefault, Name: name}
}

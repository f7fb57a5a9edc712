package sim

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// lostCode is that of a container that was running when its machine stopped.
const lostCode = 255

// impliedProbe follows the script at once.
var impliedProbe = &corev1.Probe{PeriodSeconds: 1, SuccessThreshold: 1, FailureThreshold: 1}

// StartDelay implements node.Script. A mistake in the script shows when a container starts.
func (r *Runtime) StartDelay(pod *corev1.Pod) time.Duration {
	script, _ := r.scripts.of(pod, &pod.Spec.Containers[0])
	return script.startAfter
}

// ImpliedProbe implements node.Script.
func (r *Runtime) ImpliedProbe(pod *corev1.Pod, container *corev1.Container) *corev1.Probe {
	if script, err := r.scripts.of(pod, container); err != nil || script.readyAfter > 0 {
		return impliedProbe
	}
	return nil
}

// Probe implements runtime.Prober. It reads the script afresh, so that a change to the Pod's
// annotations can turn a running container ready or unready.
func (r *Runtime) Probe(_ context.Context, target runtime.ProbeTarget) runtime.ProbeResult {
	script, err := r.scripts.of(target.Pod, target.Container)
	if err != nil {
		return runtime.ProbeResult{Message: err.Error(), Holds: Never}
	}
	var age time.Duration
	_ = r.with(target.ContainerID, func(probed *run) { // never fails
		if age = r.clock.Now().Sub(probed.StartedAt); probed.cameReady && script.readyAfter < Never {
			script.readyAfter, script.liveAfter = 0, 0
		}
	})

	turnsAt, passesBefore := script.readyAfter, false
	if target.Probe == target.Container.LivenessProbe {
		if turnsAt, passesBefore = script.liveFor, true; age < script.liveAfter {
			turnsAt, passesBefore = script.liveAfter, false
		}
	}
	result := runtime.ProbeResult{Passed: passesBefore == (age < turnsAt), Message: "as scripted", Holds: Never}
	if age < turnsAt {
		result.Holds = turnsAt - age
	}
	return result
}

// Exit ends a Pod's container, or each if name is empty, and reports whether any was running.
func (r *Runtime) Exit(pod types.UID, name string, code int32) (ended bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.runsOf(pod) {
		if each.Exit == nil && (name == "" || name == each.Name) {
			r.end(each, code)
			ended = true
		}
	}
	return ended
}

// PowerOff ends everything at once, and tells nobody. Records stay, as on a disk.
func (r *Runtime) PowerOff() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exited = func(runtime.Container) {}
	for _, each := range r.runs {
		if each.Exit == nil {
			r.end(each, lostCode)
			each.Exit.Reason = "Unknown"
		}
	}
	for pod := range r.sandboxes {
		r.stopSandbox(pod)
	}
}

// PreStopTime implements node.Script.
func (r *Runtime) PreStopTime(pod *corev1.Pod, container *corev1.Container) time.Duration {
	script, _ := r.scripts.of(pod, container)
	return script.preStop
}

// Hook implements runtime.Prober. It takes no time.
func (r *Runtime) Hook(_ context.Context, target runtime.ProbeTarget, hook *corev1.LifecycleHandler) error {
	name := preStop
	if hook == target.Container.Lifecycle.PostStart {
		name = postStart
	}
	script, err := r.scripts.of(target.Pod, target.Container)
	if script.failingHook == name {
		return errors.New("as scripted")
	}
	return err
}

// ShuttingDown implements node.Script.
func (*Runtime) ShuttingDown(node *corev1.Node) bool {
	return node.Annotations[ShuttingDownAnnotation] == "true"
}

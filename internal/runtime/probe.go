package runtime

import (
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Prober asks a container how it is, and runs its hooks.
type Prober interface {
	Probe(ctx context.Context, target ProbeTarget) ProbeResult
	// Hook runs a lifecycle hook, other than one that sleeps.
	Hook(ctx context.Context, target ProbeTarget, hook *corev1.LifecycleHandler) error
}

// ProbeTarget is one probe of one running container.
type ProbeTarget struct {
	Pod         *corev1.Pod
	Container   *corev1.Container
	ContainerID string
	Address     netip.Addr
	// Probe is one of Container's, or nil for a hook.
	Probe *corev1.Probe
}

// ProbeResult is a container's answer.
type ProbeResult struct {
	Passed bool
	// Unknown is set if the probe could not be made, which counts neither way.
	Unknown bool
	// Message says why it did not pass.
	Message string
	// Holds, if set, promises the same answer for that long, unless the Pod changes. It
	// lets simulated time pass without probes.
	Holds time.Duration
}

// Package sim is a runtime without processes. Its containers follow the script in their
// Pod's annotations, on whichever clock it is given.
package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/runtime"
)

var errNoProcess = errors.New("the Pod is on a simulated node, where no process runs")

// Runtime implements runtime.Runtime and runtime.Prober.
type Runtime struct {
	clock    loop.Clock
	podRange netip.Prefix
	scripts  *Scripts

	mu        sync.Mutex
	sandboxes map[types.UID]*runtime.Sandbox
	runs      map[string]*run
	inUse     map[netip.Addr]bool
	last      netip.Addr
	exited    func(runtime.Container)
	shares    map[types.UID]Share
	// endedCPU is what the runs that are over have used.
	endedCPU time.Duration
	// burden is the memory that is used outside the Pods.
	burden int64
}

type run struct {
	runtime.Container
	script                script
	timers                []func()
	cpuLimit, memoryLimit int64
	outOfMemory           bool
	// cameReady is set for an inherited run that was ready, however young it is.
	cameReady bool
	// earlierCPU is what it had used by usageSince, when its rate last changed.
	earlierCPU time.Duration
	usageSince time.Time
}

// New returns a runtime that gives its Pods addresses from podRange.
func New(clock loop.Clock, podRange netip.Prefix, scripts *Scripts) *Runtime {
	return &Runtime{
		clock: clock, podRange: podRange, scripts: scripts, last: podRange.Addr().Next(),
		sandboxes: map[types.UID]*runtime.Sandbox{}, runs: map[string]*run{}, inUse: map[netip.Addr]bool{},
	}
}

// Version implements runtime.Runtime.
func (*Runtime) Version() string { return "sim://1" }

// Adopt implements runtime.Runtime.
func (r *Runtime) Adopt(_ context.Context, exited func(runtime.Container)) ([]runtime.Sandbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exited = exited
	var sandboxes []runtime.Sandbox
	for _, uid := range slices.Sorted(maps.Keys(r.sandboxes)) {
		sandbox := *r.sandboxes[uid]
		for _, each := range r.runsOf(uid) {
			sandbox.Containers = append(sandbox.Containers, each.Container)
		}
		sandboxes = append(sandboxes, sandbox)
	}
	return sandboxes, nil
}

func (r *Runtime) runsOf(pod types.UID) []*run {
	var runs []*run
	for _, each := range r.runs {
		if each.Pod == pod {
			runs = append(runs, each)
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt)) })
	return runs
}

// StartSandbox implements runtime.Runtime.
func (r *Runtime) StartSandbox(_ context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopSandbox(spec.Pod.UID)
	sandbox := &runtime.Sandbox{Pod: spec.Pod.UID, Namespace: spec.Pod.Namespace, Name: spec.Pod.Name, Running: true}
	if !spec.Pod.Spec.HostNetwork {
		address, err := r.nextAddress()
		if err != nil {
			return runtime.Sandbox{}, err
		}
		sandbox.Addresses = []netip.Addr{address}
	}
	if r.sandboxes[sandbox.Pod] != nil {
		for _, each := range r.runsOf(sandbox.Pod) {
			each.Outdated = true
		}
	}
	r.sandboxes[sandbox.Pod] = sandbox
	return *sandbox, nil
}

// nextAddress goes round the range, so that an address rests before it is used again. It
// skips the first two and the last, as a real node does.
func (r *Runtime) nextAddress() (netip.Addr, error) {
	for range 1 << (32 - r.podRange.Bits()) {
		if r.last = r.last.Next(); !r.podRange.Contains(r.last.Next()) {
			r.last = r.podRange.Addr().Next().Next()
		}
		if !r.inUse[r.last] {
			r.inUse[r.last] = true
			return r.last, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("no address is left in %v", r.podRange)
}

// StopSandbox implements runtime.Runtime.
func (r *Runtime) StopSandbox(_ context.Context, pod types.UID) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopSandbox(pod)
	return nil
}

func (r *Runtime) stopSandbox(pod types.UID) {
	sandbox := r.sandboxes[pod]
	if sandbox == nil {
		return
	}
	for _, each := range r.runsOf(pod) {
		r.end(each, killedCode)
	}
	for _, address := range sandbox.Addresses {
		delete(r.inUse, address)
	}
	sandbox.Running, sandbox.Addresses = false, nil
}

// RemoveSandbox implements runtime.Runtime.
func (r *Runtime) RemoveSandbox(_ context.Context, pod types.UID) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopSandbox(pod)
	maps.DeleteFunc(r.runs, func(_ string, each *run) bool { return each.Pod == pod })
	delete(r.sandboxes, pod)
	delete(r.shares, pod)
	return nil
}

// StartContainer implements runtime.Runtime.
func (r *Runtime) StartContainer(_ context.Context, spec runtime.ContainerSpec) (runtime.Container, error) {
	script, err := r.scripts.of(spec.Pod, spec.Container)
	if err != nil {
		return runtime.Container{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	started := &run{script: script, Container: runtime.Container{
		ID:  fmt.Sprintf("sim://%s-%s-%d", spec.Pod.UID, spec.Container.Name, spec.Attempt),
		Pod: spec.Pod.UID, Name: spec.Container.Name, Attempt: spec.Attempt, Note: spec.Note,
		Image: spec.Image.Name, ImageID: spec.Image.ID, StartedAt: r.clock.Now(),
	}}
	r.begin(started, spec.Container)
	return started.Container, nil
}

func (r *Runtime) begin(started *run, spec *corev1.Container) {
	r.runs[started.ID] = started
	started.memoryLimit, started.usageSince = spec.Resources.Limits.Memory().Value(), r.clock.Now()
	started.cpuLimit = spec.Resources.Limits.Cpu().MilliValue()
	r.enforceLimit(started)
	r.endAfter(started, started.script.runFor, started.script.exitCode)
}

const killedCode = 128 + 9

func (r *Runtime) endAfter(ending *run, d time.Duration, code int32) {
	if d == Never || ending.Exit != nil {
		return
	}
	ending.timers = append(ending.timers, r.clock.AfterFunc(d, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.end(ending, code)
	}))
}

func (r *Runtime) end(ending *run, code int32) {
	if ending.Exit != nil {
		return
	}
	for _, stop := range ending.timers {
		stop()
	}
	if r.endedCPU += r.usageOf(ending).CPU; ending.outOfMemory {
		code = killedCode
	}
	if ending.Exit = (&runtime.Exit{Code: code, Reason: "Error", At: r.clock.Now()}); code == 0 {
		ending.Exit.Reason = "Completed"
	} else if ending.outOfMemory {
		ending.Exit.Reason = "OOMKilled"
	}
	r.exited(ending.Container)
}

// with calls fn on a run, if there is one.
func (r *Runtime) with(id string, fn func(*run)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if found := r.runs[id]; found != nil {
		fn(found)
	}
	return nil
}

// StopContainer implements runtime.Runtime.
func (r *Runtime) StopContainer(_ context.Context, id string) error {
	return r.with(id, func(stopped *run) { r.endAfter(stopped, stopped.script.stopAfter, 0) })
}

// KillContainer implements runtime.Runtime.
func (r *Runtime) KillContainer(_ context.Context, id string) error {
	return r.with(id, func(killed *run) { r.end(killed, killedCode) })
}

// RemoveContainer implements runtime.Runtime.
func (r *Runtime) RemoveContainer(_ context.Context, id string) error {
	return r.with(id, func(*run) { delete(r.runs, id) })
}

// FindImage implements runtime.Images. A simulated node has every image, except those of a
// registry under the reserved domain .invalid, which cannot be pulled either.
func (*Runtime) FindImage(_ context.Context, name string) (runtime.Image, bool, error) {
	registry, _, _ := strings.Cut(name, "/")
	// Who an image runs as is unknown here, so it must not trip runAsNonRoot.
	return runtime.Image{Name: name, ID: "sim://" + name, User: "65534"}, !strings.HasSuffix(registry, ".invalid"), nil
}

// PullImage implements runtime.Images.
func (r *Runtime) PullImage(ctx context.Context, name string, _ *runtime.Credential) (runtime.Image, error) {
	image, found, err := r.FindImage(ctx, name)
	if !found {
		err = fmt.Errorf("failed to resolve reference %q: no such host", name)
	}
	return image, err
}

// Logs implements runtime.Runtime. A simulated container prints nothing.
func (*Runtime) Logs(context.Context, string, runtime.LogOptions, io.Writer) error { return nil }

// Exec implements runtime.Runtime.
func (*Runtime) Exec(context.Context, string, []string, runtime.Streams) (int, error) {
	return 0, errNoProcess
}

// Dial implements runtime.Runtime.
func (*Runtime) Dial(context.Context, types.UID, int32) (net.Conn, error) { return nil, errNoProcess }

// Attach implements runtime.Runtime.
func (*Runtime) Attach(context.Context, string, runtime.Streams) error { return errNoProcess }

// ListImages implements runtime.Images.
func (*Runtime) ListImages(context.Context) ([]runtime.StoredImage, error) { return nil, nil }

// RemoveImage implements runtime.Images.
func (*Runtime) RemoveImage(context.Context, string) error { return nil }

// Pin implements runtime.Runtime.
func (*Runtime) Pin(context.Context, string, string) error { return nil }

var features = runtime.Features{AppArmor: true, StrictGroups: true, Handlers: []corev1.NodeRuntimeHandler{
	{Features: &corev1.NodeRuntimeHandlerFeatures{RecursiveReadOnlyMounts: new(true), UserNamespaces: new(true)}},
}}

// Features implements runtime.Runtime. A simulated node takes any handler, and can do everything.
func (*Runtime) Features() runtime.Features { return features }

package hostnode

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/node/keylock"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
)

const freezePatience = 30 * time.Second

// pauser is a runtime and a prober whose Pods can be paused while their volumes are copied.
type pauser struct {
	runtime.Runtime
	runtime.Prober
	cgroupOf func(types.UID) cgroup.Group
	// dir names each group that may be frozen, for the start that follows a crash.
	dir string

	// turns is by Pod.
	turns  keylock.Locks
	pauses atomic.Int64
}

// pause keeps some Pods from running, or starting, while it calls a function.
func (p *pauser) pause(ctx context.Context, pods []types.UID, during func() error) (err error) {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = string(pod)
	}
	unlock, err := p.turns.Lock(ctx, names...)
	if err != nil {
		return err
	}
	defer unlock()
	ctx, cancel := context.WithTimeout(ctx, freezePatience)
	defer cancel()
	for _, pod := range pods {
		group, record := p.cgroupOf(pod), filepath.Join(p.dir, string(pod))
		if group == nil {
			continue
		}
		p.pauses.Add(1)
		defer func() { err = errors.Join(err, thaw(record)) }()
		if err := plugins.Save(record, group); err != nil {
			return err
		}
		if err := group.Freeze(ctx); err != nil {
			return err
		}
	}
	return during()
}

func thaw(record string) error {
	var group cgroup.Group
	if plugins.Load(record, &group) == nil && len(group) > 0 { // one that was cut short froze nothing
		if err := group.Thaw(); err != nil {
			return err
		}
	}
	return os.RemoveAll(record)
}

// thawAll undoes the pauses that a crash has left.
func thawAll(dir string) (err error) {
	entries, _ := os.ReadDir(dir) // there may be none
	for _, entry := range entries {
		err = errors.Join(err, thaw(filepath.Join(dir, entry.Name())))
	}
	return err
}

func (p *pauser) StartSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	unlock, err := p.turns.Lock(ctx, string(spec.Pod.UID))
	if err != nil {
		return runtime.Sandbox{}, err
	}
	defer unlock()
	return p.Runtime.StartSandbox(ctx, spec)
}

func (p *pauser) StartContainer(ctx context.Context, spec runtime.ContainerSpec) (runtime.Container, error) {
	unlock, err := p.turns.Lock(ctx, string(spec.Pod.UID))
	if err != nil {
		return runtime.Container{}, err
	}
	defer unlock()
	return p.Runtime.StartContainer(ctx, spec)
}

// Probe holds no pause against a container.
func (p *pauser) Probe(ctx context.Context, target runtime.ProbeTarget) runtime.ProbeResult {
	before := p.pauses.Load()
	if before > 0 {
		if unlock, err := p.turns.Lock(ctx, string(target.Pod.UID)); err == nil {
			unlock()
		}
	}
	result := p.Prober.Probe(ctx, target)
	result.Unknown = result.Unknown || !result.Passed && p.pauses.Load() != before
	return result
}

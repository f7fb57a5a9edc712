package oci

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// Adopt returns every sandbox, and from then on passes containers to exited as they end.
func (r *Runtime) Adopt(ctx context.Context, exited func(runtime.Container)) ([]runtime.Sandbox, error) {
	// Finish stopping what a crash or a reboot left half there. The network is not asked
	// before this, because it may need the runtime to exist first.
	for _, s := range r.allSandboxes() {
		if s.abandoned.Load() {
			if err := r.finishStopping(ctx, s); err != nil {
				r.config.Log.Error("Could not clear up after a Pod", "pod", s.uid, "err", err)
			}
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.exited = exited
	var sandboxes []runtime.Sandbox
	for _, uid := range slices.Sorted(maps.Keys(r.sandboxes)) {
		sandboxes = append(sandboxes, r.sandboxes[uid].status())
	}
	return sandboxes, nil
}

func (r *Runtime) finishStopping(ctx context.Context, s *sandbox) error {
	if s.Name == "" { // Its record is lost.
		return r.RemoveSandbox(ctx, s.uid)
	}
	return r.stopSandbox(ctx, s)
}

func (r *Runtime) allSandboxes() []*sandbox {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.sandboxes))
}

// load reads the records, given the containers that the supervisor has.
func (r *Runtime) load(running map[string]<-chan *supervisor.Exit) error {
	pods, err := os.ReadDir(r.podsDir())
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if !pod.IsDir() {
			continue
		}
		s := &sandbox{uid: types.UID(pod.Name()), dir: filepath.Join(r.podsDir(), pod.Name())}
		s.damaged = !readRecord(s.path(sandboxFile), &s.sandboxRecord)
		if s.damaged || !readRecord(s.path(runningFile), &s.running) {
			s.abandoned.Store(true)
		}
		r.sandboxes[s.uid] = s
		entries, err := os.ReadDir(s.path(containersDir))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			if err := r.loadContainer(newContainer(s, entry.Name()), running[entry.Name()]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Runtime) loadContainer(c *container, exited <-chan *supervisor.Exit) error {
	recorded := readRecord(c.path(containerFile), &c.containerRecord)
	c.sandbox.damaged = c.sandbox.damaged || !recorded
	// One that never ran must not count as an attempt that failed.
	if neverRan := exited == nil && !supervisor.Began(c.dir) && !exists(c.path(resultFile)); neverRan || !recorded || c.Pause && exited == nil {
		return r.discard(c)
	}
	if readRecord(c.path(resultFile), &c.exit) {
		close(c.ended)
	} else if exited == nil {
		r.conclude(c, nil)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.register(c)
	if c.hasEnded() {
		r.watching.Go(func() { r.clearUp(c) })
	} else {
		r.watching.Go(func() { r.watch(c, exited) })
	}
	return nil
}

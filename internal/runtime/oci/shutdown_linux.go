package oci

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// forceTimeout bounds the wait for killed containers to end.
const forceTimeout = 30 * time.Second

// Shutdown stops every Pod in config.Dir and the supervisor, and leaves no process, mount or
// cgroup. Containers get their grace period, or until ctx ends; the rest happens regardless.
// Records stay, and logs move into config.Dir until the next New.
// No Runtime may be open on the directory: Close it first.
func Shutdown(ctx context.Context, config Config) error {
	if !exists(config.Dir) {
		return nil
	}
	r, err := open(config)
	if err != nil {
		return err
	}
	return errors.Join(r.shutDown(ctx), r.Close())
}

func (r *Runtime) shutDown(ctx context.Context) error {
	running, err := r.link.connect()
	if errors.As(err, new(supervisor.VersionError)) {
		// We cannot ask it to stop its containers, so they are killed as lost ones are.
		err = supervisor.Quit(r.config.Dir)
	}
	if err != nil && !errors.Is(err, supervisor.ErrAbsent) {
		return err
	}
	if err := r.load(running); err != nil {
		return err
	}
	r.stopGracefully(ctx)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), forceTimeout)
	defer cancel()
	sandboxes := r.allSandboxes()
	errs := make([]error, len(sandboxes))
	var stopping sync.WaitGroup
	for i, s := range sandboxes {
		stopping.Go(func() { errs[i] = r.finishStopping(ctx, s) })
	}
	stopping.Wait()
	r.link.close()
	return errors.Join(errors.Join(errs...), r.stowLogs(),
		supervisor.Quit(r.config.Dir), r.cgroups.remove(), r.appArmor.unload(), unmount(r.engineDir()), os.RemoveAll(r.engineDir()))
}

// stopGracefully returns when each container has ended, or been killed for taking too long.
func (r *Runtime) stopGracefully(ctx context.Context) {
	r.mu.Lock()
	containers := slices.Collect(maps.Values(r.containers))
	r.mu.Unlock()
	var stopping sync.WaitGroup
	for _, c := range containers {
		stopping.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, c.Grace)
			defer cancel()
			if r.signal(c, c.StopSignal) != nil || r.await(ctx, c) != nil {
				_ = r.KillContainer(ctx, c.id) // Stopping its sandbox reports any failure.
			}
		})
	}
	stopping.Wait()
}

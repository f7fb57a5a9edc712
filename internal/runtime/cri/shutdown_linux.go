package cri

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
)

// Shutdown removes every Pod in config.Dir from the runtime that is recorded there, and leaves
// no cgroup or log on the host. Containers get their grace period, or until ctx ends; the rest
// happens regardless. Records stay, and logs move into config.Dir until the next New.
// No Runtime may be open on the directory: Close it first.
func Shutdown(ctx context.Context, config Config) error {
	var node nodeRecord
	file := filepath.Join(config.Dir, nodeFile)
	if !readRecord(file, &node) || !node.InUse {
		return nil
	}
	config.Endpoint, config.Addressed = node.Endpoint, func([]netip.Addr) error { return nil }
	r, err := open(config)
	if err != nil {
		return fmt.Errorf("cannot stop the Pods (if their runtime is gone for good, delete %s): %w", config.Dir, err)
	}
	if err := errors.Join(r.shutDown(ctx), r.Close()); err != nil {
		return err
	}
	for _, dir := range node.MadeDirs {
		_ = os.Remove(dir) // It stays if someone else has put logs there.
	}
	return writeRecord(file, nodeRecord{Endpoint: node.Endpoint})
}

func (r *Runtime) shutDown(ctx context.Context) error {
	if err := r.load(r.life); err != nil {
		return err
	}
	sandboxes := r.allSandboxes()
	errs := make([]error, len(sandboxes))
	var stopping sync.WaitGroup
	for i, s := range sandboxes {
		stopping.Go(func() {
			r.stopGracefully(ctx, s)
			if errs[i] = r.clear(r.life, s); errs[i] == nil {
				errs[i] = s.stowLogs()
			}
		})
	}
	stopping.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return r.cgroups.remove()
}

// stopGracefully returns when a Pod's containers have ended, or have had their time.
func (r *Runtime) stopGracefully(ctx context.Context, s *sandbox) {
	ctx, cancel := context.WithTimeout(ctx, s.Grace)
	defer cancel()
	running := r.runningIn(s)
	for _, c := range running {
		_ = r.StopContainer(ctx, c.ID) // Stopping the sandbox kills what is left.
	}
	for _, c := range running {
		_ = r.await(ctx, c)
	}
}

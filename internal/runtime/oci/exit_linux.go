package oci

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// watch waits for a running container to end, and reports that.
func (r *Runtime) watch(c *container, exited <-chan *supervisor.Exit) {
	exit := <-exited
	if exit == nil && r.isClosed() {
		return
	}
	if report := r.conclude(c, exit); report != nil {
		report()
	}
	r.clearUp(c)
}

// conclude records how a container ended, given what the supervisor said, if anything. It
// returns a function that tells the listener of that moment, if there is one: a later
// listener learns it from Adopt.
func (r *Runtime) conclude(c *container, exit *supervisor.Exit) (report func()) {
	if exit == nil {
		exit = supervisor.RecordedExit(c.dir)
	}
	result := r.interpret(c, exit)
	if result.Message == "" && !c.Pause {
		result.Message = logs.TerminationMessage(c.path(messageFile), c.logPath(), c.MessagePolicy, result.Code)
	}
	if exit == nil {
		r.clearUp(c) // It may still be running, unwatched.
	}
	if err := writeRecord(c.path(resultFile), result); err != nil {
		r.config.Log.Error("Could not record how a container ended", "container", c.id, "err", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c.exit = &result
	close(c.ended)
	exited, status := r.exited, c.status()
	if exited == nil || c.Pause {
		return nil
	}
	return func() { exited(status) }
}

func (r *Runtime) interpret(c *container, exit *supervisor.Exit) runtime.Exit {
	if exit == nil {
		return runtime.Exit{Code: 255, Reason: "Unknown", At: time.Now().UTC()}
	}
	result := runtime.Exit{Code: exit.Code, Reason: "Error", At: exit.At.UTC()}
	switch {
	case exit.StartError != "":
		result.Reason, result.Message = "StartError", startError(c.dir, exit)
		if r.cgroups.container(c).OOMKilled() {
			result.Message = "container init was OOM-killed (memory limit too low?): " + result.Message
		}
	case exit.Code == 0:
		result.Reason = "Completed"
	case r.cgroups.container(c).OOMKilled():
		result.Reason = "OOMKilled"
	}
	return result
}

func (r *Runtime) await(ctx context.Context, c *container) error {
	if c.hasEnded() {
		return nil
	}
	select {
	case <-c.ended:
		return nil
	case <-r.closed:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// clearUp dismantles a container. If that fails, removing it or its sandbox tries again.
func (r *Runtime) clearUp(c *container) {
	if err := r.dismantle(c); err != nil {
		r.config.Log.Error("Could not clear up after a container", "container", c.id, "err", err)
	}
}

// dismantle kills what a container left, and frees all but its record and log.
func (r *Runtime) dismantle(c *container) error {
	c.dismantling.Lock()
	defer c.dismantling.Unlock()
	if !exists(c.path(bundleDir)) {
		return nil
	}
	if c.Engine.NeedsDelete {
		c.Engine.delete(r.engineDir(), c.id)
	}
	if err := r.cgroups.container(c).Remove(); err != nil {
		return err
	}
	if err := errors.Join(c.removeStage(), unmount(c.path(rootDir))); err != nil {
		return err
	}
	// With the cgroups gone, this is all that the engine's own `delete` would do.
	if err := errors.Join(os.RemoveAll(filepath.Join(r.engineDir(), c.id)), os.RemoveAll(r.specDir(c))); err != nil {
		return err
	}
	if err := r.releaseImages(c); err != nil {
		return err
	}
	return os.RemoveAll(c.path(bundleDir))
}

func (r *Runtime) discard(c *container) error {
	if err := r.dismantle(c); err != nil {
		return err
	}
	if err := c.removeLog(); err != nil {
		return err
	}
	return os.RemoveAll(c.dir)
}

package cri

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
	"github.com/proa-project/proa/internal/runtime/logs/rotation"
)

// stowedLogsDir, in a sandbox's directory, has its logs between Shutdown and New.
const stowedLogsDir = "logs"

func (s *sandbox) logs() logs.Pod {
	return logs.Pod{Root: s.LogDir, Namespace: s.Namespace, Name: s.Name, UID: s.uid}
}

func (c *container) logPath() string { return c.sandbox.logs().Path(c.Name, c.Attempt) }

// Logs implements runtime.Runtime.
func (r *Runtime) Logs(ctx context.Context, id string, options runtime.LogOptions, out io.Writer) error {
	c := r.container(id)
	if c == nil {
		return fmt.Errorf("container %s not found", id)
	}
	ctx, cancel := r.whileOpen(ctx)
	defer cancel()
	return logs.Copy(ctx, c.logPath(), options, c.ended, out)
}

// whileOpen returns a context that also ends at Close.
func (r *Runtime) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(r.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// rotateIfFull sets a full log aside and has the runtime begin another.
func (r *Runtime) rotateIfFull(c *container) {
	r.rotator.turning.Lock()
	defer r.rotator.turning.Unlock()
	path := c.logPath()
	r.rotator.arm(c) // Before the look, so that no write goes unseen.
	info, err := os.Stat(path)
	if c.hasEnded() || err == nil && info.Size() < r.config.LogMaxBytes {
		return
	}
	var renamed string
	if err == nil { // Otherwise an earlier Proa ended between the two steps.
		if renamed, err = rotation.Rotate(path, r.config.LogMaxFiles, time.Now()); err != nil {
			r.config.Log.Warn("cannot rotate a log", "path", path, "error", err)
			return
		}
	}
	if _, err := r.pods.ReopenContainerLog(r.life, &api.ReopenContainerLogRequest{ContainerId: c.id()}); err != nil && renamed != "" && !exists(path) {
		_ = os.Rename(renamed, path) // The runtime still writes there. The next write brings another try.
	}
	r.rotator.arm(c)
}

// removeLogs deletes all of a Pod's.
func (s *sandbox) removeLogs() (err error) {
	for _, c := range s.Containers {
		err = errors.Join(err, s.logs().Unlink(c.Name, c.id()))
	}
	return errors.Join(err, os.RemoveAll(s.logs().Dir()))
}

// stowLogs takes a Pod's logs into its own directory, to leave the host as it was found.
func (s *sandbox) stowLogs() error {
	if err := logs.Move(s.logs().Dir(), s.path(stowedLogsDir)); err != nil {
		return fmt.Errorf("put away the logs of Pod %s: %w", s.Name, err)
	}
	return s.removeLogs()
}

// restoreLogs undoes stowLogs.
func (s *sandbox) restoreLogs() (err error) {
	if !exists(s.path(stowedLogsDir)) {
		return nil
	}
	for _, c := range s.Containers {
		err = errors.Join(err, s.logs().Prepare(c.Name), s.logs().Link(c.Name, c.Attempt, c.id()))
	}
	return errors.Join(err, logs.Move(s.path(stowedLogsDir), s.logs().Dir()))
}

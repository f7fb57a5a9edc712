package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
)

const (
	// madeDirsFile lists the directories of the host that were made to hold logs, outermost first.
	madeDirsFile = "made.json"
	// stowedLogsDir, in a sandbox's directory, has its logs between Shutdown and New.
	stowedLogsDir = "logs"
)

func (s *sandbox) logs() logs.Pod {
	return logs.Pod{Root: s.LogDir, Namespace: s.Namespace, Name: s.Name, UID: s.uid}
}

func (c *container) logPath() string { return c.sandbox.logs().Path(c.Name, c.Attempt) }

// Logs writes a container's output.
func (r *Runtime) Logs(ctx context.Context, id string, options runtime.LogOptions, out io.Writer) error {
	c := r.container(id)
	if c == nil {
		return fmt.Errorf("container %s not found", id)
	}
	if options.Follow {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		go func() {
			select {
			case <-r.closed:
				cancel(errClosed)
			case <-ctx.Done():
			}
		}()
	}
	return logs.Copy(ctx, c.logPath(), options, c.ended, out)
}

// prepareLog makes the directory of a container's log, and the link to it.
func (r *Runtime) prepareLog(c *container) error {
	place := c.sandbox.logs()
	if err := r.noteMissingDirs(place.Root, logs.LinkDir(place.Root)); err != nil {
		return err
	}
	if err := place.Prepare(c.Name); err != nil {
		return err
	}
	return place.Link(c.Name, c.Attempt, c.id)
}

// removeLog needs the container's record, which is written before any log.
func (c *container) removeLog() error {
	if c.Name == "" || c.sandbox.LogDir == "" {
		return nil
	}
	return c.sandbox.logs().Remove(c.Name, c.Attempt, c.id)
}

// removeLogs deletes all of a Pod's.
func (r *Runtime) removeLogs(s *sandbox) (err error) {
	if s.damaged {
		return logs.Sweep(cmp.Or(s.LogDir, r.config.LogDir), s.uid)
	}
	for _, c := range r.containersOf(s) {
		err = errors.Join(err, s.logs().Unlink(c.Name, c.id))
	}
	return errors.Join(err, os.RemoveAll(s.logs().Dir()))
}

// noteMissingDirs records those of dirs, and of their parents, that are about to be made.
func (r *Runtime) noteMissingDirs(dirs ...string) error {
	var missing []string
	for _, dir := range dirs {
		for ; !exists(dir); dir = filepath.Dir(dir) {
			missing = append(missing, dir)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var made []string
	file := filepath.Join(r.config.Dir, madeDirsFile)
	readRecord(file, &made)
	return writeRecord(file, slices.Compact(slices.Sorted(slices.Values(append(made, missing...)))))
}

// stowLogs takes all logs into the runtime's own directory, to leave the host as it was found.
func (r *Runtime) stowLogs() (err error) {
	for _, s := range r.allSandboxes() {
		if s.LogDir == "" {
			continue
		}
		if moveErr := logs.Move(s.logs().Dir(), s.path(stowedLogsDir)); moveErr != nil {
			err = errors.Join(err, fmt.Errorf("put away the logs of Pod %s: %w", s.Name, moveErr))
		} else {
			err = errors.Join(err, r.removeLogs(s))
		}
	}
	if err != nil {
		return err
	}
	var made []string
	file := filepath.Join(r.config.Dir, madeDirsFile)
	readRecord(file, &made)
	for _, dir := range slices.Backward(made) {
		_ = os.Remove(dir) // It stays if someone else has put logs there.
	}
	return os.RemoveAll(file)
}

// restoreLogs undoes stowLogs for one Pod.
func (r *Runtime) restoreLogs(s *sandbox) error {
	if s.LogDir == "" || !exists(s.path(stowedLogsDir)) {
		return nil
	}
	for _, c := range r.containersOf(s) {
		if err := r.prepareLog(c); err != nil {
			return err
		}
	}
	return logs.Move(s.path(stowedLogsDir), s.logs().Dir())
}

package logs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/fsnotify/fsnotify"

	"github.com/proa-project/proa/internal/runtime"
)

// Copy writes the output in the log at path. It starts in the newest file. With Follow it
// goes on, across rotations, until ended is closed and the rest is written, or ctx ends.
func Copy(ctx context.Context, path string, options runtime.LogOptions, ended <-chan struct{}, out io.Writer) error {
	err := copyLog(ctx, path, options, ended, newPrinter(out, options))
	if errors.Is(err, errLimitReached) {
		return nil
	}
	return err
}

func copyLog(ctx context.Context, path string, options runtime.LogOptions, ended <-chan struct{}, printer *printer) (err error) {
	var watcher *fsnotify.Watcher
	select {
	case <-ended:
		options.Follow = false
	default:
	}
	if options.Follow {
		if watcher, err = fsnotify.NewWatcher(); err != nil {
			return fmt.Errorf("follow the log (is fs.inotify.max_user_instances too low?): %w", err)
		}
		defer func() { _ = watcher.Close() }()
		if err := watcher.Add(filepath.Dir(path)); err != nil {
			return fmt.Errorf("follow the log: %w", err)
		}
	}
	log, err := openNewest(path, options.Follow)
	if err != nil {
		return err
	}
	defer log.close()
	if options.TailLines != nil {
		if err := log.seekTail(*options.TailLines); err != nil {
			return err
		}
	}
	for entries := bufio.NewReader(log); ; {
		if err := printer.print(entries); err != nil || !options.Follow {
			return err
		}
		select {
		case <-watcher.Events:
		case <-watcher.Errors: // Events were lost, which is news enough.
		case <-ended:
			options.Follow = false
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

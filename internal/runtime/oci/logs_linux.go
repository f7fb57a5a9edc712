package oci

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// Logs writes a container's output.
func (r *Runtime) Logs(ctx context.Context, id string, options runtime.LogOptions, out io.Writer) error {
	c := r.container(id)
	if c == nil {
		return fmt.Errorf("container %s not found", id)
	}
	err := r.copyLog(ctx, c, options, newLogPrinter(out, options))
	if errors.Is(err, errLimitReached) {
		return nil
	}
	return err
}

func (r *Runtime) copyLog(ctx context.Context, c *container, options runtime.LogOptions, printer *logPrinter) (err error) {
	follow := options.Follow && !c.hasEnded()
	var changed <-chan struct{}
	if follow {
		var watcher *os.File
		if watcher, changed, err = watchDir(c.dir); err != nil {
			return err
		}
		defer closeAll(watcher)
	}
	log, err := openLog(c.dir)
	if err != nil {
		return err
	}
	defer func() { closeAll(log.files...) }()
	if options.TailLines != nil {
		if err := log.seekTail(*options.TailLines); err != nil {
			return err
		}
	}
	lines := bufio.NewReader(log)
	for {
		if err := printer.print(lines); err != nil || !follow {
			return err
		}
		select {
		case <-changed:
		case <-c.ended:
			follow = false
		case <-r.closed:
			return errClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// watchDir signals when a file in dir is made or written to, until the watcher is closed.
func watchDir(dir string) (watcher *os.File, changed <-chan struct{}, err error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, nil, fmt.Errorf("follow the log (is fs.inotify.max_user_instances too low?): %w", err)
	}
	watcher = os.NewFile(uintptr(fd), "inotify")
	if _, err := unix.InotifyAddWatch(fd, dir, unix.IN_CREATE|unix.IN_MODIFY); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("follow the log: %w", err), watcher.Close())
	}
	signal := make(chan struct{}, 1)
	go func() {
		for events := make([]byte, 4096); ; {
			if _, err := watcher.Read(events); err != nil {
				return
			}
			select {
			case signal <- struct{}{}:
			default:
			}
		}
	}()
	return watcher, signal, nil
}

// logReader reads a log's files as one, and goes on to the next when the log is rotated.
type logReader struct {
	dir   string
	files []*os.File // What is left to read, oldest first.
}

func openLog(dir string) (*logReader, error) {
	log := &logReader{dir: dir}
	return log, log.refresh()
}

// refresh adds the files that are newer than those it has.
func (l *logReader) refresh() error {
	previous, current := supervisor.LogFiles(l.dir)
	var newer []*os.File
	// Newest first, so that a rotation in between shows one file twice and hides none.
	for _, path := range []string{current, previous} {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			closeAll(newer...)
			return err
		}
		if isLast(l.files, file) || isLast(newer, file) {
			closeAll(file)
			break
		}
		newer = append([]*os.File{file}, newer...)
	}
	l.files = append(l.files, newer...)
	return nil
}

func isLast(files []*os.File, file *os.File) bool {
	if len(files) == 0 {
		return false
	}
	a, errA := files[len(files)-1].Stat()
	b, errB := file.Stat()
	return errA == nil && errB == nil && os.SameFile(a, b)
}

func (l *logReader) Read(p []byte) (int, error) {
	for {
		if len(l.files) > 0 {
			if n, err := l.files[0].Read(p); !errors.Is(err, io.EOF) {
				return n, err
			}
		}
		if len(l.files) > 1 {
			closeAll(l.files[0])
			l.files = l.files[1:]
			continue
		}
		// The file is read once more before it is dropped: it may have grown and been rotated.
		had := len(l.files)
		if err := l.refresh(); err != nil {
			return 0, err
		}
		if len(l.files) == had {
			return 0, io.EOF
		}
	}
}

// seekTail skips all but the last lines.
func (l *logReader) seekTail(lines int64) error {
	// The wanted lines begin after the newline that is one more than that from the end.
	newlines := min(max(lines, 0), math.MaxInt64-1) + 1
	block := make([]byte, 32<<10)
	for i := len(l.files) - 1; i >= 0; i-- {
		end, err := l.files[i].Seek(0, io.SeekEnd)
		for err == nil && end > 0 && newlines > 0 {
			start := max(end-int64(len(block)), 0)
			text := block[:end-start]
			_, err = l.files[i].ReadAt(text, start)
			for end = start; newlines > 0; {
				at := bytes.LastIndexByte(text, '\n')
				if at < 0 {
					break
				}
				if text, newlines = text[:at], newlines-1; newlines == 0 {
					end = start + int64(at) + 1
				}
			}
		}
		if err == nil {
			_, err = l.files[i].Seek(end, io.SeekStart)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

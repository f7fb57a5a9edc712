package oci

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// Exec runs a command in a container, as its user and with its limits.
func (r *Runtime) Exec(ctx context.Context, id string, command []string, spec runtime.Streams) (int, error) {
	c := r.container(id)
	var config specs.Spec
	if c == nil || c.hasEnded() || !readRecord(filepath.Join(r.specDir(c), specFile), &config) {
		return 0, fmt.Errorf("container %s is not running", id)
	}
	if len(command) == 0 {
		return 0, errors.New("no command specified")
	}
	process := supervisor.Process{ID: rand.Text(), Attached: true, Terminal: spec.Terminal}
	process.Dir = c.path("exec-" + process.ID)
	if err := os.Mkdir(process.Dir, 0o700); err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(process.Dir) }() // If not now, it goes with the container.
	config.Process.Args, config.Process.Terminal = command, spec.Terminal
	args := []string{"exec", "--process", filepath.Join(r.specDir(c), process.ID)}
	defer func() { _ = os.Remove(args[2]) }() // Likewise.
	if spec.Terminal {
		config.Process.Env = mergeEnv([]string{"TERM=xterm"}, config.Process.Env)
	}
	if err := writeRecord(args[2], config.Process); err != nil {
		return 0, err
	}
	return runAttached(ctx, r.link.current(), r.launch(c, process, args...), spec, func() { r.passOnOOMScore(c, process, config.Process.OOMScoreAdj) })
}

func runAttached(ctx context.Context, client *supervisor.Client, process supervisor.Process, spec runtime.Streams, begun func()) (int, error) {
	ours, theirs, err := pipes()
	if err != nil {
		return 0, err
	}
	defer closeAll(ours[:]...)
	started, err := client.Start(process, theirs[:]...)
	closeAll(theirs[:]...)
	if err != nil {
		return 0, err
	}
	defer closeAll(started.Input)
	begun()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var output relay
	switch {
	case !started.Running:
	case spec.Terminal:
		go resize(ctx, started.Input, spec.Resize)
		if spec.Stdin != nil {
			go func() { _, _ = io.Copy(started.Input, spec.Stdin) }() // The command may end first.
		}
		output.copy(spec.Stdout, started.Input)
	default:
		go func() {
			defer closeAll(ours[0])
			if spec.Stdin != nil {
				_, _ = io.Copy(ours[0], spec.Stdin)    // The command may close its input first.
				_, _ = io.Copy(io.Discard, spec.Stdin) // Unread, it would hold up the client's connection.
			}
		}()
		output.copy(spec.Stdout, ours[1])
		output.copy(spec.Stderr, ours[2])
	}

	stop := context.AfterFunc(ctx, func() {
		_ = client.Signal(process.ID, unix.SIGKILL) // Without a supervisor it is killed anyway.
		closeAll(ours[1], ours[2], started.Input)
	})
	defer stop()
	exit := <-started.Exited
	output.finish()
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case exit == nil:
		return 0, supervisor.ErrLost
	case exit.StartError != "":
		return 0, fmt.Errorf("OCI runtime exec failed: %s", startError(process.Dir, exit))
	}
	return int(exit.Code), nil
}

// pipes returns both ends of a command's input, output and error.
func pipes() (ours, theirs [3]*os.File, err error) {
	var errs [3]error
	theirs[0], ours[0], errs[0] = os.Pipe()
	ours[1], theirs[1], errs[1] = os.Pipe()
	ours[2], theirs[2], errs[2] = os.Pipe()
	err = errors.Join(errs[:]...)
	for _, end := range theirs {
		if err == nil {
			// Programs expect blocking streams, and to open /dev/stdout whoever they run as.
			err = errors.Join(unix.SetNonblock(int(end.Fd()), false), end.Chmod(0o666))
		}
	}
	if err != nil {
		closeAll(append(ours[:], theirs[:]...)...)
	}
	return ours, theirs, err
}

func resize(ctx context.Context, terminal *os.File, sizes <-chan runtime.TerminalSize) {
	raw, err := terminal.SyscallConn()
	for err == nil {
		select {
		case size, open := <-sizes:
			if !open {
				return
			}
			err = raw.Control(func(fd uintptr) {
				_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: size.Width, Row: size.Height})
			})
		case <-ctx.Done():
			return
		}
	}
}

// lingerTimeout is how long output is awaited from what a command left in the background.
const lingerTimeout = time.Second

// relay copies a command's output to its caller.
type relay struct {
	sources []*os.File
	copying sync.WaitGroup
}

func (r *relay) copy(to io.Writer, from *os.File) {
	if to == nil {
		to = io.Discard
	}
	r.sources = append(r.sources, from)
	r.copying.Go(func() {
		// A terminal ends with an error. If it is the caller that failed, the command now
		// gets a broken pipe.
		if _, err := io.Copy(to, from); errors.Is(err, os.ErrDeadlineExceeded) {
			copyWaiting(to, from)
		}
		closeAll(from)
	})
}

// copyWaiting copies what is in a pipe now, which a slow caller had not taken in time.
func copyWaiting(to io.Writer, from *os.File) {
	raw, err := from.SyscallConn()
	if err != nil {
		return
	}
	buffer, n := make([]byte, 1<<20), 0
	if raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buffer) }) == nil && n > 0 {
		_, _ = to.Write(buffer[:n]) // The caller may have gone.
	}
}

// finish waits for the output of a command that has ended.
func (r *relay) finish() {
	for _, source := range r.sources {
		_ = source.SetReadDeadline(time.Now().Add(lingerTimeout)) // It may be closed already.
	}
	r.copying.Wait()
}

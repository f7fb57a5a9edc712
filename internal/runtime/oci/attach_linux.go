package oci

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// errDetached ends an attachment whose client has no more to say.
var errDetached = errors.New("detached")

// Attach joins streams to a container's own process. As under containerd, the end of the
// client's input detaches it, unless that also ends the container's input, by stdinOnce.
func (r *Runtime) Attach(ctx context.Context, id string, streams runtime.Streams) error {
	c := r.container(id)
	if c == nil || c.hasEnded() {
		return fmt.Errorf("container %s is not running", id)
	}
	stdout, stdoutEnd, outErr := os.Pipe()
	stderr, stderrEnd, errErr := os.Pipe()
	defer closeAll(stdout, stdoutEnd, stderr, stderrEnd)
	if err := errors.Join(outErr, errErr); err != nil {
		return err
	}
	client := r.link.current()
	asked := supervisor.Attachment{ID: rand.Text(), Container: c.id, TakeStdin: streams.Stdin != nil && c.StdinOnce && !c.Terminal}
	started, err := client.Attach(asked, stdoutEnd, stderrEnd)
	closeAll(stdoutEnd, stderrEnd)
	if err != nil {
		return err
	}
	defer closeAll(started.Input)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// Without a supervisor there is nothing to end.
	stop := context.AfterFunc(ctx, func() { _ = client.Signal(asked.ID, unix.SIGHUP) })
	defer stop()

	if c.Terminal && started.Input != nil {
		go resize(ctx, started.Input, streams.Resize)
	}
	if streams.Stdin != nil {
		go func() {
			if started.Input != nil {
				_, _ = io.Copy(started.Input, streams.Stdin) // The container may have closed its input.
			}
			_, _ = io.Copy(io.Discard, streams.Stdin) // Unread, it would hold up the client's connection.
			if asked.TakeStdin {
				closeAll(started.Input)
			} else if started.Input != nil {
				cancel(errDetached)
			}
		}()
	}
	var output relay
	output.copy(streams.Stdout, stdout)
	output.copy(streams.Stderr, stderr)
	exit := <-started.Exited
	output.copying.Wait()
	switch {
	case errors.Is(context.Cause(ctx), errDetached):
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case exit == nil:
		return supervisor.ErrLost
	case exit.StartError != "":
		return errors.New(exit.StartError)
	}
	return nil
}

package cri

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	goruntime "runtime"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
)

func (r *Runtime) running(id string) (*container, error) {
	if c := r.container(id); c != nil && !c.hasEnded() {
		return c, nil
	}
	return nil, fmt.Errorf("container %s is not running", id)
}

// Exec implements runtime.Runtime. CRI can kill only a command whose output it does not stream,
// so that form is used where ctx has a deadline, as a probe's has. Others are looked for by
// their command line.
func (r *Runtime) Exec(ctx context.Context, id string, command []string, streams runtime.Streams) (int, error) {
	c, err := r.running(id)
	if err != nil {
		return 0, err
	}
	ctx, cancel := r.whileOpen(ctx)
	defer cancel()
	if deadline, has := ctx.Deadline(); has && streams.Stdin == nil && !streams.Terminal {
		return r.execWithin(ctx, time.Until(deadline), c, command, streams)
	}
	group := r.cgroups.container(c)
	earlier := group.Processes()
	streams = streamable(streams)
	answer, err := r.pods.Exec(ctx, &api.ExecRequest{
		ContainerId: c.id(), Cmd: command, Tty: streams.Terminal, Stdin: streams.Stdin != nil, Stdout: true, Stderr: streams.Stderr != nil,
	})
	if err != nil {
		return 0, err
	}
	err = stream(ctx, answer.Url, streams)
	if exit, ended := errors.AsType[exec.CodeExitError](err); ended {
		return exit.Code, nil
	}
	if ctx.Err() != nil {
		killCommand(group.Processes(), earlier, command)
	}
	return 0, err
}

func (r *Runtime) execWithin(ctx context.Context, limit time.Duration, c *container, command []string, streams runtime.Streams) (int, error) {
	answer, err := r.pods.ExecSync(ctx, &api.ExecSyncRequest{ContainerId: c.id(), Cmd: command, Timeout: int64(max(limit, 0)/time.Second) + 1})
	if err != nil {
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) { // The runtime may notice first.
			<-ctx.Done()
		}
		return 0, cmp.Or(ctx.Err(), err)
	}
	_, outErr := cmp.Or(streams.Stdout, io.Discard).Write(answer.Stdout)
	_, errErr := cmp.Or(streams.Stderr, io.Discard).Write(answer.Stderr)
	return int(answer.ExitCode), cmp.Or(outErr, errErr)
}

// Attach implements runtime.Runtime.
func (r *Runtime) Attach(ctx context.Context, id string, streams runtime.Streams) error {
	c, err := r.running(id)
	if err != nil {
		return err
	}
	ctx, cancel := r.whileOpen(ctx)
	defer cancel()
	if streams.Terminal = c.Terminal; !c.Stdin {
		streams.Stdin = nil
	}
	streams = streamable(streams)
	answer, err := r.pods.Attach(ctx, &api.AttachRequest{
		ContainerId: c.id(), Tty: streams.Terminal, Stdin: streams.Stdin != nil, Stdout: true, Stderr: streams.Stderr != nil,
	})
	if err != nil {
		return err
	}
	return stream(ctx, answer.Url, streams)
}

// streamable meets CRI's rules: there is at least one stream, and a terminal has only one output.
func streamable(streams runtime.Streams) runtime.Streams {
	if streams.Stdout == nil {
		streams.Stdout = io.Discard
	}
	if streams.Terminal {
		streams.Stderr = nil
	}
	return streams
}

// stream joins streams to the address that the runtime gave.
func stream(ctx context.Context, address string, streams runtime.Streams) error {
	target, err := url.Parse(address)
	if err != nil {
		return err
	}
	direct := &rest.Config{Proxy: func(*http.Request) (*url.URL, error) { return nil, nil }}
	executor, err := remotecommand.NewSPDYExecutor(direct, http.MethodPost, target)
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, remotecommand.StreamOptions{
		Stdin: streams.Stdin, Stdout: streams.Stdout, Stderr: streams.Stderr, Tty: streams.Terminal,
		TerminalSizeQueue: sizes{streams.Resize, ctx.Done()},
	})
}

type sizes struct {
	resized <-chan runtime.TerminalSize
	done    <-chan struct{}
}

func (s sizes) Next() *remotecommand.TerminalSize {
	select {
	case size, open := <-s.resized:
		if open {
			return &remotecommand.TerminalSize{Width: size.Width, Height: size.Height}
		}
	case <-s.done:
	}
	return nil
}

// Dial implements runtime.Runtime.
func (r *Runtime) Dial(ctx context.Context, pod types.UID, port int32) (conn net.Conn, err error) {
	s, now := r.sandbox(pod)
	if !now.Running {
		return nil, runtime.ErrNoSandbox
	}
	for _, c := range r.runningIn(s) {
		if c.process == nil {
			continue
		}
		if namespace, err := c.process.networkNamespace(); err == nil {
			return dialIn(ctx, namespace, port)
		}
	}
	return nil, errors.New("no running container of the Pod can be seen from this host")
}

// dialIn connects to the loopback of a network namespace, whose file it closes.
func dialIn(ctx context.Context, namespace *os.File, port int32) (conn net.Conn, err error) {
	defer func() { _ = namespace.Close() }()
	done := make(chan struct{})
	go func() {
		defer close(done)
		goruntime.LockOSThread() // The thread ends with this goroutine, unless it gets back.
		var home *os.File
		if home, err = os.Open("/proc/thread-self/ns/net"); err != nil {
			return
		}
		defer func() {
			if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
				goruntime.UnlockOSThread()
			}
			_ = home.Close()
		}()
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return
		}
		// Given an address, and not a name, the dialer makes its socket on the calling thread.
		var dialer net.Dialer
		if conn, err = dialer.DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port)); err != nil {
			if conn, _ = dialer.DialContext(ctx, "tcp", fmt.Sprint("[::1]:", port)); conn != nil {
				err = nil
			}
		}
	}()
	<-done
	return conn, err
}

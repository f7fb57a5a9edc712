package endpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/streaming/pkg/httpstream/wsstream"
	utilexec "k8s.io/utils/exec"

	"github.com/proa-project/proa/internal/runtime"
)

func (h *Handler) exec(w http.ResponseWriter, r *http.Request, pod *corev1.Pod, container string) error {
	command := r.URL.Query()[corev1.ExecCommandParam]
	if len(command) == 0 {
		return badRequest("you must specify at least one command for the container")
	}
	return serveSession(w, r, pod, container, session{run: func(ctx context.Context, id string, streams runtime.Streams) (int, error) {
		return h.Runtime.Exec(ctx, id, command, streams)
	}})
}

func (h *Handler) attach(w http.ResponseWriter, r *http.Request, pod *corev1.Pod, container string) error {
	return serveSession(w, r, pod, container, session{attaches: true, run: func(ctx context.Context, id string, streams runtime.Streams) (int, error) {
		return 0, h.Runtime.Attach(ctx, id, streams)
	}})
}

// session joins a client to a process in a container: a new one, or the container's own.
type session struct {
	attaches bool
	run      func(ctx context.Context, id string, streams runtime.Streams) (code int, err error)
	id       string
}

func serveSession(w http.ResponseWriter, r *http.Request, pod *corev1.Pod, container string, s session) error {
	wanted, err := remotecommand.NewOptions(r)
	if err != nil {
		return badRequest("%v", err)
	}
	status := statusOf(pod, container)
	if status.State.Running == nil {
		return apierrors.NewInternalError(fmt.Errorf("unable to upgrade connection: container not found (%q)", container))
	}
	s.id = status.ContainerID
	w, r, cancel := whileConnected(w, r)
	defer cancel()
	switch {
	case wsstream.IsWebSocketRequestWithStreamCloseProtocol(r):
		s.overWebSocket(w, r, wanted)
	case s.attaches:
		remotecommand.ServeAttach(w, r, s, pod.Name, string(pod.UID), container, wanted,
			streamIdleTimeout, streamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	default:
		remotecommand.ServeExec(w, r, s, pod.Name, string(pod.UID), container, nil, wanted,
			streamIdleTimeout, streamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	}
	return nil
}

// join runs the session until it ends or ctx does.
func (s session) join(ctx context.Context, streams runtime.Streams) (int, error) {
	if streams.Stdin == nil {
		return s.run(ctx, s.id, streams)
	}
	input := &watchedInput{Reader: streams.Stdin}
	streams.Stdin = input
	if output := cmp.Or(streams.Stdout, streams.Stderr); output != nil {
		go input.probe(ctx, output)
	}
	code, err := s.run(ctx, s.id, streams)
	go func() { _, _ = io.Copy(io.Discard, input) }() // Left unread, it would block the connection's reader for good.
	return code, err
}

// ExecInContainer implements remotecommand.Executor.
func (s session) ExecInContainer(ctx context.Context, name, uid, container string, _ []string,
	stdin io.Reader, stdout, stderr io.WriteCloser, terminal bool, resize <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	return s.AttachContainer(ctx, name, uid, container, stdin, stdout, stderr, terminal, resize)
}

// AttachContainer implements remotecommand.Attacher.
func (s session) AttachContainer(ctx context.Context, _, _, _ string,
	stdin io.Reader, stdout, stderr io.WriteCloser, terminal bool, resize <-chan remotecommand.TerminalSize,
) error {
	spec := runtime.Streams{Stdin: stdin, Stdout: stdout, Stderr: stderr, Terminal: terminal}
	if resize != nil {
		spec.Resize = sizes(func() (size remotecommand.TerminalSize, more bool) {
			size, more = <-resize
			return size, more
		})
	}
	code, err := s.join(ctx, spec)
	switch {
	case ctx.Err() != nil:
		return nil //nolint:nilerr // No one is there to tell, and the library would log it.
	case err == nil && code != 0:
		return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("exit code %d", code)}
	}
	return err
}

// sizes passes on the latest of a terminal's sizes. It never waits for one to be taken, which
// would hold up the client's other streams.
func sizes(next func() (remotecommand.TerminalSize, bool)) <-chan runtime.TerminalSize {
	out := make(chan runtime.TerminalSize, 1)
	go func() {
		defer close(out)
		for size, more := next(); more; size, more = next() {
			select {
			case <-out:
			default:
			}
			out <- runtime.TerminalSize(size)
		}
	}()
	return out
}

// overWebSocket speaks version 5 of the protocol, which kubectl prefers and the library's
// server lacks.
func (s session) overWebSocket(w http.ResponseWriter, r *http.Request, wanted *remotecommand.Options) {
	channel := func(used bool, direction wsstream.ChannelType) wsstream.ChannelType {
		if used {
			return direction
		}
		return wsstream.IgnoreChannel
	}
	connection := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{remotecommand.StreamProtocolV5Name: {
		Binary: true,
		Channels: []wsstream.ChannelType{
			remotecommand.StreamStdIn:  channel(wanted.Stdin, wsstream.ReadChannel),
			remotecommand.StreamStdOut: channel(wanted.Stdout, wsstream.WriteChannel),
			remotecommand.StreamStdErr: channel(wanted.Stderr, wsstream.WriteChannel),
			remotecommand.StreamErr:    wsstream.WriteChannel,
			remotecommand.StreamResize: channel(wanted.TTY, wsstream.ReadChannel),
		},
	}})
	connection.SetIdleTimeout(streamIdleTimeout)
	_, streams, err := connection.Open(w, r)
	if err != nil {
		return // the library has answered
	}
	defer func() { _ = connection.Close() }()

	spec := runtime.Streams{Terminal: wanted.TTY}
	if wanted.Stdin {
		spec.Stdin = streams[remotecommand.StreamStdIn]
	}
	if wanted.Stdout {
		spec.Stdout = streams[remotecommand.StreamStdOut]
	}
	if wanted.Stderr {
		spec.Stderr = streams[remotecommand.StreamStdErr]
	}
	if wanted.TTY {
		decoder := json.NewDecoder(streams[remotecommand.StreamResize])
		spec.Resize = sizes(func() (size remotecommand.TerminalSize, more bool) {
			err := decoder.Decode(&size)
			return size, err == nil
		})
	}
	_ = json.NewEncoder(streams[remotecommand.StreamErr]).Encode(s.status(s.join(r.Context(), spec))) // the client may have gone
}

func (s session) status(code int, err error) metav1.Status {
	switch {
	case err != nil && s.attaches:
		return apierrors.NewInternalError(fmt.Errorf("error attaching to container: %w", err)).Status()
	case err != nil:
		return apierrors.NewInternalError(fmt.Errorf("error executing command in container: %w", err)).Status()
	case code == 0:
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	return metav1.Status{
		Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason,
		Message: fmt.Sprintf("command terminated with non-zero exit code: %d", code),
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code)}}},
	}
}

package endpoint

import (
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
	streams, err := remotecommand.NewOptions(r)
	if err != nil {
		return badRequest("%v", err)
	}
	command := r.URL.Query()[corev1.ExecCommandParam]
	if len(command) == 0 {
		return badRequest("you must specify at least one command for the container")
	}
	status := statusOf(pod, container)
	if status.State.Running == nil {
		return apierrors.NewInternalError(fmt.Errorf("unable to upgrade connection: container not found (%q)", container))
	}
	run := execution{h.Runtime, status.ContainerID}
	if wsstream.IsWebSocketRequestWithStreamCloseProtocol(r) {
		run.overWebSocket(w, r, command, streams)
		return nil
	}
	remotecommand.ServeExec(w, r, run, pod.Name, string(pod.UID), container, command, streams,
		streamIdleTimeout, streamCreationTimeout, remotecommand.SupportedStreamingProtocols)
	return nil
}

type execution struct {
	runtime   runtime.Runtime
	container string
}

// ExecInContainer implements remotecommand.Executor.
func (e execution) ExecInContainer(ctx context.Context, _, _, _ string, command []string,
	stdin io.Reader, stdout, stderr io.WriteCloser, terminal bool, resize <-chan remotecommand.TerminalSize, _ time.Duration,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	spec := runtime.Streams{Stdin: stdin, Stdout: stdout, Stderr: stderr, Terminal: terminal}
	if resize != nil {
		spec.Resize = sizes(ctx, func() (size remotecommand.TerminalSize, more bool) {
			size, more = <-resize
			return size, more
		})
	}
	code, err := e.runtime.Exec(ctx, e.container, command, spec)
	if err == nil && code != 0 {
		return utilexec.CodeExitError{Code: code, Err: fmt.Errorf("exit code %d", code)}
	}
	return err
}

func sizes(ctx context.Context, next func() (remotecommand.TerminalSize, bool)) <-chan runtime.TerminalSize {
	out := make(chan runtime.TerminalSize)
	go func() {
		defer close(out)
		for size, more := next(); more; size, more = next() {
			select {
			case out <- runtime.TerminalSize(size):
			case <-ctx.Done():
			}
		}
	}()
	return out
}

// overWebSocket speaks version 5 of the protocol, which kubectl prefers and the library's
// server lacks.
func (e execution) overWebSocket(w http.ResponseWriter, r *http.Request, command []string, wanted *remotecommand.Options) {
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
			remotecommand.StreamResize: wsstream.ReadChannel,
		},
	}})
	connection.SetIdleTimeout(streamIdleTimeout)
	_, streams, err := connection.Open(w, r)
	if err != nil {
		return // the library has answered
	}
	defer func() { _ = connection.Close() }()

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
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
		spec.Resize = sizes(ctx, func() (size remotecommand.TerminalSize, more bool) {
			err := decoder.Decode(&size)
			return size, err == nil
		})
	}
	_ = json.NewEncoder(streams[remotecommand.StreamErr]).Encode(exitStatus(e.runtime.Exec(ctx, e.container, command, spec))) // the client may have gone
}

func exitStatus(code int, err error) metav1.Status {
	switch {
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

package endpoint

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/proa-project/proa/internal/runtime"
)

// lingerTime is how long a Pod may go on answering after its client has stopped sending.
const lingerTime = 30 * time.Second

func (h *Handler) portForward(w http.ResponseWriter, r *http.Request, pod *corev1.Pod) error {
	tunnelled := wsstream.IsWebSocketRequestWithTunnelingProtocol(r)
	options, err := portforward.NewV4Options(r)
	if err != nil && !tunnelled { // In SPDY each stream names its own port.
		return badRequest("%v", err)
	}
	w, r, cancel := whileConnected(w, r)
	defer cancel()
	serve := func(w http.ResponseWriter, r *http.Request) {
		portforward.ServePortForward(w, r, forwarder{h.Runtime}, pod.Name, string(runtime.PodID(pod)), options,
			streamIdleTimeout, streamCreationTimeout, portforward.SupportedProtocols)
	}
	if tunnelled {
		untunnel(w, r, serve)
	} else {
		serve(w, r)
	}
	return nil
}

type forwarder struct {
	runtime runtime.Runtime
}

// PortForward implements portforward.PortForwarder.
func (f forwarder) PortForward(ctx context.Context, _, pod string, port int32, stream io.ReadWriteCloser) error {
	connection, err := f.runtime.Dial(ctx, types.UID(pod), port)
	if err != nil {
		return fmt.Errorf("connecting to port %d in the Pod: %w", port, err)
	}
	defer func() { _ = connection.Close() }()
	go func() {
		_, _ = io.Copy(connection, stream) // either way, there is no more to send
		if half, can := connection.(interface{ CloseWrite() error }); can {
			_ = half.CloseWrite()
		}
		_ = connection.SetReadDeadline(time.Now().Add(lingerTime))
	}()
	// To report how one connection ended would make kubectl drop all the others.
	_, _ = io.Copy(stream, connection)
	return nil
}

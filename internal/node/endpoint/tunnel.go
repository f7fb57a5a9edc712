package endpoint

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"slices"

	"golang.org/x/net/websocket"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
)

const tunnelProtocol = spdy.HeaderSpdy31 + "+" + portforward.ProtocolV1Name

// untunnel accepts a WebSocket that carries SPDY, which passes proxies that SPDY itself cannot.
// To serve it looks like a plain SPDY request.
func untunnel(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	websocket.Server{
		Handshake: func(config *websocket.Config, _ *http.Request) error {
			if !slices.Contains(config.Protocol, tunnelProtocol) {
				return errors.New("no known protocol was offered")
			}
			config.Protocol = []string{tunnelProtocol}
			return nil
		},
		Handler: func(tunnel *websocket.Conn) {
			tunnel.PayloadType = websocket.BinaryFrame
			inner := r.Clone(r.Context())
			inner.Header = http.Header{}
			inner.Header.Set(httpstream.HeaderConnection, httpstream.HeaderUpgrade)
			inner.Header.Set(httpstream.HeaderUpgrade, spdy.HeaderSpdy31)
			inner.Header.Set(httpstream.HeaderProtocolVersion, portforward.ProtocolV1Name)
			serve(tunnelResponse{tunnel}, inner)
		},
	}.ServeHTTP(w, r)
}

// tunnelResponse drops the answer to the upgrade, which the WebSocket's own has stood for.
type tunnelResponse struct{ tunnel net.Conn }

func (tunnelResponse) Header() http.Header         { return http.Header{} }
func (tunnelResponse) WriteHeader(int)             {}
func (tunnelResponse) Write(p []byte) (int, error) { return len(p), nil }

// Hijack implements http.Hijacker.
func (t tunnelResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) { return hijacked(t.tunnel) }

package engine

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/proa-project/proa/internal/network/router/table"
)

// maxAttempts is how many endpoints are tried for a request, as long as none was reached.
const maxAttempts = 3

var errNoEndpoints = errors.New("the Service has no ready endpoint")

// Pool holds the endpoints of a Service, which change without any change to a table.
type Pool struct {
	ports atomic.Pointer[map[string]*rotation]
}

type rotation struct {
	addresses []string
	turn      atomic.Uint64
}

// Set replaces the endpoints, which are filed by the name of their port.
func (p *Pool) Set(endpoints map[string][]netip.AddrPort) {
	ports := make(map[string]*rotation, len(endpoints))
	for name, addresses := range endpoints {
		next := &rotation{}
		if before := p.rotation(name); before != nil {
			next.turn.Store(before.turn.Load())
		}
		for _, address := range addresses {
			next.addresses = append(next.addresses, address.String())
		}
		ports[name] = next
	}
	p.ports.Store(&ports)
}

func (p *Pool) rotation(port string) *rotation {
	if p == nil || p.ports.Load() == nil {
		return nil
	}
	return (*p.ports.Load())[port]
}

// send gives a request to the endpoint of a target whose turn it is.
func (e *Engine) send(r *http.Request, target table.Target, pool *Pool) (response *http.Response, err error) {
	endpoints := pool.rotation(target.Port)
	if endpoints == nil || len(endpoints.addresses) == 0 {
		return nil, errNoEndpoints
	}
	transport := e.http1
	if target.H2C && r.Header.Get("Upgrade") == "" {
		transport = e.h2c
	}
	turn, count := endpoints.turn.Add(1), uint64(len(endpoints.addresses))
	for i := range min(count, maxAttempts) {
		attempt, url := *r, *r.URL
		url.Scheme, url.Host = "http", endpoints.addresses[(turn+i)%count]
		attempt.URL = &url
		var body *heldBody
		if r.Body != nil && r.Body != http.NoBody {
			body = &heldBody{ReadCloser: r.Body}
			attempt.Body = body
		}
		response, err = transport.RoundTrip(&attempt)
		var failure *net.OpError
		if !errors.As(err, &failure) || failure.Op != "dial" || r.Context().Err() != nil || body != nil && body.touched.Load() {
			break
		}
	}
	return response, err
}

// heldBody stays open for the next attempt if nothing read from it.
type heldBody struct {
	io.ReadCloser
	touched atomic.Bool
}

func (b *heldBody) Read(data []byte) (int, error) {
	b.touched.Store(true)
	return b.ReadCloser.Read(data)
}

func (b *heldBody) Close() error {
	if !b.touched.Load() {
		return nil
	}
	return b.ReadCloser.Close()
}

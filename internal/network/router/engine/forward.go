package engine

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/proa-project/proa/internal/network/router/table"
)

// forward has the exchange's target answer.
func (x *exchange) forward(w http.ResponseWriter, r *http.Request) {
	// After an upgrade to HTTP/2, later requests would reach the backend unseen by any rule.
	if strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "h2") {
		r.Header.Del("Upgrade")
	}
	proxy := httputil.ReverseProxy{
		Rewrite: x.rewrite, Transport: x, BufferPool: buffers{}, ErrorLog: x.engine.errorLog,
		ModifyResponse: func(response *http.Response) error {
			x.editResponse(response.Header)
			if response.Header["Content-Type"] == nil {
				w.Header()["Content-Type"] = nil // The server would guess one.
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			x.engine.config.Log.Debug("a backend did not answer", "service", x.target.Service, "error", err)
			switch {
			case errors.Is(err, errNoEndpoints):
				x.refuse(w, http.StatusServiceUnavailable, "the backend has no ready endpoint")
			case errors.Is(r.Context().Err(), context.DeadlineExceeded):
				x.refuse(w, http.StatusGatewayTimeout, "the backend did not answer in time")
			default:
				x.refuse(w, http.StatusBadGateway, "the backend did not answer")
			}
		},
	}
	if x.request.GRPC() {
		w = &statusInHeaders{w}
	}
	proxy.ServeHTTP(w, r)
}

func (x *exchange) rewrite(p *httputil.ProxyRequest) {
	out, path := p.Out, x.request.Path.Escaped
	p.SetXForwarded()
	out.Header.Set("X-Forwarded-Port", strconv.Itoa(int(x.Number)))
	out.Header.Set("X-Real-Ip", out.Header.Get("X-Forwarded-For"))
	for _, filters := range x.filters {
		table.Edit(out.Header, filters.Request)
		if host := out.Header.Get("Host"); host != "" {
			out.Host = host
			out.Header.Del("Host")
		}
		if filters.Host != "" {
			out.Host = filters.Host
		}
		if filters.Path != nil {
			path = filters.Path.Apply(x.request.Path, x.match)
		}
	}
	// No filter may hide a circle.
	out.Header["Via"] = append(slices.Clone(p.In.Header["Via"]), via)
	plain, _ := url.PathUnescape(path) // Each of its parts has been unescaped before.
	out.URL = &url.URL{Path: plain, RawPath: path, RawQuery: p.In.URL.RawQuery, ForceQuery: p.In.URL.ForceQuery}
	out.Trailer = p.In.Trailer // Its values arrive after the body.
	x.mirror(out)
}

// RoundTrip implements http.RoundTripper.
func (x *exchange) RoundTrip(r *http.Request) (*http.Response, error) {
	return x.engine.send(r, x.target, x.pools[x.target.Service])
}

// statusInHeaders holds back headers that end a gRPC call. Clients accept them only in a frame
// that also ends the stream.
type statusInHeaders struct{ http.ResponseWriter }

func (w *statusInHeaders) FlushError() error {
	if w.Header().Get("Grpc-Status") != "" {
		return nil
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

var bufferPool = sync.Pool{New: func() any { return new([32 << 10]byte) }}

type buffers struct{}

func (buffers) Get() []byte       { return bufferPool.Get().(*[32 << 10]byte)[:] }
func (buffers) Put(buffer []byte) { bufferPool.Put((*[32 << 10]byte)(buffer)) }

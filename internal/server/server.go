// Package server is the API over HTTP: authentication, routes, negotiation, discovery and
// streams. What a request means is left to package api.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/overload"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/aggregate"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/server/openapi"
)

// Config holds what a server needs.
type Config struct {
	API        *api.API
	Authority  *auth.Authority
	Aggregator *aggregate.Aggregator
	// Auditor may be nil.
	Auditor  *audit.Auditor
	Overload overload.Options
	// Hosts are the names and addresses that the serving certificate is for.
	Hosts []string
	// Node returns the endpoint of a node's agent, or nil if it has none.
	Node func(name string) http.Handler
	// Now is the cluster's clock, from which tables work out ages.
	Now func() time.Time
	Log *slog.Logger
}

// Server serves the API over TLS.
type Server struct {
	Config
	http      *http.Server
	metrics   *metrics
	described atomic.Pointer[description]
	openAPI   openapi.Library

	stop context.CancelFunc
	// requests is held for reading by each request, so that Close can wait for them all.
	requests sync.RWMutex
	closed   bool
	serving  sync.WaitGroup
}

// New returns a server that listens nowhere yet.
func New(config Config) (*Server, error) {
	secured, err := config.tls()
	if err != nil {
		return nil, err
	}
	base, stop := context.WithCancel(context.Background())
	s := &Server{Config: config, stop: stop, metrics: newMetrics(config.API)}
	s.http = &http.Server{
		Handler:           http.HandlerFunc(s.serve),
		TLSConfig:         secured,
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: 1000},
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
		BaseContext:       func(net.Listener) context.Context { return base },
		ConnState: func(c net.Conn, state http.ConnState) {
			if secured := c.(*tls.Conn); state == http.StateActive {
				if raw := secured.NetConn().(*gatheringConn); !raw.gathers.Load() && secured.ConnectionState().NegotiatedProtocol == "h2" {
					raw.gathers.Store(true)
				}
			}
		},
		ConnContext: withIdentity,
	}
	return s, nil
}

// Serve starts to answer on a listener, which Close closes.
func (s *Server) Serve(listener net.Listener) {
	s.serving.Go(func() {
		if err := s.http.ServeTLS(gatheringListener{listener}, "", ""); !errors.Is(err, http.ErrServerClosed) {
			s.Log.Error("the API stopped listening", "address", listener.Addr(), "error", err)
		}
	})
}

// Close ends every connection, and returns when no request is under way.
func (s *Server) Close() error {
	s.stop()
	err := s.http.Close()
	s.serving.Wait()
	s.requests.Lock()
	defer s.requests.Unlock()
	s.closed = true
	return err
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.requests.RLock()
	defer s.requests.RUnlock()
	c, began := &call{Server: s, w: w, r: r, ctx: r.Context(), code: http.StatusOK}, time.Now()
	defer func() {
		switch failure := recover(); failure {
		case nil:
			s.metrics.observe(c.outcome(), time.Since(began))
		case http.ErrAbortHandler:
			panic(failure)
		default:
			s.Log.Error("a request met a bug in Proa", "method", r.Method, "path", r.URL.Path, "panic", failure, "stack", string(debug.Stack()))
			c.fail(fmt.Errorf("this request met a bug in Proa: %v", failure))
		}
	}()
	if err := c.handle(); err != nil {
		c.fail(err)
	}
}

func (c *call) handle() error {
	if c.closed {
		return apierrors.NewServiceUnavailable("the server is shutting down")
	}
	c.parse()
	var err error
	if c.User, err = c.authenticate(); err != nil {
		return err
	}
	if err := c.impersonate(); err != nil {
		return err
	}
	if err := c.authorize(); err != nil {
		return err
	}
	if claimant := c.Aggregator.Claimant(schema.GroupVersion{Group: c.Resource.Group, Version: c.Version}); claimant != nil {
		return c.proxyToAggregated(claimant)
	}
	if c.Resource.Resource != "" {
		return c.serveResource()
	}
	return c.serveDocument()
}

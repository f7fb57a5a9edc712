// Package server is the API over HTTP: authentication, routes, negotiation, discovery and
// streams. What a request means is left to package api.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/aggregate"
	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/overload"
	"github.com/proa-project/proa/internal/server/openapi"
)

// Config holds what a server needs.
type Config struct {
	API        *api.API
	Authority  *auth.Authority
	Aggregator *aggregate.Aggregator
	// Usage, if set, serves metrics.k8s.io until an APIService claims that.
	Usage *metrics.Collector
	// Auditor may be nil.
	Auditor  *audit.Auditor
	Overload overload.Options
	// Hosts are the names and addresses that the serving certificate is for.
	Hosts []string
	// Certificate, if set, is served in place of one from Authority.
	Certificate *tls.Certificate
	// Node returns the endpoint of a node's agent, or nil if it has none.
	Node func(name string) http.Handler
	// StoreTrouble says why the store takes no writes, if it does not.
	StoreTrouble func() error
	// Snapshot, if set, writes one of the whole cluster.
	Snapshot func(context.Context, io.Writer) error
	// Meters are served at /metrics beside the server's own.
	Meters []prometheus.Collector
	// Now is the cluster's clock, from which tables work out ages.
	Now func() time.Time
	Log *slog.Logger
}

// Server serves the API over TLS.
type Server struct {
	Config
	http      *http.Server
	metrics   *meters
	described atomic.Pointer[description]
	openAPI   openapi.Library

	pools       overload.Pools
	connections overload.Connections
	// turns has room for as many long lists as may be encoded at once.
	turns chan struct{}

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
	s := &Server{Config: config, stop: stop, pools: overload.NewPools(config.Overload), turns: make(chan struct{}, runtime.GOMAXPROCS(0))}
	s.metrics = newMetrics(s)
	s.http = &http.Server{
		Handler:   http.HandlerFunc(s.serve),
		TLSConfig: secured,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: maxStreams * streamWindow,
		},
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       90 * time.Second,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
		BaseContext:       func(net.Listener) context.Context { return base },
		ConnState:         connectionChanged,
		ConnContext:       s.connected,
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
	growStack(r.Method)
	s.requests.RLock()
	defer s.requests.RUnlock()
	c, began := &call{Server: s, w: w, r: r, ctx: r.Context(), code: http.StatusOK}, time.Now()
	defer func() {
		c.hold.leave()
		switch failure := recover(); failure {
		case nil:
			c.endAudit()
			s.metrics.observe(c.outcome(), time.Since(began))
		case http.ErrAbortHandler:
			c.endAudit()
			panic(failure)
		default:
			s.Log.Error("a request met a bug in Proa", "method", r.Method, "path", r.URL.Path, "panic", failure, "stack", string(debug.Stack()))
			c.fail(fmt.Errorf("this request met a bug in Proa: %v", failure))
			c.audit.Panicked(http.StatusInternalServerError)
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
	// From here on all is as of now: credentials, rights and kinds as much as objects.
	if strings.HasPrefix(c.Path, "/api") || c.Path == SnapshotPath {
		if err := c.API.Barrier(c.ctx); err != nil {
			return err
		}
	}
	c.locate()
	if err := c.guard(); err != nil {
		return err
	}
	switch {
	case c.Verb == "":
		return errMethod
	case c.misleading:
		return errNoRoute
	case c.claimant != nil:
		return c.proxyToAggregated(c.claimant)
	case c.Resource.Resource != "":
		return c.serveResource()
	case c.Path == SnapshotPath && c.Snapshot != nil:
		return c.serveSnapshot()
	default:
		return c.serveDocument()
	}
}

// guard takes the request through all that stands before its meaning. A seat comes before
// authorization, so that a flood of forbidden requests is bounded like any other.
func (c *call) guard() (err error) {
	c.User, err = c.authenticate()
	c.countConnection()
	if c.beginAudit(); err != nil {
		return err
	}
	if c.audit.Received() != nil {
		return errors.New("failed to store audit event")
	}
	if err := c.impersonate(); err != nil {
		return err
	}
	if c.impersonator != nil {
		c.audit.Impersonated(c.User)
	}
	if err := c.enter(); err != nil {
		return err
	}
	err = c.authorize()
	c.audit.Decided(c.decision)
	return err
}

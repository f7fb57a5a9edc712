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
	certificate, err := config.Authority.IssueServer(config.Hosts...)
	if err != nil {
		return nil, err
	}
	base, stop := context.WithCancel(context.Background())
	s := &Server{Config: config, stop: stop, metrics: newMetrics(config.API)}
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serve),
		TLSConfig: &tls.Config{
			Certificates: []tls.Certificate{certificate},
			MinVersion:   tls.VersionTLS12,
			// The certificate is checked later, so that a bad one gets a 401 that says so.
			ClientAuth: tls.RequestClientCert,
		},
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
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, identityKey{}, &atomic.Pointer[identity]{})
		},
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
	if decision := auth.Authorize(c.Action); !decision.Allowed {
		if c.User == auth.Anonymous {
			return errUnauthorized
		}
		return apierrors.NewForbidden(c.Resource, c.Key.Name, errors.New(decision.Reason))
	}
	if c.r.Header.Get("Impersonate-User") != "" {
		// To ignore the header would answer with more rights than the caller asked for.
		return apierrors.NewBadRequest("Proa does not support impersonation")
	}
	if claimant := c.Aggregator.Claimant(schema.GroupVersion{Group: c.Resource.Group, Version: c.version}); claimant != nil {
		return c.proxyToAggregated(claimant)
	}
	if c.Resource.Resource != "" {
		return c.serveResource()
	}
	return c.serveDocument()
}

var errUnauthorized = apierrors.NewUnauthorized("Unauthorized")

type identityKey struct{}

// identity is a connection's verified certificate, which is too slow to verify per request.
type identity struct {
	user    *auth.User
	expires time.Time
}

func (c *call) authenticate() (*auth.User, error) {
	chain := c.r.TLS.PeerCertificates
	if len(chain) == 0 {
		if c.r.Header.Get("Authorization") != "" {
			return nil, errUnauthorized
		}
		return auth.Anonymous, nil
	}
	remembered := c.r.Context().Value(identityKey{}).(*atomic.Pointer[identity])
	if known := remembered.Load(); known != nil && time.Now().Before(known.expires) {
		return known.user, nil
	}
	user, expires, err := c.Authority.Authenticate(chain)
	if err != nil {
		c.Log.Debug("refused a client certificate", "from", c.r.RemoteAddr, "error", err)
		return nil, errUnauthorized
	}
	remembered.Store(&identity{user, expires})
	return user, nil
}

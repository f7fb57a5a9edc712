package engine

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// routing is what one request is served by, from start to end.
type routing struct {
	*table.Port
	pools map[object.Key]*Pool
}

// socket serves one Port. It is the listener of its own server.
type socket struct {
	net.Listener
	engine  *Engine
	number  int32
	routing atomic.Pointer[routing]
	tls     *tls.Config
	server  *http.Server
}

func (e *Engine) newSocket(number int32, listener net.Listener, routing *routing) *socket {
	s := &socket{Listener: netutil.LimitListener(patientListener{listener, e.config.Patience}, maxConnections), engine: e, number: number}
	s.routing.Store(routing)
	s.tls = &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}, GetCertificate: s.certificate}
	s.server = &http.Server{
		Handler: s, Protocols: new(http.Protocols), ReadHeaderTimeout: e.config.Patience, IdleTimeout: idleTimeout,
		MaxHeaderBytes: maxHeaderBytes, BaseContext: func(net.Listener) context.Context { return e.ctx },
		ErrorLog: e.errorLog,
	}
	s.server.Protocols.SetHTTP1(true)
	s.server.Protocols.SetHTTP2(true)
	s.server.Protocols.SetUnencryptedHTTP2(true)
	e.running.Go(func() { _ = s.server.Serve(s) }) // It ends only when it is closed.
	return s
}

// Accept asks each time whether to speak TLS, since a listener can change its protocol.
func (s *socket) Accept() (net.Conn, error) {
	conn, err := s.Listener.Accept()
	if err == nil && s.routing.Load().TLS {
		return tls.Server(conn, s.tls), nil
	}
	return conn, err
}

// certificate returns nil for a name that has none, which the client is then told.
func (s *socket) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if len(hello.ServerName) > table.MaxHost {
		return nil, nil
	}
	certificates, _ := s.routing.Load().Certificates.Closest(table.Hostname(hello.ServerName))
	for i, certificate := range certificates {
		if i == len(certificates)-1 || hello.SupportsCertificate(certificate) == nil {
			return certificate, nil
		}
	}
	return nil, nil
}

// retire frees the port at once, and lets the requests under way end.
func (s *socket) retire() {
	_ = s.Close() // Nothing was written to it.
	if err := s.engine.config.Sockets.Release(s.number); err != nil {
		s.engine.config.Log.Warn("cannot release a port of the router", "port", s.number, "error", err)
	}
	s.engine.running.Go(func() { s.drain(drainTimeout) })
}

func (s *socket) drain(limit time.Duration) {
	ctx, cancel := context.WithTimeout(s.engine.ctx, limit)
	defer cancel()
	_ = s.server.Shutdown(ctx) // What is left is cut next.
	_ = s.server.Close()
}

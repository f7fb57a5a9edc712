// Package ui serves the web page of `proa ui`, which shows any cluster with the caller's rights.
// It sends that cluster nothing but GETs.
//
// The page's source is in web. `npm run bundle` in test/ui makes dist of it.
package ui

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/inspect"
)

//go:embed dist
var bundle embed.FS

// policy lets the page reach this server alone, and makes the browser refuse to parse a string as HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Server is the page's server.
type Server struct {
	// URL opens the page. Its fragment has the token, so that no request line carries that.
	URL string

	token        string
	kubectlFlags []string
	mirror       *mirror
	surveyor     surveyor
	usage        usageHistory
	http         *http.Server
	stop         context.CancelFunc
}

// Start listens on a port of the loopback address, or with 0 on any. Of the kinds that the caller
// may not list everywhere, the page shows those in the home namespace. kubectlFlags lead
// the commands of a fix to this cluster.
func Start(ctx context.Context, cluster *inspect.Cluster, home string, port int, kubectlFlags ...string) (*Server, error) {
	types, err := cluster.Types(ctx)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	s := &Server{token: rand.Text(), kubectlFlags: kubectlFlags}
	s.URL = "http://" + listener.Addr().String() + "/#token=" + s.token
	ctx, s.stop = context.WithCancel(ctx)
	s.mirror = startMirror(ctx, cluster, types, home)
	s.http = &http.Server{Handler: guarded(s.routes()), ReadHeaderTimeout: 10 * time.Second, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = s.http.Serve(listener) }()
	return s, nil
}

// Close ends every request and watch.
func (s *Server) Close() error {
	s.stop()
	defer s.mirror.wait()
	return s.http.Close()
}

func (s *Server) routes() http.Handler {
	api := http.NewServeMux()
	api.HandleFunc("GET /api/stream", s.stream)
	api.HandleFunc("GET /api/log", s.log)
	api.Handle("GET /api/problems", answering(s.problems))
	api.Handle("GET /api/why", answering(s.why))
	api.Handle("GET /api/object", answering(s.object))
	api.Handle("GET /api/events", answering(s.events))
	api.Handle("GET /api/usage", answering(s.measure))

	all := http.NewServeMux()
	all.HandleFunc("GET /api/", func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+s.token)) != 1 {
			http.Error(w, "open the address that `proa ui` printed, with its token", http.StatusUnauthorized)
			return
		}
		api.ServeHTTP(w, r)
	})
	all.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, bundle, path.Join("dist", r.URL.Path))
	})
	return all
}

func guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Another site can point a name of its own at this address. The port may be a tunnel's.
		if name := (&url.URL{Host: r.Host}).Hostname(); name != "127.0.0.1" && name != "localhost" && name != "::1" {
			http.Error(w, "this page answers only as 127.0.0.1 or localhost", http.StatusMisdirectedRequest)
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func answering[T any](answer func(context.Context, url.Values) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := answer(r.Context(), r.URL.Query())
		if err != nil {
			fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value)
	}
}

// fail never passes on the cluster's 401, which the page would take for a wrong token.
func fail(w http.ResponseWriter, err error) {
	code := http.StatusBadGateway
	if apierrors.IsForbidden(err) {
		code = http.StatusForbidden
	} else if apierrors.IsNotFound(err) {
		code = http.StatusNotFound
	}
	http.Error(w, err.Error(), code)
}

// isRefusal tells an answer that will stand for a while from a failure to get one.
func isRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err)
}

func notServed(what string) error { return errors.New("the cluster does not serve " + what) }

// Package nodeapi is both ends of the connection from an API server to a node in another process.
package nodeapi

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/join"
)

// Port is where upstream's kubelet listens, and so where tools look.
const Port = 10250

// tokenReviewsPerSecond bounds what strangers can have a node ask of the server.
const tokenReviewsPerSecond = 50

// gate lets through the callers that the API server vouches for.
type gate struct {
	node   *join.Credential
	next   http.Handler
	tokens *rate.Limiter
}

// Serve answers on a listener, under the node's own certificate, until the server is closed.
func Serve(listener net.Listener, node *join.Credential, handler http.Handler, log *slog.Logger) *http.Server {
	server := &http.Server{
		Handler:           &gate{node, handler, rate.NewLimiter(tokenReviewsPerSecond, 2*tokenReviewsPerSecond)},
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 90 * time.Second, MaxHeaderBytes: 256 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{ // it ends only with Close
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return node.Certificate(), nil },
			MinVersion:     tls.VersionTLS12, ClientAuth: tls.RequestClientCert,
		}))
	}()
	return server
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	user, code := g.authenticate(r)
	if user == nil {
		http.Error(w, http.StatusText(code), code)
		return
	}
	asked := &authorizationv1.ResourceAttributes{Verb: "get", Version: "v1", Resource: "nodes", Subresource: "proxy", Name: g.node.Node}
	switch action, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/"); action {
	case "stats", "metrics":
		asked.Subresource = action
	case "healthz", "pods", "containerLogs":
	default:
		asked.Verb = "create" // even for a WebSocket, which begins with a GET
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: auth.CopyExtra[authorizationv1.ExtraValue](user.Extra), ResourceAttributes: asked,
	}}
	switch err := g.node.Call(r.Context(), http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews", review, review); {
	case err != nil:
		http.Error(w, "the node cannot ask the API server who may do this", http.StatusServiceUnavailable)
	case !review.Status.Allowed:
		http.Error(w, fmt.Sprintf("Forbidden (user=%s, verb=%s, resource=nodes, subresource=%s)", user.Username, asked.Verb, asked.Subresource), http.StatusForbidden)
	default:
		g.next.ServeHTTP(w, r)
	}
}

// authenticate returns the caller, or the status to refuse with.
func (g *gate) authenticate(r *http.Request) (*authenticationv1.UserInfo, int) {
	if leaf, err := verify(r.TLS, g.node.Authorities, x509.ExtKeyUsageClientAuth); err == nil {
		return &authenticationv1.UserInfo{Username: leaf.Subject.CommonName, Groups: append([]string{auth.GroupAuthenticated}, leaf.Subject.Organization...)}, 0
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "bearer") {
		return nil, http.StatusUnauthorized
	}
	if !g.tokens.Allow() {
		return nil, http.StatusTooManyRequests
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := g.node.Call(r.Context(), http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews", review, review); err != nil || !review.Status.Authenticated {
		return nil, http.StatusUnauthorized
	}
	return &review.Status.User, 0
}

// verify returns the peer's certificate, if one of some authorities signed it for one of some uses.
func verify(state *tls.ConnectionState, authorities *x509.CertPool, usages ...x509.ExtKeyUsage) (*x509.Certificate, error) {
	if len(state.PeerCertificates) == 0 {
		return nil, errors.New("it has no certificate")
	}
	leaf := state.PeerCertificates[0]
	_, err := leaf.Verify(x509.VerifyOptions{Roots: authorities, KeyUsages: usages})
	return leaf, err
}

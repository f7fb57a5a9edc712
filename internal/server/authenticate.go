package server

import (
	"context"
	"encoding/base64"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/authn"
)

const (
	protocolHeader = "Sec-Websocket-Protocol"
	// tokenProtocol carries the token of a browser, which can set no header on a WebSocket.
	tokenProtocol = "base64url.bearer.authorization.k8s.io."
)

var errUnauthorized = apierrors.NewUnauthorized("Unauthorized")

type identityKey struct{}

// authenticate tries the client's certificate, and then its token. A caller is anonymous
// only if it offers neither.
func (c *call) authenticate() (*auth.User, error) {
	token, certified := takeToken(c.r.Header), len(c.r.TLS.PeerCertificates) > 0
	if certified {
		if user := c.certifiedUser(); user != nil {
			return user, nil
		}
	}
	if token != "" {
		user, _, err := c.API.Authenticator.Token(c.ctx, token, nil)
		if err == nil {
			return user, nil
		}
		c.Log.Debug("refused a token", "from", c.r.RemoteAddr, "error", err)
	} else if !certified && c.API.Authenticator.AllowsAnonymous(c.Path) {
		return auth.Anonymous, nil
	}
	return nil, errUnauthorized
}

func (c *call) certifiedUser() *auth.User {
	remembered := c.r.Context().Value(identityKey{}).(*atomic.Pointer[authn.Peer])
	peer := remembered.Load()
	if peer == nil || c.Authority.Now().After(peer.Until) {
		var err error
		if peer, err = c.API.Authenticator.Certificate(c.r.TLS.PeerCertificates); err != nil {
			c.Log.Debug("refused a client certificate", "from", c.r.RemoteAddr, "error", err)
			return nil
		}
		remembered.Store(peer)
	}
	return peer.User(c.r.Header)
}

// takeToken returns a request's bearer token. One among the WebSocket protocols is taken
// out, so that it is neither echoed nor passed on.
func takeToken(header http.Header) (token string) {
	if offered := header[protocolHeader]; len(offered) > 0 {
		protocols := slices.DeleteFunc(strings.Split(strings.Join(offered, ","), ","), func(protocol string) bool {
			encoded, carries := strings.CutPrefix(strings.TrimSpace(protocol), tokenProtocol)
			if carries {
				decoded, _ := base64.RawURLEncoding.DecodeString(encoded) // what is left of a broken token is refused
				token = string(decoded)
			}
			return carries
		})
		header.Set(protocolHeader, strings.TrimSpace(strings.Join(protocols, ",")))
	}
	if scheme, rest, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(rest)
	}
	return token
}

// withIdentity gives a connection room to remember its certificate, which is too slow to
// verify for each request.
func withIdentity(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, identityKey{}, &atomic.Pointer[authn.Peer]{})
}

package server

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/auth"
)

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

// withIdentity gives a connection room to remember its caller.
func withIdentity(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, identityKey{}, &atomic.Pointer[identity]{})
}

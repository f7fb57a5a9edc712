package image

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// defaultStallLimit ends a pull that would otherwise hold up every Pod that wants its image.
const defaultStallLimit = 5 * time.Minute

// impatientTransport fails a request once its server has sent nothing for limit.
func impatientTransport(limit time.Duration) *http.Transport {
	transport := remote.DefaultTransport.(*http.Transport).Clone()
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn, limit}, nil
	}
	return transport
}

type impatientConn struct {
	net.Conn
	limit time.Duration
}

func (c impatientConn) Read(into []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, err
	}
	return c.Conn.Read(into)
}

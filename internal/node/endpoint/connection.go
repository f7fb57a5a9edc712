package endpoint

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// stallCheck is how often a client is tested for life while its input is not being taken.
const stallCheck = 5 * time.Second

// whileConnected returns a request whose context ends when its client goes. That of net/http
// no longer does once the connection is taken over.
func whileConnected(w http.ResponseWriter, r *http.Request) (http.ResponseWriter, *http.Request, context.CancelFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	return watchedResponse{w, cancel}, r.WithContext(ctx), cancel
}

type watchedResponse struct {
	http.ResponseWriter
	gone func()
}

// Hijack implements http.Hijacker.
func (w watchedResponse) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	return hijacked(watchedConn{conn, buffered.Reader, w.gone})
}

func hijacked(conn net.Conn) (net.Conn, *bufio.ReadWriter, error) {
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

type watchedConn struct {
	net.Conn
	reader io.Reader
	gone   func()
}

func (c watchedConn) Read(p []byte) (int, error)  { return c.check(c.reader.Read(p)) }
func (c watchedConn) Write(p []byte) (int, error) { return c.check(c.Conn.Write(p)) }

func (c watchedConn) Close() error {
	c.gone()
	return c.Conn.Close()
}

func (c watchedConn) check(n int, err error) (int, error) {
	if err != nil {
		c.gone()
	}
	return n, err
}

// watchedInput knows whether a command has stopped taking its input. The end of the connection
// is then stuck behind that input, and only a write can find that the client has gone.
type watchedInput struct {
	io.Reader
	stalled atomic.Bool
	reading sync.Mutex
}

func (in *watchedInput) Read(p []byte) (int, error) {
	in.reading.Lock()
	defer in.reading.Unlock()
	in.stalled.Store(false)
	n, err := in.Reader.Read(p)
	in.stalled.Store(err == nil)
	return n, err
}

// probe writes empty messages to a stream of the connection while the input is stalled.
func (in *watchedInput) probe(ctx context.Context, stream io.Writer) {
	ticker := time.NewTicker(stallCheck)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if in.stalled.Load() {
				_, _ = stream.Write(nil) // the connection notices a failure
			}
		case <-ctx.Done():
			return
		}
	}
}

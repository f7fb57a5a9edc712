package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/overload"
)

const (
	maxHeaderBytes = 128 << 10
	maxStreams     = 1000
	// streamWindow is how much of a body arrives before anyone reads it. A connection has room
	// for that on every stream, or the bodies of queued requests would block those of seated ones.
	streamWindow = 64 << 10
	// smallBody is the size up to which a body needs nothing but its request's seat.
	smallBody = streamWindow
	// A request takes more seats the more memory it holds until its client has read the answer.
	listSeats    = 4
	itemsPerSeat = 500
	bytesPerSeat = 64 << 10
	// longPage is the length from which encoding a list waits its turn for a processor.
	longPage = 32
)

var errBusy = apierrors.NewTooManyRequests("Too many requests, please try again later.", 1)

// hold is what a request has of the server's pools.
type hold struct {
	// user is whose share the seat and the body are.
	user               string
	seat, body, stream overload.Ticket

	// cutOff ends the transfers of a client that is slow to send or to read.
	cutOff *time.Timer
	// mu keeps it from firing once the seat is given back.
	mu     sync.Mutex
	seated bool
}

type connectionKey struct{}

func (s *Server) connected(ctx context.Context, conn net.Conn) context.Context {
	raw := conn.(*tls.Conn).NetConn().(*gatheringConn)
	raw.counted = s.connections.Add(raw)
	return withIdentity(context.WithValue(ctx, connectionKey{}, raw.counted), conn)
}

func connectionChanged(conn net.Conn, state http.ConnState) {
	secured := conn.(*tls.Conn)
	switch raw := secured.NetConn().(*gatheringConn); state {
	case http.StateActive:
		if !raw.gathers.Load() && secured.ConnectionState().NegotiatedProtocol == "h2" {
			raw.gathers.Store(true)
		}
	case http.StateClosed, http.StateHijacked: // an upgraded connection counts as a stream
		raw.counted.Remove()
	}
}

// countConnection follows authentication, whatever came of it.
func (c *call) countConnection() {
	connection := c.r.Context().Value(connectionKey{}).(*overload.Connection)
	if c.User != nil && c.User != auth.Anonymous {
		connection.Authenticated(c.User.Name)
	} else if connection.Unauthenticated() {
		c.w.Header().Set("Connection", "close")
	}
}

// enter waits for the request's share of the server. The caller must leave in any case.
func (c *call) enter() error {
	sender, party := c.shareholders()
	c.hold.user = party
	if c.Verb == "watch" && c.r.ContentLength != 0 && c.r.ProtoMajor > 1 {
		_ = c.r.Body.Close() // or it would stay buffered for as long as the watch lasts
	}
	passedOn := c.claimant != nil || c.connects() || strings.HasPrefix(c.Path, "/debug/pprof/") || c.Path == SnapshotPath
	if passedOn || c.Verb == "watch" {
		if c.pools.Streams.Acquire(c.ctx, &c.hold.stream, sender, 1) != nil {
			return errBusy
		}
	}
	if passedOn {
		return nil
	}
	pool := c.pool()
	if pool.Acquire(c.ctx, &c.hold.seat, c.hold.user, c.seats()) != nil {
		return errBusy
	}
	if c.r.Method != http.MethodGet || c.kind != nil && c.kind.Custom != nil { // it may call a webhook
		c.ctx = overload.WithTicket(c.ctx, &c.hold.seat)
	}
	w := c.w
	c.hold.seated = true
	c.hold.cutOff = time.AfterFunc(longestRequest+stalledAfter, func() {
		c.hold.mu.Lock()
		defer c.hold.mu.Unlock()
		if control, past := http.NewResponseController(w), time.Unix(1, 0); c.hold.seated {
			_, _ = control.SetReadDeadline(past), control.SetWriteDeadline(past) // both protocols support them
		}
	})
	return nil
}

// shareholders returns who really sent the request, and the party with whose seats it is served.
// A namespace's ServiceAccounts are one party, since whoever has one can mostly make more.
func (c *call) shareholders() (sender, party string) {
	if c.User == auth.Anonymous {
		address, _, _ := net.SplitHostPort(c.r.RemoteAddr) // it is a TCP address
		return address, address
	}
	sender = cmp.Or(c.impersonator, c.User).Name
	if account, is := auth.AccountOf(sender); is {
		return sender, strings.TrimSuffix(sender, account.Name)
	}
	return sender, sender
}

func (c *call) connects() bool { return specials[c.kind][c.Subresource].connect != nil }

func (c *call) pool() *overload.Pool {
	switch {
	case c.vital():
		return c.pools.Vital
	case c.r.Method == http.MethodGet || c.r.Method == http.MethodHead:
		return c.pools.Reads
	default:
		return c.pools.Writes
	}
}

// vital reports whether something would be taken for dead if the request had to wait.
func (c *call) vital() bool {
	switch c.kind {
	case nil:
		return strings.HasPrefix(c.Path, "/healthz") || strings.HasPrefix(c.Path, "/livez") || strings.HasPrefix(c.Path, "/readyz")
	case kinds.Lease:
		return c.Verb == "get" || c.Verb == "create" || c.Verb == "update" || c.Verb == "patch"
	case kinds.Node:
		return c.Verb != "watch" && c.Key.Name != "" && c.User.In(auth.GroupNodes)
	default:
		return false
	}
}

// seats judges a list by the whole collection, so it errs on the high side.
func (c *call) seats() int {
	switch {
	case c.kind == nil || c.kind.Transient:
		return 1
	case c.Key.Name != "":
		return 1 + c.API.View(c.kind.Collection()).Get(c.Key).Size()/bytesPerSeat
	case c.Verb == "create":
		return 1
	default:
		return listSeats + c.API.View(c.kind.Collection()).Len()/itemsPerSeat
	}
}

// makeRoomForBody comes before the first byte of a body is read.
func (c *call) makeRoomForBody() error {
	size := int(c.r.ContentLength)
	if size < 0 {
		size = api.MaxRequestBytes
	}
	if size > smallBody && c.pools.Bodies.Acquire(c.ctx, &c.hold.body, c.hold.user, size) != nil {
		return errBusy
	}
	return nil
}

// standUp gives back the seat. A watch does so once it has sent what there was at its start.
func (h *hold) standUp() {
	if h.cutOff == nil {
		return
	}
	h.cutOff.Stop()
	h.mu.Lock()
	h.seated, h.cutOff = false, nil
	h.mu.Unlock()
	h.seat.Release()
}

func (h *hold) leave() {
	h.standUp()
	h.body.Release()
	h.stream.Release()
}

// takeTurn keeps the lists that are being encoded to one for each processor, so that a flood of
// them leaves the controllers their share. The turn passes on whenever output is written.
func (c *call) takeTurn() (done func()) {
	w := c.w
	c.turns <- struct{}{}
	c.w = yieldingWriter{w, c.turns}
	return func() {
		c.w = w
		<-c.turns
	}
}

type yieldingWriter struct {
	http.ResponseWriter
	turns chan struct{}
}

func (w yieldingWriter) Write(data []byte) (int, error) {
	<-w.turns
	defer func() { w.turns <- struct{}{} }()
	return w.ResponseWriter.Write(data)
}

package engine

import (
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// patientListener gives up on clients that stop reading.
type patientListener struct {
	net.Listener
	patience time.Duration
}

func (l patientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return patientConn{conn, l.patience}, nil
}

type patientConn struct {
	net.Conn
	patience time.Duration
}

func (c patientConn) Write(data []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

// patientBody gives up on a client that stops sending its body.
type patientBody struct {
	io.ReadCloser
	patience time.Duration
	// multiplexed is set under HTTP/2, where a deadline strikes even while nobody reads.
	multiplexed bool

	mu sync.Mutex
	// control is nil once the body or the handler has ended. A transport may read on after either.
	control *http.ResponseController
}

func watchBody(w http.ResponseWriter, r *http.Request, patience time.Duration) *patientBody {
	b := &patientBody{ReadCloser: r.Body, patience: patience, multiplexed: r.ProtoMajor > 1, control: http.NewResponseController(w)}
	if !b.multiplexed {
		b.setDeadline(time.Now().Add(patience)) // The server reads what the handler does not.
	}
	return b
}

func (b *patientBody) Read(data []byte) (int, error) {
	b.setDeadline(time.Now().Add(b.patience))
	n, err := b.ReadCloser.Read(data)
	if b.multiplexed {
		b.setDeadline(time.Time{})
	}
	if err != nil {
		b.stop()
	}
	return n, err
}

func (b *patientBody) setDeadline(deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.control != nil {
		_ = b.control.SetReadDeadline(deadline) // If the connection is gone, reading says so.
	}
}

func (b *patientBody) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.control = nil
}

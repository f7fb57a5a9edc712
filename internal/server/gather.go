package server

import (
	"net"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/proa-project/proa/internal/overload"
)

// maxGathered is how much may wait before a writer has to.
const maxGathered = 256 << 10

var gatherBuffers = sync.Pool{New: func() any { return new([]byte) }}

// gatheringListener accepts gatheringConns.
type gatheringListener struct{ net.Listener }

func (l gatheringListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &gatheringConn{Conn: accepted}
	c.room.L = &c.mu
	return c, nil
}

// gatheringConn sends with one system call whatever was written while the last was under
// way. HTTP/2 otherwise makes one for each frame, which is most of what a busy server does.
type gatheringConn struct {
	net.Conn
	// gathers is set for HTTP/2 alone, where closing the connection ends no response.
	gathers atomic.Bool
	counted *overload.Connection

	mu      sync.Mutex
	room    sync.Cond
	waiting *[]byte
	sending bool
	err     error
}

func (c *gatheringConn) Write(data []byte) (int, error) {
	if !c.gathers.Load() {
		return c.Conn.Write(data)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.err == nil && c.waiting != nil && len(*c.waiting) >= maxGathered {
		c.room.Wait()
	}
	if c.err != nil {
		return 0, c.err
	}
	if c.waiting == nil {
		c.waiting = gatherBuffers.Get().(*[]byte)
	}
	if *c.waiting = append(*c.waiting, data...); !c.sending {
		c.sending = true
		go c.send()
	}
	return len(data), nil
}

func (c *gatheringConn) send() {
	runtime.Gosched() // let whoever else has something to write go first
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.waiting != nil && c.err == nil {
		batch := c.waiting
		c.waiting = nil
		c.room.Broadcast()
		c.mu.Unlock()
		_, err := c.Conn.Write(*batch)
		*batch = (*batch)[:0]
		gatherBuffers.Put(batch)
		c.mu.Lock()
		c.err = err
	}
	c.sending = false
	c.room.Broadcast()
}

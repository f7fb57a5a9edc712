package overload

import (
	"container/list"
	"io"
	"sync"
	"sync/atomic"
)

const (
	// maxStrangers limits the connections on which nobody has authenticated yet.
	maxStrangers          = 1024
	maxConnectionsPerUser = 4096
	// After this many requests without credentials such a connection is asked to end, and
	// after twice as many it is closed.
	strangerRequests = 25
)

// Connections limits how many connections each user has, and all strangers together. It makes
// room by closing their oldest, so that idle connections cannot lock anyone out.
type Connections struct {
	mu sync.Mutex
	// byUser has the strangers under "".
	byUser map[string]*list.List
}

// Connection is one that Connections counts.
type Connection struct {
	all       *Connections
	closer    io.Closer
	known     atomic.Bool
	anonymous atomic.Int32

	user string
	// place is nil once it is no longer counted.
	place *list.Element
}

// Add counts a new connection.
func (all *Connections) Add(closer io.Closer) *Connection {
	c := &Connection{all: all, closer: closer}
	all.mu.Lock()
	defer all.mu.Unlock()
	c.join("", maxStrangers)
	return c
}

func (c *Connection) join(user string, limit int) {
	if c.all.byUser == nil {
		c.all.byUser = map[string]*list.List{}
	}
	if c.all.byUser[user] == nil {
		c.all.byUser[user] = list.New()
	}
	peers := c.all.byUser[user]
	if c.user, c.place = user, peers.PushBack(c); peers.Len() > limit {
		oldest := peers.Front().Value.(*Connection)
		oldest.leave()
		_ = oldest.closer.Close() // whoever serves it will notice
	}
}

func (c *Connection) leave() {
	if c.place == nil {
		return
	}
	peers := c.all.byUser[c.user]
	if peers.Remove(c.place); peers.Len() == 0 {
		delete(c.all.byUser, c.user)
	}
	c.place = nil
}

// Authenticated counts the connection as that of the first user to send a request on it.
func (c *Connection) Authenticated(user string) {
	if c.known.Load() || c.known.Swap(true) {
		return
	}
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.place != nil {
		c.leave()
		c.join(user, maxConnectionsPerUser)
	}
}

// Unauthenticated counts a request from nobody, and reports whether to ask the client to go.
func (c *Connection) Unauthenticated() (dismiss bool) {
	if c.known.Load() {
		return false
	}
	n := c.anonymous.Add(1)
	if n > 2*strangerRequests {
		_ = c.closer.Close() // whoever serves it will notice
	}
	return n >= strangerRequests
}

// Remove stops counting the connection.
func (c *Connection) Remove() {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	c.leave()
}

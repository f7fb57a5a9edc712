// Package engine serves HTTP by tables. It knows nothing of the API.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// The ports that sockets are given, which are below the kernel's ephemeral ones.
const (
	firstPort = 10600
	lastPort  = 14999
)

const (
	defaultPatience = time.Minute
	dialTimeout     = 5 * time.Second
	// idleTimeout is how long a connection may wait for its next request.
	idleTimeout = 2 * time.Minute
	// drainTimeout is how long requests may go on at a port that is no longer served.
	drainTimeout   = 30 * time.Second
	maxHeaderBytes = 64 << 10
	maxConnections = 8192
)

// Sockets makes listening sockets. One may outlast its listener, so that clients wait for a
// restart and are not refused.
type Sockets interface {
	// Listen fails with ErrTaken if another port might do.
	Listen(port int32) (net.Listener, error)
	// Release makes a port refuse connections until Listen is called for it again.
	Release(port int32) error
}

// ErrTaken says that another program has a port.
var ErrTaken = errors.New("the port is taken")

// Config describes an engine.
type Config struct {
	Sockets Sockets
	// Dial, if set, replaces the way that backends are reached.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Patience is how long a client may take over its headers, or stall within a body. Zero
	// means a minute.
	Patience time.Duration
	Log      *slog.Logger
}

// Owner is the object that a set of ports is served for.
type Owner struct {
	Resource object.Resource
	Key      object.Key
}

// Program is all that is served for an owner.
type Program struct {
	Ports []*table.Port
	// Pools has the endpoints of the Services that Ports lead to.
	Pools map[object.Key]*Pool
	// Earlier maps the number of a Port to the socket that it had before a restart.
	Earlier map[int32]int32
	// Reserved sockets are given to no other Port.
	Reserved map[int32]bool
}

// Engine serves programs. It holds nothing until it is given one.
type Engine struct {
	config     Config
	errorLog   *log.Logger
	http1, h2c *http.Transport
	// mirrors has a place for each copy of a request that may be under way.
	mirrors chan struct{}
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	owners map[Owner]map[int32]*socket
	inUse  map[int32]bool
}

// New returns an engine that serves nothing yet.
func New(config Config) *Engine {
	config.Patience = cmp.Or(config.Patience, defaultPatience)
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: dialTimeout}).DialContext
	}
	transport := func() *http.Transport {
		return &http.Transport{
			DialContext: config.Dial, DisableCompression: true, MaxIdleConnsPerHost: 128, IdleConnTimeout: idleTimeout,
			ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: 4 * maxHeaderBytes,
		}
	}
	e := &Engine{
		config: config, http1: transport(), h2c: transport(), mirrors: make(chan struct{}, maxMirrors),
		errorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
		owners:   map[Owner]map[int32]*socket{}, inUse: map[int32]bool{},
	}
	e.h2c.Protocols = new(http.Protocols)
	e.h2c.Protocols.SetUnencryptedHTTP2(true)
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

// Serve replaces an owner's program, and returns the socket of each Port by its number. Ports
// that stay keep their sockets and connections. One that fails holds up no other.
func (e *Engine) Serve(owner Owner, program Program) (sockets map[int32]int32, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.ctx.Err(); err != nil {
		return nil, err
	}
	before, now := e.owners[owner], map[int32]*socket{}
	sockets = map[int32]int32{}
	for _, port := range program.Ports {
		routing := &routing{Port: port, pools: program.Pools}
		s := before[port.Number]
		if s != nil {
			s.routing.Store(routing)
		} else {
			var failure error
			if s, failure = e.open(routing, program); failure != nil {
				err = errors.Join(err, fmt.Errorf("cannot listen for port %d: %w", port.Number, failure))
				continue
			}
		}
		now[port.Number], sockets[port.Number] = s, s.number
	}
	for number, s := range before {
		if now[number] == nil {
			delete(e.inUse, s.number)
			s.retire()
		}
	}
	if e.owners[owner] = now; len(now) == 0 {
		delete(e.owners, owner)
	}
	return sockets, err
}

// open prefers the lowest free socket, so that those kept for restarts stay few.
func (e *Engine) open(routing *routing, program Program) (*socket, error) {
	earlier := program.Earlier[routing.Number]
	candidates := func(yield func(int32) bool) {
		if earlier >= firstPort && earlier <= lastPort && !yield(earlier) {
			return
		}
		for number := int32(firstPort); number <= lastPort; number++ {
			if !program.Reserved[number] && !yield(number) {
				return
			}
		}
	}
	for number := range candidates {
		if e.inUse[number] {
			continue
		}
		listener, err := e.config.Sockets.Listen(number)
		if errors.Is(err, ErrTaken) {
			continue
		} else if err != nil {
			return nil, err
		}
		e.inUse[number] = true
		return e.newSocket(number, listener, routing), nil
	}
	return nil, fmt.Errorf("ports %d to %d are all taken", firstPort, lastPort)
}

// Serving returns the keys of the owners of one resource, in order.
func (e *Engine) Serving(resource object.Resource) []object.Key {
	e.mu.Lock()
	defer e.mu.Unlock()
	var keys []object.Key
	for owner := range e.owners {
		if owner.Resource == resource {
			keys = append(keys, owner.Key)
		}
	}
	slices.SortFunc(keys, func(a, b object.Key) int { return cmp.Compare(a.String(), b.String()) })
	return keys
}

// Close ends every connection, after a moment for the requests under way. It releases no socket.
func (e *Engine) Close() error {
	const moment = 2 * time.Second
	e.mu.Lock()
	defer e.mu.Unlock()
	var draining sync.WaitGroup
	for _, sockets := range e.owners {
		for _, s := range sockets {
			draining.Go(func() { s.drain(moment) })
		}
	}
	draining.Wait()
	clear(e.owners)
	e.cancel()
	e.running.Wait()
	e.http1.CloseIdleConnections()
	e.h2c.CloseIdleConnections()
	return nil
}

package loop

import (
	"slices"
	"sync"
	"time"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
)

const (
	// maxWritesUnderWay is enough to fill one sync while the next is prepared. With more, a client's
	// request would only wait longer, for a processor and then for the commits ahead of its own.
	maxWritesUnderWay = 512
	// gatePatience is how long writes count as under way. After that they are waiting for
	// something, such as a webhook, which the others need not wait for.
	gatePatience = 100 * time.Millisecond
)

// gate lets the writes of a loop's components through at the pace of the store. Components take
// turns, so each waits for one call of a busy controller and not for its whole backlog.
type gate struct {
	driver driver

	mu       sync.Mutex
	underWay int
	// waiting has each lane that is not empty, the next one first.
	waiting []*lane
}

// lane holds one component's calls.
type lane struct{ calls []gatedCall }

type gatedCall struct {
	writes int
	run    func()
}

// send has run make some writes soon. Those of Leases never wait, since a late one costs a node
// its health or a leader its term. Events go ahead in their lane, or they would pile up behind
// the writes that cause them.
func (g *gate) send(l *lane, writes []client.Write, run func()) {
	only := func(kind *kinds.Kind) bool {
		return !slices.ContainsFunc(writes, func(w client.Write) bool { return w.Resource != kind.Resource() })
	}
	if only(kinds.Lease) {
		g.driver.spawn(run)
		return
	}
	call := gatedCall{len(writes), run}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(l.calls) == 0 {
		g.waiting = append(g.waiting, l)
	}
	if only(kinds.Event) {
		l.calls = slices.Insert(l.calls, 0, call)
	} else {
		l.calls = append(l.calls, call)
	}
	g.startAll()
}

func (g *gate) startAll() {
	for call, found := g.next(); found; call, found = g.next() {
		g.driver.spawn(func() { g.work(call) })
	}
}

func (g *gate) next() (call gatedCall, found bool) {
	if len(g.waiting) == 0 || g.underWay >= maxWritesUnderWay {
		return call, false
	}
	l := g.waiting[0]
	call, l.calls[0] = l.calls[0], gatedCall{}
	if g.waiting, l.calls = g.waiting[1:], l.calls[1:]; len(l.calls) > 0 {
		g.waiting = append(g.waiting, l)
	} else {
		l.calls = nil
	}
	g.underWay += call.writes
	return call, true
}

// work goes on with a waiting call if there is one, since its stack has grown to fit by then.
func (g *gate) work(call gatedCall) {
	for found := true; found; {
		counted := call.writes
		stop := g.driver.AfterFunc(gatePatience, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.underWay, counted = g.underWay-counted, 0
			g.startAll()
		})
		call.run()
		stop()
		g.mu.Lock()
		g.underWay, counted = g.underWay-counted, 0
		call, found = g.next()
		g.startAll()
		g.mu.Unlock()
	}
}

package overload

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrBusy means that a request is refused for now.
var ErrBusy = errors.New("too many requests")

// Pool shares out seats between users. It is safe for concurrent use.
type Pool struct {
	Name           string
	size, mostEach int
	queueLength    int
	longestWait    time.Duration

	mu    sync.Mutex
	stats Stats
	// parked counts the requests that wait, in a queue or having stepped aside.
	parked int
	flows  map[string]*flow
	// turns holds the flows that have a queue, the one served longest ago first.
	turns []*flow
	// spare saves an allocation for a user who sends one request at a time.
	spare *flow
}

// Stats describe a pool now, and count its refusals so far.
type Stats struct {
	Seats, Queued       int
	QueueFull, TimedOut int
}

// flow is one user's part of a pool.
type flow struct {
	user         string
	held, parked int
	queue        []*waiter
}

type waiter struct {
	seats   int
	granted chan struct{}
}

// Ticket is a request's hold on a pool. The zero value holds nothing. It must not be copied.
type Ticket struct {
	pool *Pool
	flow *flow
	// seats is guarded by the pool, and is 0 once the request has stepped aside.
	seats int
}

// Acquire fills in t once the user has the seats, of which it takes at most an eighth of the
// pool. It returns ErrBusy if the user's queue is full, or the wait is too long for the pool or ctx.
func (p *Pool) Acquire(ctx context.Context, t *Ticket, user string, seats int) error {
	seats = max(1, min(seats, p.size/8))
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.flowOf(user)
	if len(p.turns) == 0 && p.fits(f, seats) {
		p.seat(f, seats)
	} else if !p.await(ctx, f, seats) {
		p.settle(f)
		return ErrBusy
	}
	*t = Ticket{p, f, seats}
	return nil
}

func (p *Pool) flowOf(user string) *flow {
	f := p.flows[user]
	if f != nil {
		return f
	}
	if f, p.spare = p.spare, nil; f == nil {
		f = &flow{}
	}
	if p.flows == nil {
		p.flows = map[string]*flow{}
	}
	f.user, p.flows[user] = user, f
	return f
}

// fits is the rule: a user may take no more than it leaves.
func (p *Pool) fits(f *flow, seats int) bool {
	return f.held+seats <= min(p.size-p.stats.Seats, p.mostEach)
}

func (p *Pool) mayPark(f *flow) bool { return f.parked < p.queueLength-p.parked }

func (p *Pool) seat(f *flow, seats int) { f.held, p.stats.Seats = f.held+seats, p.stats.Seats+seats }
func (p *Pool) park(f *flow, n int)     { f.parked, p.parked = f.parked+n, p.parked+n }

// await reports whether the seats were granted. It lets go of the lock while it waits.
func (p *Pool) await(ctx context.Context, f *flow, seats int) bool {
	w, room := &waiter{seats, make(chan struct{})}, p.mayPark(f)
	if f.queue = append(f.queue, w); len(f.queue) == 1 {
		p.turns = append(p.turns, f)
	}
	p.park(f, +1)
	p.stats.Queued++
	if p.dispatch(); room {
		p.mu.Unlock()
		select {
		case <-w.granted:
		case <-ctx.Done():
		case <-time.After(p.longestWait):
		}
		p.mu.Lock()
	}
	select {
	case <-w.granted:
		return true
	default:
	}
	if p.dequeue(f, slices.Index(f.queue, w)); room {
		p.stats.TimedOut++
	} else {
		p.stats.QueueFull++
	}
	return false
}

// dequeue also sends the flow to the back of the line.
func (p *Pool) dequeue(f *flow, i int) {
	f.queue = slices.Delete(f.queue, i, i+1)
	p.park(f, -1)
	p.stats.Queued--
	if p.turns = slices.DeleteFunc(p.turns, func(other *flow) bool { return other == f }); len(f.queue) > 0 {
		p.turns = append(p.turns, f)
	}
}

// dispatch serves whoever holds least. If that user's request does not fit, the others wait
// too, or small requests would starve a large one.
func (p *Pool) dispatch() {
	for len(p.turns) > 0 {
		f := slices.MinFunc(p.turns, func(a, b *flow) int { return a.held - b.held })
		w := f.queue[0]
		if !p.fits(f, w.seats) {
			return
		}
		p.seat(f, w.seats)
		p.dequeue(f, 0)
		close(w.granted)
	}
}

// settle follows a request's leaving.
func (p *Pool) settle(f *flow) {
	if p.dispatch(); f.held == 0 && f.parked == 0 {
		delete(p.flows, f.user)
		p.spare = f
	}
}

// Stats returns the pool's figures.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// Release gives back what the ticket holds.
func (t *Ticket) Release() {
	p := t.pool
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.flow == nil {
		return
	}
	if p.seat(t.flow, -t.seats); t.seats == 0 {
		p.park(t.flow, -1)
	}
	p.settle(t.flow)
	t.flow, t.seats = nil, 0
}

type ticketKey struct{}

// WithTicket lets StepAside find a request's ticket.
func WithTicket(ctx context.Context, t *Ticket) context.Context {
	return context.WithValue(ctx, ticketKey{}, t)
}

// StepAside gives up the seats of a request that is about to wait for another server, which may
// call back as the same user. From then on the request counts against its user's queue.
func StepAside(ctx context.Context) {
	t, _ := ctx.Value(ticketKey{}).(*Ticket)
	if t == nil || t.pool == nil {
		return
	}
	p := t.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	// A full queue must still drain, so those who had a seat get a little more room.
	if f := t.flow; t.seats > 0 && f.parked < p.queueLength-p.parked+2*min(p.size, p.queueLength) {
		p.seat(f, -t.seats)
		p.park(f, +1)
		t.seats = 0
		p.dispatch()
	}
}

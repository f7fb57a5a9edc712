package overload

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

// fill takes single seats until the user is refused.
func fill(p *Pool, user string) (held []*Ticket) {
	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	for t := new(Ticket); p.Acquire(impatient, t, user, 1) == nil; t = new(Ticket) {
		held = append(held, t)
	}
	return held
}

// queue returns once a request waits. Its ticket arrives when it is seated.
func queue(t *testing.T, p *Pool, user string, seats int) <-chan *Ticket {
	before, seated := p.Stats().Queued, make(chan *Ticket, 1)
	go func() {
		if ticket := new(Ticket); p.Acquire(t.Context(), ticket, user, seats) == nil {
			seated <- ticket
		}
	}()
	for p.Stats().Queued == before {
		runtime.Gosched()
	}
	return seated
}

func patient(size int) *Pool {
	return &Pool{size: size, mostEach: size, queueLength: 8, longestWait: time.Hour}
}

func TestNobodyTakesMoreThanIsLeft(t *testing.T) {
	p := patient(16)
	var all []*Ticket
	for i, want := range []int{8, 4, 2, 1, 1, 0} {
		held := fill(p, fmt.Sprint(i))
		if all = append(all, held...); len(held) != want {
			t.Errorf("user %d got %d seats, want %d", i, len(held), want)
		}
	}
	for _, ticket := range all {
		ticket.Release()
		ticket.Release()
	}
	if p.Stats().Seats != 0 || p.parked != 0 || len(p.flows)+len(p.turns) != 0 {
		t.Errorf("something is left: %+v", p)
	}
}

func TestAFreedSeatGoesToWhoeverHoldsLeast(t *testing.T) {
	p := patient(2)
	first := fill(p, "flood")
	fill(p, "other")
	queue(t, p, "other", 1)
	newcomer := queue(t, p, "newcomer", 1)
	first[0].Release()
	<-newcomer
	if got := p.Stats(); got.Seats != 2 || got.Queued != 1 {
		t.Errorf("%+v", got)
	}
}

func TestAFullQueueRefusesItsOwnerAlone(t *testing.T) {
	p := patient(1)
	held := fill(p, "flood")
	for range 4 {
		queue(t, p, "flood", 1)
	}
	if err := p.Acquire(t.Context(), new(Ticket), "flood", 1); !errors.Is(err, ErrBusy) || p.Stats().QueueFull != 1 {
		t.Errorf("got %v with %+v", err, p.Stats())
	}
	other := queue(t, p, "other", 1)
	queue(t, p, "third", 1)
	held[0].Release() // the flood has waited longest, but gets only one turn
	if len(other) != 0 || p.turns[0].user != "other" {
		t.Errorf("next is %s", p.turns[0].user)
	}
}

func TestAWaitEnds(t *testing.T) {
	p := &Pool{size: 1, mostEach: 1, queueLength: 8, longestWait: time.Nanosecond}
	fill(p, "a")
	if err := p.Acquire(t.Context(), new(Ticket), "b", 1); !errors.Is(err, ErrBusy) || p.Stats().Queued != 0 {
		t.Errorf("got %v with %+v", err, p.Stats())
	}
}

func TestSteppingAsideIsBounded(t *testing.T) {
	p := patient(1)
	var all []*Ticket
	for held := fill(p, "a"); len(held) > 0; held = fill(p, "a") {
		if all = append(all, held[0]); len(all) > p.queueLength {
			t.Fatal("there is no end to it")
		}
		StepAside(WithTicket(t.Context(), held[0]))
	}
	for _, ticket := range all {
		ticket.Release()
	}
	if len(all) < 2 || p.parked != 0 || len(p.flows) != 0 {
		t.Errorf("after %d requests: %+v", len(all), p)
	}
}

func TestLimits(t *testing.T) {
	var o Options
	pools := NewPools(o)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.AddFlags(flags)
	for pool, want := range map[*Pool]int{pools.Reads: 200, pools.Writes: 100, pools.Streams: streamsPerUser} {
		if got := len(fill(pool, "a")); got != want {
			t.Errorf("one user has %d of %s, want %d", got, pool.Name, want)
		}
	}
	if flags.Set("max-requests-inflight", "-1") == nil || flags.Set("max-requests-inflight", "0") != nil || NewPools(o).Reads.size != unlimited {
		t.Errorf("-1 must be refused, and 0 set no limit: %+v", o)
	}
}

func TestAnUncontendedRequestAllocatesNothing(t *testing.T) {
	p, ticket := patient(8), new(Ticket)
	if n := testing.AllocsPerRun(100, func() {
		_ = p.Acquire(context.Background(), ticket, "a", 1)
		ticket.Release()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

type socket struct{ closed bool }

func (s *socket) Close() error { s.closed = true; return nil }

func TestStrangersMakeRoomAmongThemselves(t *testing.T) {
	var all Connections
	known, sockets := &socket{}, make([]socket, maxStrangers+1)
	all.Add(known).Authenticated("a")
	var last *Connection
	for i := range sockets {
		last = all.Add(&sockets[i])
	}
	if known.closed || !sockets[0].closed || sockets[1].closed {
		t.Errorf("closed: known %v, oldest %v, next %v", known.closed, sockets[0].closed, sockets[1].closed)
	}
	for n := 1; n <= 2*strangerRequests+1; n++ {
		if dismissed := last.Unauthenticated(); dismissed != (n >= strangerRequests) || sockets[maxStrangers].closed != (n > 2*strangerRequests) {
			t.Fatalf("request %d: dismissed %v, closed %v", n, dismissed, sockets[maxStrangers].closed)
		}
	}
}

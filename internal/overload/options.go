// Package overload shares the server fairly when there is more to do than it can.
//
// Each thing that can run out is a Pool, and every pool has one rule: nobody may hold more
// than is left for others. So one user gets at most half, and a newcomer finds room.
package overload

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/spf13/pflag"
)

const (
	defaultReads  = 400
	defaultWrites = 200
	vitalSeats    = 200
	// queueLength is each pool's, so a user has half of it.
	queueLength = 2000
	longestWait = 15 * time.Second

	bodyBytes      = 32 << 20
	streams        = 50000
	streamsPerUser = 2500
)

// Options are the flags. The zero value asks for every default.
type Options struct{ reads, writes limit }

// AddFlags declares them.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.reads, o.writes = defaultReads, defaultWrites
	flags.Var(&o.reads, "max-requests-inflight", "serve this many reads at once, and half as many for one user; 0 sets no limit")
	flags.Var(&o.writes, "max-mutating-requests-inflight", "serve this many writes at once, and half as many for one user; 0 sets no limit")
}

// limit is zero until it is set, so it spells a flag's 0 as unlimited.
type limit int

const unlimited = math.MaxInt32

func (*limit) Type() string     { return "int" }
func (l *limit) String() string { return strconv.Itoa(int(*l % unlimited)) }

func (l *limit) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return errors.New("it must be a number, or 0 for no limit")
	}
	*l = limit(cmp.Or(n, unlimited))
	return nil
}

// Pools are all that one server shares out.
type Pools struct {
	Reads, Writes *Pool
	// Vital has seats for heartbeats, Leases and health checks, which other traffic cannot take.
	Vital *Pool
	// Bodies counts the bytes of large request bodies.
	Bodies *Pool
	// Streams counts watches and other long requests. It has no queue.
	Streams *Pool
}

// NewPools returns empty pools.
func NewPools(o Options) Pools {
	queued := func(name string, size int) *Pool {
		return &Pool{Name: name, size: size, mostEach: size, queueLength: queueLength, longestWait: longestWait}
	}
	return Pools{
		Reads:   queued("reads", int(cmp.Or(o.reads, defaultReads))),
		Writes:  queued("writes", int(cmp.Or(o.writes, defaultWrites))),
		Vital:   queued("vital", vitalSeats),
		Bodies:  queued("bodies", bodyBytes),
		Streams: &Pool{Name: "streams", size: streams, mostEach: streamsPerUser},
	}
}

// All lists them.
func (p Pools) All() []*Pool { return []*Pool{p.Reads, p.Writes, p.Vital, p.Bodies, p.Streams} }

// Package loop runs components. A component declares what it watches and turns the current
// state into plans; loop owns the queues, timers, retries and goroutines. On the real clock
// work runs in parallel. On the virtual clock the same code runs on one goroutine in an
// order drawn from a seed, so that one seed gives one history.
package loop

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"log/slog"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/proa-project/proa/internal/client"
)

// Clock tells the time and runs functions later.
type Clock interface {
	Now() time.Time
	// AfterFunc runs fn after d unless stop is called first.
	AfterFunc(d time.Duration, fn func()) (stop func())
}

// driver is what differs between the real and the virtual clock.
type driver interface {
	Clock
	// afterRoutine is AfterFunc for a plan that is Routine.
	afterRoutine(d time.Duration, fn func()) (stop func())
	// spawn runs task soon, and not within the caller.
	spawn(task func())
	// halt returns once no task runs or will run.
	halt()
}

// Loop runs the components of one process's part of a cluster.
type Loop struct {
	// Unheard, if set before any component runs, picks out the events that are not worth recording.
	Unheard func(Event) bool

	driver driver
	gate   *gate // nil on the virtual clock, which makes one call at a time
	log    *slog.Logger
	ctx    context.Context
	cancel context.CancelFunc

	faults        atomic.Pointer[Faults]
	lastEventName atomic.Int64

	// turns is held for reading while a component's own code runs.
	turns sync.RWMutex

	mu     sync.Mutex
	random *mathrand.Rand
	actors []*actor
	named  map[string]*actor
}

// NewReal returns a loop on the wall clock, seeded by the operating system.
func NewReal(log *slog.Logger) *Loop {
	var seed [32]byte
	_, _ = rand.Read(seed[:]) // never fails
	l := newLoop(&realDriver{}, seed, log)
	l.gate = &gate{driver: l.driver}
	return l
}

func newLoop(d driver, seed [32]byte, log *slog.Logger) *Loop {
	l := &Loop{driver: d, log: log, named: map[string]*actor{}, random: mathrand.New(mathrand.NewChaCha8(seed))}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	return l
}

func expandSeed(seed uint64) (expanded [32]byte) {
	binary.LittleEndian.PutUint64(expanded[:], seed)
	return expanded
}

// Now implements Clock.
func (l *Loop) Now() time.Time { return l.driver.Now() }

// AfterFunc implements Clock.
func (l *Loop) AfterFunc(d time.Duration, fn func()) (stop func()) { return l.driver.AfterFunc(d, fn) }

// Uint64 returns the loop's next random number. It may be called from any goroutine.
func (l *Loop) Uint64() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.random.Uint64()
}

// Component sets up its queues and watches on env. It keeps all its state in values made
// by that call, because it is called again for each restart. Everything that it hands to
// env, except effects, then runs one at a time, and needs no locks.
type Component func(env *Env)

// Run starts a component. Its name is for logs, and for stopping and starting it. It takes
// the place of any that has the name already.
func (l *Loop) Run(name string, c client.Client, component Component) {
	l.mu.Lock()
	a := l.named[name]
	if a == nil {
		a = &actor{loop: l, name: name}
		l.named[name], l.actors = a, append(l.actors, a)
	}
	l.mu.Unlock()
	a.post(func() {
		a.next, a.stopped = &life{c, component}, false
		a.restart()
	})
}

// Restart makes the named component lose its memory and start again, as after a crash. It
// reports whether there is one.
func (l *Loop) Restart(name string) bool { return l.tell(name, (*actor).restart) }

// Stop ends the named component as a crash would, until Resume. It reports whether there is one.
func (l *Loop) Stop(name string) bool {
	return l.tell(name, func(a *actor) {
		a.stopped = true
		a.restart()
	})
}

// Resume starts a stopped component afresh. It reports whether there is one of that name.
func (l *Loop) Resume(name string) bool {
	return l.tell(name, func(a *actor) {
		if a.stopped {
			a.stopped = false
			a.restart()
		}
	})
}

func (l *Loop) tell(name string, order func(*actor)) bool {
	l.mu.Lock()
	a := l.named[name]
	l.mu.Unlock()
	if a != nil {
		a.post(func() { order(a) })
	}
	return a != nil
}

// Hold keeps every component from deciding until release is called. No component may call it.
func (l *Loop) Hold() (release func()) {
	l.turns.Lock()
	return l.turns.Unlock
}

// Jumps reports whether the clock is virtual, so that Routine wake-ups come late.
func (l *Loop) Jumps() bool {
	_, onWall := l.driver.(*realDriver)
	return !onWall
}

func (l *Loop) running() []*actor {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.actors
}

// Close stops every component, and returns when nothing of theirs runs.
func (l *Loop) Close() {
	l.cancel()
	l.driver.halt()
	for _, a := range l.running() {
		if a.env != nil {
			a.env.stop()
		}
	}
}

// Components returns the names of the components, in the order in which they were started.
func (l *Loop) Components() []string {
	var names []string
	for _, a := range l.running() {
		names = append(names, a.name)
	}
	return names
}

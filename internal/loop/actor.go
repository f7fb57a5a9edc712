package loop

import (
	"sync"
	"sync/atomic"

	"github.com/proa-project/proa/internal/client"
)

// decisionsPerTurn bounds how long a component goes without reading its inbox.
const decisionsPerTurn = 16

// actor runs one component's code, one piece at a time. It has a goroutine only while
// there is something to do.
type actor struct {
	loop *Loop
	name string
	work Work

	// These belong to whichever task is taking the actor's turn.
	life
	next    *life // from the next start on
	stopped bool
	env     *Env
	outside int // writes and effects under way

	// doubts counts the writes whose outcome is unknown, until a barrier has settled it.
	doubts atomic.Int64

	mu    sync.Mutex
	inbox []func()
	awake bool
}

type life struct {
	client    client.Client
	component Component
}

// post runs fn in the actor's next turn. It may be called from any goroutine.
func (a *actor) post(fn func()) {
	a.mu.Lock()
	a.inbox = append(a.inbox, fn)
	asleep := !a.awake
	a.awake = true
	a.mu.Unlock()
	if asleep {
		a.loop.driver.spawn(a.turn)
	}
}

func (a *actor) turn() {
	a.loop.turns.RLock()
	defer a.loop.turns.RUnlock()
	a.mu.Lock()
	inbox := a.inbox
	a.inbox = nil
	a.mu.Unlock()
	for _, fn := range inbox {
		fn()
	}
	more := a.env != nil && a.env.decide(decisionsPerTurn)

	a.mu.Lock()
	a.awake = more || len(a.inbox) > 0
	again := a.awake
	a.mu.Unlock()
	if again {
		a.loop.driver.spawn(a.turn)
	}
}

func (a *actor) start() {
	if a.stopped {
		return
	}
	if a.next != nil {
		a.life, a.next = *a.next, nil
	}
	a.env = newEnv(a)
	a.component(a.env)
	a.env.starting = false
	// The last life's writes may be missing from the view that this one would decide on.
	if env, doubts := a.env, a.doubts.Load(); doubts > 0 {
		env.unsynced++
		env.barrier(func() {
			a.doubts.Add(-doubts)
			env.unsynced--
		})
	}
}

// restart lets the old life's writes and effects end first, as a crash would.
func (a *actor) restart() {
	if a.env != nil {
		a.env.stop()
		a.env = nil
		a.work.Waiting.Store(0)
	}
	if a.outside == 0 {
		a.start()
	}
}

// offload runs work outside the actor, then then within it unless env has stopped.
func (a *actor) offload(env *Env, work, then func()) {
	a.outside++
	a.loop.driver.spawn(func() {
		if env.ctx.Err() == nil {
			work()
		}
		a.post(func() {
			a.outside--
			if env.ctx.Err() == nil {
				then()
			} else if a.env == nil && a.outside == 0 {
				a.start()
			}
		})
	})
}

package loop

import (
	"sync"
	"sync/atomic"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

// decisionsPerTurn bounds how long a component goes without reading its inbox.
const decisionsPerTurn = 16

const pooledMessages = 1024

// actor runs one component's code, one piece at a time. It has a goroutine only while
// there is something to do.
type actor struct {
	loop *Loop
	name string
	work Work
	lane lane

	// These belong to whichever task is taking the actor's turn.
	life
	next    *life // from the next start on
	stopped bool
	env     *Env
	outside int // writes and effects under way

	// doubts counts the writes whose outcome is unknown, until a barrier has settled it.
	doubts atomic.Int64

	mu    sync.Mutex
	inbox *[]message
	awake bool
}

// message is a function to run, or else a change to pass on, which so needs no closure.
type message struct {
	run      func()
	changed  func(old, obj object.Object)
	old, obj object.Object
}

var inboxes = sync.Pool{New: func() any { return new([]message) }}

type life struct {
	client    client.Client
	component Component
}

// post runs fn in the actor's next turn. It may be called from any goroutine.
func (a *actor) post(fn func()) { a.send(message{run: fn}) }

func (a *actor) send(m message) {
	a.mu.Lock()
	if a.inbox == nil {
		a.inbox = inboxes.Get().(*[]message)
	}
	*a.inbox = append(*a.inbox, m)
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
	if inbox != nil {
		read(inbox)
	}
	more := a.env != nil && a.env.decide(decisionsPerTurn)

	a.mu.Lock()
	a.awake = more || a.inbox != nil
	again := a.awake
	a.mu.Unlock()
	if again {
		a.loop.driver.spawn(a.turn)
	}
}

func read(inbox *[]message) {
	for _, m := range *inbox {
		if m.run != nil {
			m.run()
		} else {
			m.changed(m.old, m.obj)
		}
	}
	// A long one, as at a start, would be kept for good by those who need a fraction of it.
	if clear(*inbox); cap(*inbox) <= pooledMessages {
		*inbox = (*inbox)[:0]
		inboxes.Put(inbox)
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
func (a *actor) offload(env *Env, work, then func()) { a.loop.driver.spawn(a.errand(env, work, then)) }

// offloadWrites is offload for work that makes some writes.
func (a *actor) offloadWrites(env *Env, writes []client.Write, work, then func()) {
	if task := a.errand(env, work, then); a.loop.gate == nil {
		a.loop.driver.spawn(task)
	} else {
		a.loop.gate.send(&a.lane, writes, task)
	}
}

func (a *actor) errand(env *Env, work, then func()) func() {
	a.outside++
	return func() {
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
	}
}

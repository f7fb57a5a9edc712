package loop

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

// Env is a component's whole world for one life. Only Post and Now may be called from
// effects or other goroutines.
type Env struct {
	client.Reader
	// Rand is the component's only source of chance.
	Rand *rand.Rand
	Log  *slog.Logger

	actor  *actor
	ctx    context.Context
	cancel context.CancelFunc

	starting bool
	unsynced int // of the watches made at the start, and its barrier
	queues   []interface{ decideNext() bool }
	cleanups map[*func()]struct{}
	events   recorder
}

func newEnv(a *actor) *Env {
	env := &Env{
		Reader:   a.client,
		Rand:     rand.New(rand.NewPCG(a.loop.Uint64(), 0)),
		Log:      a.loop.log.With("component", a.name),
		actor:    a,
		starting: true,
		cleanups: map[*func()]struct{}{},
	}
	env.ctx, env.cancel = context.WithCancel(a.loop.ctx)
	return env
}

// Now returns the loop's time.
func (e *Env) Now() time.Time { return e.actor.loop.Now() }

// Post runs fn as part of the component, unless it has stopped. It is how news from outside
// the API, such as the exit of a process, comes in.
func (e *Env) Post(fn func()) {
	e.actor.post(func() {
		if e.ctx.Err() == nil {
			fn()
		}
	})
}

// after runs fn as part of the component once d has passed, unless stop is called first.
func (e *Env) after(d time.Duration, fn func()) (stop func()) {
	return e.afterOn(e.actor.loop.driver.AfterFunc, d, fn)
}

func (e *Env) afterOn(timer func(time.Duration, func()) func(), d time.Duration, fn func()) (stop func()) {
	stopped := false
	stopTimer := timer(d, func() {
		e.Post(func() {
			if !stopped {
				stop()
				fn()
			}
		})
	})
	stop = e.untilStop(func() {
		stopped = true
		stopTimer()
	})
	return stop
}

// untilStop runs cleanup when the component stops, or earlier if early is called.
func (e *Env) untilStop(cleanup func()) (early func()) {
	e.cleanups[&cleanup] = struct{}{}
	return func() {
		if _, pending := e.cleanups[&cleanup]; pending {
			delete(e.cleanups, &cleanup)
			cleanup()
		}
	}
}

func (e *Env) stop() {
	e.cancel()
	for cleanup := range e.cleanups {
		(*cleanup)()
	}
	clear(e.cleanups)
}

// decide makes up to about limit decisions, and reports whether more are waiting.
func (e *Env) decide(limit int) bool {
	if e.unsynced > 0 || e.ctx.Err() != nil {
		return false
	}
	for decided := 0; decided < limit; {
		before := decided
		for _, queue := range e.queues {
			if queue.decideNext() {
				decided++
			}
		}
		if decided == before {
			return false
		}
	}
	return true
}

// Subscription is a running watch.
type Subscription struct {
	synced   bool
	onSynced func()
	cancel   func()
}

// Synced reports whether the objects that existed at the start have all been passed on.
func (s *Subscription) Synced() bool { return s.synced }

// OnSynced asks for fn to be called when Synced turns true. That is never within Watch.
func (s *Subscription) OnSynced(fn func()) { s.onSynced = fn }

// Cancel ends the watch, and the right to read its scope.
func (s *Subscription) Cancel() { s.cancel() }

// Watch calls changed for every object in scope, with a nil old, and then for every change;
// obj is nil when the object goes. Reads may be ahead of what changed has been told.
// No queue decides until the watches made at the component's start are synced.
func Watch[T object.Object](env *Env, scope client.Scope, changed func(old, obj T)) *Subscription {
	return env.Watch(client.ResourceOf[T](), scope, func(old, obj object.Object) {
		typedOld, _ := old.(T)
		typed, _ := obj.(T)
		changed(typedOld, typed)
	})
}

// Watch is the function Watch for a resource that is known only at run time.
func (e *Env) Watch(resource object.Resource, scope client.Scope, changed func(old, obj object.Object)) *Subscription {
	sub := &Subscription{}
	gates, cancelled := e.starting, false
	if gates {
		e.unsynced++
	}
	release := func() {
		if gates {
			gates = false
			e.unsynced--
		}
	}
	pass := func(old, obj object.Object) {
		if cancelled {
			return
		}
		if changed(old, obj); obj == nil {
			e.ForgetEvents(old.GetUID())
		}
	}
	unsubscribe := e.actor.client.Subscribe(resource, scope, client.Subscriber{
		Changed: func(old, obj object.Object) { e.actor.send(message{changed: pass, old: old, obj: obj}) },
		Synced: func() {
			e.actor.post(func() {
				release()
				if sub.synced = true; !cancelled && sub.onSynced != nil {
					sub.onSynced()
				}
			})
		},
	})
	sub.cancel = e.untilStop(func() {
		cancelled = true
		release()
		unsubscribe()
	})
	return sub
}

// Latest returns whichever side of a change exists, the newer if both do.
func Latest[T interface {
	comparable
	object.Object
}](old, obj T) T {
	var none T
	if obj == none {
		return old
	}
	return obj
}

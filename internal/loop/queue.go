package loop

import (
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// maxPlansInFlight bounds one queue's goroutines, and is enough to fill a sync.
	maxPlansInFlight = 256

	// promptRetries is how many conflicts in a row are retried at once. Whoever lost a race can
	// read the winner's write already, and a cluster that still owed the retry would seem settled.
	promptRetries = 3

	firstBackOff   = 5 * time.Millisecond
	longestBackOff = 1000 * time.Second
)

// Queue calls a component's decide function for keys that need attention, first come first
// served, and carries out the plans. A key has at most one plan under way; if it is added
// meanwhile, it is decided again afterwards.
type Queue[K comparable] struct {
	// MaxBackOff caps the doubling wait after a plan fails.
	MaxBackOff time.Duration

	env      *Env
	decide   func(K) Plan
	ready    []K
	states   map[K]*keyState
	inFlight int
}

type keyState struct {
	wanted, busy bool
	failures     int
	conflicts    int
	stopTimer    func()
}

// NewQueue adds a queue to a component.
func NewQueue[K comparable](env *Env, decide func(key K) Plan) *Queue[K] {
	q := &Queue[K]{MaxBackOff: longestBackOff, env: env, decide: decide, states: map[K]*keyState{}}
	env.queues = append(env.queues, q)
	return q
}

// Add asks for key to be decided.
func (q *Queue[K]) Add(key K) {
	state := q.states[key]
	if state == nil {
		state = &keyState{}
		q.states[key] = state
	}
	if !state.wanted && !state.busy {
		q.enqueue(key)
	}
	state.wanted = true
}

func (q *Queue[K]) decideNext() bool {
	if len(q.ready) == 0 || q.inFlight == maxPlansInFlight {
		return false
	}
	key := q.ready[0]
	q.env.actor.work.Waiting.Add(-1)
	if q.ready = q.ready[1:]; len(q.ready) == 0 {
		q.ready = nil
	}
	state := q.states[key]
	if state.stopTimer != nil {
		state.stopTimer()
		state.stopTimer = nil
	}
	state.wanted, state.busy = false, true
	q.inFlight++
	plan := q.decide(key)
	q.env.perform(plan.Stages, func(err error) { q.finish(key, state, plan.WakeAt, plan.Routine && err == nil, err) })
	return true
}

func (q *Queue[K]) finish(key K, state *keyState, wakeAt time.Time, routine bool, err error) {
	q.inFlight--
	state.busy = false
	switch {
	case err == nil:
		state.failures, state.conflicts = 0, 0
	case apierrors.IsConflict(err) && state.conflicts < promptRetries:
		state.conflicts++
		state.wanted = true
	default:
		state.failures++
		q.env.actor.work.Failed.Add(1)
		retryAt := q.env.Now().Add(min(firstBackOff<<min(state.failures-1, 30), q.MaxBackOff))
		wakeAt = Plan{WakeAt: wakeAt}.WakeBy(retryAt).WakeAt
		q.report(key, state.failures, err)
	}
	switch {
	case state.wanted:
		q.enqueue(key)
	case !wakeAt.IsZero() && routine:
		state.stopTimer = q.env.afterOn(q.env.actor.loop.driver.afterRoutine, wakeAt.Sub(q.env.Now()), func() { q.Add(key) })
	case !wakeAt.IsZero():
		state.stopTimer = q.env.after(wakeAt.Sub(q.env.Now()), func() { q.Add(key) })
	default:
		delete(q.states, key)
	}
}

// report keeps quiet about the races that are part of normal life, unless they persist.
func (q *Queue[K]) report(key K, failures int, err error) {
	const persistent = 8
	log := q.env.Log.Debug
	if _, answered := err.(apierrors.APIStatus); !answered || failures >= persistent {
		log = q.env.Log.Warn
	}
	log("will try again", "key", key, "failures", failures, "error", err)
}

package loop

import (
	"context"
	"errors"
	"time"

	"github.com/proa-project/proa/internal/client"
)

// Plan is what a component wants done about one key.
type Plan struct {
	// Stages run in order. If a step fails, the later stages are skipped and the key is
	// decided afresh after a back-off.
	Stages []Stage
	// WakeAt, if set, is when to decide again even if nothing changes. Each plan replaces
	// the wake-up of the one before.
	WakeAt time.Time
	// Routine marks a wake-up for a heartbeat that nobody awaits. The virtual clock does not
	// stop for it, and so it comes at most once in an advance, at the end.
	Routine bool
}

// Stage holds steps that go together and fail one by one. Its creates start slowly, in
// batches of 1, 2, 4 and so on, and stop at the first batch in which one fails.
type Stage []Step

// Do returns a plan of one stage.
func Do(steps ...Step) Plan { return Plan{}.Then(steps...) }

// Then returns the plan with one more stage, unless that would be empty.
func (p Plan) Then(steps ...Step) Plan {
	if len(steps) > 0 {
		p.Stages = append(p.Stages[:len(p.Stages):len(p.Stages)], steps)
	}
	return p
}

// WakeBy returns the plan with a wake-up no later than t. A zero t changes nothing.
func (p Plan) WakeBy(t time.Time) Plan {
	if !t.IsZero() && (p.WakeAt.IsZero() || t.Before(p.WakeAt)) {
		p.WakeAt = t
	}
	return p
}

// Step is one of a write, an effect and an event.
type Step struct {
	Write  *client.Write
	Effect func(ctx context.Context) error
	Event  *Event

	done     func(client.Result)
	optional bool
}

// ErrSkipped is the result of a step that was not tried, because one before it failed.
var ErrSkipped = errors.New("skipped after an earlier failure")

// Write returns a step that writes to the API. Deleting what is already gone succeeds.
func Write(w client.Write) Step { return Step{Write: &w} }

// Effect returns a step that acts on the world outside the API. fn runs apart from the
// component and must not touch its state: it leaves its results in variables for Done.
// On the virtual clock, time stands still while it runs.
func Effect(fn func(ctx context.Context) error) Step { return Step{Effect: fn} }

// Record returns a step that records an event. It never fails.
func Record(event Event) Step { return Step{Event: &event} }

// Done returns the step with a function that gets its result, exactly once, as part of
// the component and before the key is decided again. By then the component's watches have
// seen a write that succeeded.
func (s Step) Done(fn func(client.Result)) Step {
	s.done = fn
	return s
}

// Optional returns a step whose failure neither stops its plan nor causes a retry.
func (s Step) Optional() Step {
	s.optional = true
	return s
}

// Announce returns the step with an event that is recorded if it succeeds.
func (e *Env) Announce(step Step, event Event) Step {
	return step.Done(func(result client.Result) {
		if result.Err == nil {
			e.Record(event)
		}
	})
}

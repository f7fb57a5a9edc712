package loop

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/client"
)

const barrierRetry = time.Second

// perform runs stages in order and then calls finished with the first error that counts.
// It is written with continuations so that the virtual clock needs no goroutines.
func (e *Env) perform(stages []Stage, finished func(error)) {
	if len(stages) == 0 {
		finished(nil)
		return
	}
	run := &stageRun{env: e, open: 1}
	run.finished = func() {
		if run.err == nil {
			e.perform(stages[1:], finished)
			return
		}
		for _, stage := range stages[1:] {
			skip(stage)
		}
		finished(run.err)
	}
	run.start(stages[0])
}

func skip(steps []Step) {
	for _, step := range steps {
		if step.done != nil {
			step.done(client.Result{Err: ErrSkipped})
		}
	}
}

type stageRun struct {
	env      *Env
	open     int // parts still under way
	err      error
	finished func()
}

func (r *stageRun) start(stage Stage) {
	var writes, creates []Step
	for _, step := range stage {
		switch {
		case step.Event != nil:
			r.env.Record(*step.Event)
			r.conclude(step, client.Result{})
		case step.Effect != nil:
			r.runEffect(step)
		case step.Write.Verb == client.VerbCreate && step.Write.Subresource == "":
			creates = append(creates, step)
		default:
			writes = append(writes, step)
		}
	}
	if len(writes)+len(creates) > 0 {
		r.open++
		r.send(writes, creates, 1)
	}
	r.closePart()
}

func (r *stageRun) closePart() {
	if r.open--; r.open == 0 {
		r.finished()
	}
}

func (r *stageRun) conclude(step Step, result client.Result) {
	if step.Write != nil && step.Write.Verb == client.VerbDelete && apierrors.IsNotFound(result.Err) {
		result.Err = nil
	}
	if r.err == nil && !step.optional {
		r.err = result.Err
	}
	if step.done != nil {
		step.done(result)
	}
}

func (r *stageRun) runEffect(step Step) {
	r.open++
	var err error
	r.env.actor.offload(r.env, func() { err = step.Effect(r.env.ctx) }, func() {
		r.conclude(step, client.Result{Err: err})
		r.closePart()
	})
}

// send writes steps with the first few creates, and goes on with twice as many creates, so
// that a refusal which would hit them all costs one request.
func (r *stageRun) send(steps, creates []Step, few int) {
	few = min(few, len(creates))
	firstCreate := len(steps)
	steps, creates = append(steps, creates[:few]...), creates[few:]
	writes := make([]client.Write, len(steps))
	for i, step := range steps {
		writes[i] = *step.Write
	}
	r.env.write(writes, func(results []client.Result) {
		refused := false
		for i, result := range results {
			r.conclude(steps[i], result)
			refused = refused || i >= firstCreate && result.Err != nil && !steps[i].optional
		}
		if refused || len(creates) == 0 {
			skip(creates)
			r.closePart()
			return
		}
		r.send(nil, creates, 2*few)
	})
}

// write passes the results to then, after a barrier if any outcome is unknown: the
// component must not decide on a view that may lack its own write.
func (e *Env) write(writes []client.Write, then func([]client.Result)) {
	var results []client.Result
	l := e.actor.loop
	send := func() {
		e.actor.offloadWrites(e, writes, func() {
			if results = l.writeWithFaults(e.ctx, e.actor.client, writes); slices.ContainsFunc(results, client.Result.Unknown) {
				e.actor.doubts.Add(1)
			}
		}, func() {
			switch {
			case l.chance(l.currentFaults().Restart):
				e.actor.restart()
			case slices.ContainsFunc(results, client.Result.Unknown):
				e.barrier(func() {
					e.actor.doubts.Add(-1)
					then(results)
				})
			default:
				then(results)
			}
		})
	}
	if delay := l.writeDelay(); delay > 0 {
		e.after(delay, send)
	} else {
		send()
	}
}

func (e *Env) barrier(then func()) {
	var err error
	e.actor.offload(e, func() { err = e.actor.client.Barrier(e.ctx) }, func() {
		if err != nil {
			e.Log.Warn("cannot tell whether a write happened; asking again", "error", err)
			e.after(barrierRetry, func() { e.barrier(then) })
			return
		}
		then()
	})
}

package rehearse

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// aftermath is how long a rehearsal without a duration goes on after the last thing that it did.
// A lost node's Pods are evicted, and an autoscaler scales down, well within it.
const aftermath = 15 * time.Minute

// run is one seed's playing of a script. It all happens on one goroutine.
type run struct {
	*script
	ctx      context.Context
	seed     uint64
	random   *rand.Rand
	progress func(Progress)

	clock   *loop.Virtual
	cluster *cluster.Cluster
	admin   client.Client
	habits  *habits

	began, end time.Time
	// undecided is when the last measure's open spans will all have passed their bounds.
	undecided time.Time
	// acting is set while a step writes.
	acting bool
	// burdens has the bytes that steps take of each node's memory.
	burdens map[string]int64
	// played counts the steps that have begun, and tasks holds those that go on.
	played int
	tasks  []task
	// outages counts the steps that keep each node's power off.
	outages map[string]int
	alarm   alarm

	census  *census
	journal *journal
	traffic []*traffic
	// backed has the Services that had Pods at the start.
	backed []scenario.Ref
	drains spans
	judges []*judge

	notSimulated, notes sets.Set[string]
}

// task is a step under way. It is called whenever the cluster has settled.
type task func() (done bool, err error)

// alarm is the one timer that stops the clock for a run's own sake.
type alarm struct {
	due  time.Time
	stop func()
}

func play(ctx context.Context, s *script, seed uint64, progress func(Progress)) (_ *outcome, err error) {
	r := &run{
		script: s, ctx: ctx, seed: seed, random: rand.New(rand.NewPCG(seed, 1)), progress: progress,
		outages: map[string]int{}, burdens: map[string]int64{}, notSimulated: sets.New[string](), notes: sets.New[string](),
	}
	if err := r.open(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.cluster.Close()) }()
	for _, stage := range []func() error{r.furnish, r.checkTargets, r.begin, r.advance, r.checkSelectors} {
		if err := stage(); err != nil {
			return nil, err
		}
	}
	return r.outcome(), nil
}

// begin takes the first measure, before any step.
func (r *run) begin() error {
	r.began = r.clock.Now()
	if r.extend(r.began); r.Duration != nil {
		r.end = r.began.Add(time.Duration(*r.Duration))
	}
	for _, step := range r.Timeline {
		r.extend(r.began.Add(time.Duration(step.At)))
	}
	r.surveyOwners()
	r.backed = r.backedServices()
	r.journal = &journal{now: r.elapsed}
	r.census = newCensus(r)
	for _, e := range r.Expect {
		r.judges = append(r.judges, newJudge(r, e))
	}
	if err := r.clock.Settle(); err != nil {
		return err
	}
	return r.measure(false)
}

func (r *run) advance() error {
	r.clock.Outside = func(<-chan struct{}) (bool, error) { return r.settled() }
	for overtime := r.Duration == nil; ; overtime = false {
		for r.clock.Now().Before(r.end) {
			if err := r.clock.Advance(r.end.Sub(r.clock.Now())); err != nil {
				return err
			}
		}
		if err := r.measure(false); err != nil {
			return err
		}
		// Without a duration, what is still under way gets the time that its bound allows, once.
		if !overtime || !r.undecided.After(r.end) {
			return r.measure(true)
		}
		r.end = r.began.Add(min(r.undecided.Sub(r.began), scenario.Longest))
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// settled reports whether there was nothing to do at this instant but to measure.
func (r *run) settled() (idle bool, err error) {
	r.tellProgress()
	r.census.absorb()
	before := r.cluster.API.Revision()
	r.acting = true
	defer func() { r.acting = false }()
	for i := 0; i < len(r.tasks); i++ {
		if done, err := r.tasks[i](); err != nil {
			return false, err
		} else if done {
			r.tasks, i = slices.Delete(r.tasks, i, i+1), i-1
		}
	}
	if r.cluster.API.Revision() != before {
		return false, nil
	}
	if r.played < len(r.Timeline) && r.reached(r.began.Add(time.Duration(r.Timeline[r.played].At))) {
		r.played++
		return false, r.start(r.Timeline[r.played-1])
	}
	return true, r.measure(false)
}

func (r *run) tellProgress() {
	if r.progress != nil {
		r.progress(Progress{r.seed, min(r.clock.Now().Sub(r.began), r.end.Sub(r.began)), r.end.Sub(r.began)})
	}
}

func (r *run) measure(last bool) error {
	r.census.update()
	r.undecided = time.Time{}
	for _, t := range r.traffic {
		t.update()
	}
	for _, j := range r.judges {
		if err := j.update(last); err != nil {
			return err
		}
	}
	r.census.sweep()
	r.drains.sweep()
	return r.ctx.Err()
}

// reached reports whether a time has come, and otherwise has the clock stop there or before.
// Whoever waits must therefore ask each time.
func (r *run) reached(t time.Time) bool {
	now := r.clock.Now()
	if !now.Before(t) {
		return true
	}
	if a := &r.alarm; !a.due.After(now) || t.Before(a.due) {
		if a.stop != nil {
			a.stop()
		}
		a.due, a.stop = t, r.clock.AfterFunc(t.Sub(now), func() {})
	}
	return false
}

// extend keeps a rehearsal without a duration going for the aftermath of something.
func (r *run) extend(last time.Time) {
	if end := last.Add(aftermath); r.Duration == nil && end.After(r.end) {
		r.end = r.began.Add(min(end.Sub(r.began), scenario.Longest))
	}
}

func (r *run) since(t time.Time) report.Seconds { return report.SecondsOf(t.Sub(r.began)) }

func (r *run) elapsed() report.Seconds { return r.since(r.clock.Now()) }

func (r *run) lacks(format string, args ...any) { r.notSimulated.Insert(fmt.Sprintf(format, args...)) }

func (r *run) outcome() *outcome {
	r.surveyLacks()
	r.surveyEnd()
	o := &outcome{badness: make([]float64, 1+2*len(r.judges)), Report: &report.Report{
		Name: r.Name, Seed: r.seed, Passed: true, Duration: r.elapsed(),
		Nodes: r.census.nodeReport, Pods: r.census.podReport, Workloads: r.census.workloadReports(), Services: []report.Service{},
		NotSimulated: sets.List(r.notSimulated), Notes: sets.List(r.notes),
	}}
	for _, t := range r.traffic {
		o.Services = append(o.Services, t.report())
	}
	for i, j := range r.judges {
		verdict := j.verdict()
		if o.Expectations, o.badness[1+len(r.judges)+i] = append(o.Expectations, verdict), j.worst.badness; !verdict.Passed {
			o.Passed, o.badness[0], o.badness[1+i] = false, o.badness[0]+1, j.worst.badness
		}
	}
	o.Timeline = r.journal.moments()
	return o
}

package simulation

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// run is the simulation of one seed. It lives on one goroutine.
type run struct {
	*rand.Rand
	clock      *loop.Virtual
	transcript io.Writer
	logger     *slog.Logger

	log     *commitLog
	state   *state
	servers []*server
	weather weather
	// healed is set once faults and users have stopped.
	healed bool

	// nodes and workloads are all that users may bring about, whether or not they exist now.
	nodes     []*corev1.Node
	workloads []*workload
	// departed are the Pods that have left the API from a node.
	departed []*corev1.Pod
	// writes numbers users' writes.
	writes int
	// interjection is a user's step that waits to happen in the middle of another server's write.
	interjection func()
	// ambush has the namespace of the next new object deleted in the middle of that write.
	ambush bool
	// busy holds the servers that are in a commit.
	busy []*server

	invariants []check
	counts     map[string]int
	failure    *failure
}

type failure struct{ check, detail string }

func simulate(seed uint64, transcript io.Writer) (r *run) {
	r = &run{
		Rand: rand.New(rand.NewPCG(seed, 1)), transcript: transcript, logger: slog.New(slog.DiscardHandler),
		log: newCommitLog(), state: newState(), invariants: invariants(), counts: map[string]int{},
	}
	if transcript != nil {
		r.logger = slog.New(slog.NewTextHandler(transcript, nil))
	}
	r.clock = loop.NewVirtual(seed, epoch, r.logger)
	defer func() {
		if cause := recover(); cause != nil {
			r.fail("panic", "%v\n%s", cause, debug.Stack())
		}
	}()
	for _, phase := range []func(){r.begin, r.play, r.heal, r.converge, r.clearOut, r.converge, r.clearLateClaims, r.checkEmpty} {
		if r.failure == nil {
			phase()
		}
	}
	for _, s := range r.servers {
		s.stop()
	}
	r.clock.Close()
	return r
}

func (r *run) begin() {
	for i := range pick(r, 1, 1, 3) {
		r.servers = append(r.servers, &server{run: r, name: fmt.Sprint("server-", i+1)})
	}
	for _, s := range r.servers {
		s.start()
	}
	r.plan()
	r.furnish()
	r.advance(time.Second)
	if r.chance(0.4) {
		r.supply(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaces[0]}})
		r.supply(r.quota(namespaces[0]))
		r.advance(time.Second)
	}
	r.changeWeather()
	for _, w := range r.workloads {
		r.deploy(w)
	}
	r.advance(pick(r, 0, 15*time.Second))
}

// step is something that a user does, or that goes wrong.
type step struct {
	name   string
	weight int
	// take reports whether there was anything to do it to.
	take func(*run) bool
}

// play takes steps in bursts. Those of a burst fall among the reactions to the ones before.
func (r *run) play() {
	// Each seed leaves out some kinds of step, so that the others pile up.
	some := func(steps []step) []step {
		return slices.DeleteFunc(slices.Clone(steps), func(s step) bool { return s.weight < 8 && r.chance(0.25) })
	}
	actions, faults := some(actions), some(faults)
	for range r.between(5, 12) {
		for range r.between(1, 4) {
			action, fault := func() { r.takeOne(actions) }, func() { r.takeOne(faults) }
			switch {
			case r.chance(0.3):
				r.soon(fault)
			case len(r.servers) > 1 && r.chance(0.2):
				r.interjection = action
			default:
				r.soon(action)
			}
		}
		r.advance(pick(r, 0, 10*time.Millisecond, time.Second, 3*time.Second, 8*time.Second, 20*time.Second, 70*time.Second))
	}
}

// soon runs fn at this instant, after some other tasks have had their turns.
func (r *run) soon(fn func()) {
	hops := r.IntN(pick(r, 1, 4, 16))
	var hop func()
	hop = func() {
		if hops--; hops < 0 {
			fn()
		} else {
			r.clock.AfterFunc(0, hop)
		}
	}
	r.clock.AfterFunc(0, hop)
}

func (r *run) takeOne(steps []step) {
	total := 0
	for _, s := range steps {
		total += s.weight
	}
	const tries = 5
	for range tries {
		i := 0
		for drawn := r.IntN(total); drawn >= steps[i].weight; i++ {
			drawn -= steps[i].weight
		}
		if steps[i].take(r) {
			r.count("step " + steps[i].name)
			return
		}
	}
}

func (r *run) advance(d time.Duration) {
	if r.failure != nil {
		return
	}
	if err := r.clock.Advance(d); err != nil {
		r.fail("settles", "%v", err)
	}
}

// fail keeps the first failure. From then on the backend takes nothing.
func (r *run) fail(check, format string, args ...any) {
	if r.failure == nil {
		r.failure = &failure{check, fmt.Sprintf("at %v, revision %d: ", r.elapsed(), r.log.revision()) + fmt.Sprintf(format, args...)}
	}
}

func (r *run) count(what string) { r.counts[what]++ }

func (r *run) saw(occasion string) { r.count("saw " + occasion) }

func (r *run) tell(format string, args ...any) {
	if r.transcript != nil && r.failure == nil {
		_, _ = fmt.Fprintf(r.transcript, "%9.3fs %s\n", r.elapsed().Seconds(), fmt.Sprintf(format, args...))
	}
}

func (r *run) elapsed() time.Duration { return r.clock.Now().Sub(epoch) }

func (r *run) chance(probability float64) bool { return r.Float64() < probability }

func (r *run) between(least, most int) int { return least + r.IntN(most-least+1) }

func (r *run) upTo(d time.Duration) time.Duration { return time.Duration(r.Int64N(int64(d) + 1)) }

// pick returns the zero value if there is no choice.
func pick[T any](r *run, choices ...T) (picked T) {
	if len(choices) > 0 {
		picked = choices[r.IntN(len(choices))]
	}
	return picked
}

// some returns any existing object of a type, or nil.
func some[T object.Object](r *run) T { return pick(r, all[T](r)...) }

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

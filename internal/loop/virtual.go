package loop

import (
	"container/heap"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"
)

// ErrUnsettled means that components keep making work for each other while no time passes.
var ErrUnsettled = errors.New("the cluster does not settle: components keep undoing or repeating each other's work")

const maxTasksPerInstant = 5_000_000

// Virtual is a loop whose time stands still, and whose components run only within Settle
// and Advance, unless it is told to Attend.
type Virtual struct {
	*Loop
	world *virtualDriver
	// Outside, if set, is asked at each instant of an advance, once the components are idle.
	// It returns when code outside the loop is idle too, or as soon as work receives.
	Outside func(work <-chan struct{}) (idle bool, err error)
}

// NewVirtual returns a loop that begins at start.
func NewVirtual(seed uint64, start time.Time, log *slog.Logger) *Virtual {
	world := &virtualDriver{now: start, order: rand.New(rand.NewPCG(seed, 0)), work: make(chan struct{}, 1)}
	return &Virtual{Loop: newLoop(world, expandSeed(seed), log), world: world}
}

// Settle runs everything that can run without time passing.
func (v *Virtual) Settle() error { return v.Advance(0) }

// Advance moves time on by d, stopping to settle at each timer on the way.
func (v *Virtual) Advance(d time.Duration) error { return v.AdvanceAfter(func() {}, d) }

// AdvanceAfter calls first while no component runs, and then advances.
func (v *Virtual) AdvanceAfter(first func(), d time.Duration) error {
	w := v.world
	w.driving.Lock()
	defer w.driving.Unlock()
	end := w.hold(d)
	defer w.release()
	first()
	for {
		if err := v.settle(); err != nil {
			return err
		}
		if !w.jump(end) {
			w.admitRoutine()
			return v.settle()
		}
	}
}

func (v *Virtual) settle() error {
	for ran := 0; ran < maxTasksPerInstant; ran++ {
		if task := v.world.next(); task != nil {
			task()
		} else if v.Outside == nil {
			return nil
		} else if idle, err := v.Outside(v.world.work); err != nil || idle && !v.world.busy() {
			return err
		}
	}
	return ErrUnsettled
}

type virtualDriver struct {
	// driving is held by whoever runs tasks.
	driving sync.Mutex
	// work receives when there is a new task.
	work chan struct{}

	// mu lets outside writers, such as HTTP clients, make work from their own goroutines.
	mu              sync.Mutex
	now             time.Time
	order           *rand.Rand
	runnable        []func()
	timers, routine timerHeap
	created         int
	halted          bool
	attendant       *attendant
	// held is set during an advance, when time moves only by jumps.
	held bool
}

func (w *virtualDriver) Now() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.time()
}

func (w *virtualDriver) time() time.Time {
	if !w.held {
		w.now = w.attendant.flowed(w.now)
	}
	return w.now
}

// hold begins an advance, and returns its end.
func (w *virtualDriver) hold(d time.Duration) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := w.time().Add(d)
	w.held = true
	w.attendant.skip(d)
	return end
}

func (w *virtualDriver) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = false
	w.attendant.wake()
}

func (w *virtualDriver) spawn(task func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runnable = append(w.runnable, task)
	w.announce()
}

func (w *virtualDriver) announce() {
	if w.held {
		signal(w.work)
	} else {
		w.attendant.wake()
	}
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

func (w *virtualDriver) AfterFunc(d time.Duration, fn func()) (stop func()) {
	return w.schedule(&w.timers, d, fn)
}

func (w *virtualDriver) afterRoutine(d time.Duration, fn func()) (stop func()) {
	return w.schedule(&w.routine, d, fn)
}

func (w *virtualDriver) schedule(timers *timerHeap, d time.Duration, fn func()) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.created++
	t := &timer{due: w.time().Add(d), sequence: w.created, fire: fn}
	heap.Push(timers, t)
	w.announce()
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if t.position >= 0 {
			heap.Remove(timers, t.position)
		}
	}
}

func (w *virtualDriver) admit(timers *timerHeap) {
	for now := w.time(); len(*timers) > 0 && !(*timers)[0].due.After(now); {
		w.runnable = append(w.runnable, heap.Pop(timers).(*timer).fire)
	}
}

func (w *virtualDriver) admitRoutine() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.admit(&w.routine)
}

func (w *virtualDriver) busy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.admit(&w.timers)
	return len(w.runnable) > 0 && !w.halted
}

// next draws one of the tasks that can run now, or returns nil.
func (w *virtualDriver) next() func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.admit(&w.timers); len(w.runnable) == 0 || w.halted {
		return nil
	}
	drawn, last := w.order.IntN(len(w.runnable)), len(w.runnable)-1
	task := w.runnable[drawn]
	w.runnable[drawn], w.runnable[last] = w.runnable[last], nil
	w.runnable = w.runnable[:last]
	return task
}

// jump moves to the next timer and reports true, or to end if none is due by then.
func (w *virtualDriver) jump(end time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.halted || len(w.timers) == 0 || w.timers[0].due.After(end) {
		w.now = end
		return false
	}
	if due := w.timers[0].due; due.After(w.now) {
		w.now = due
	}
	return true
}

func (w *virtualDriver) halt() {
	w.mu.Lock()
	w.halted = true
	attendant := w.attendant
	w.mu.Unlock()
	attendant.dismiss()
	w.driving.Lock()
	defer w.driving.Unlock()
}

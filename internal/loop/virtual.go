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
// and Advance.
type Virtual struct {
	*Loop
	world *virtualDriver
}

// NewVirtual returns a loop that begins at start.
func NewVirtual(seed uint64, start time.Time, log *slog.Logger) *Virtual {
	world := &virtualDriver{now: start, order: rand.New(rand.NewPCG(seed, 0))}
	return &Virtual{Loop: newLoop(world, expandSeed(seed), log), world: world}
}

// Settle runs everything that can run without time passing.
func (v *Virtual) Settle() error { return v.Advance(0) }

// Advance moves time on by d, stopping to settle at each timer on the way.
func (v *Virtual) Advance(d time.Duration) error {
	v.world.driving.Lock()
	defer v.world.driving.Unlock()
	end := v.world.Now().Add(d)
	for {
		for ran := 0; ; ran++ {
			task := v.world.next()
			if task == nil {
				break
			}
			task()
			if ran == maxTasksPerInstant {
				return ErrUnsettled
			}
		}
		if !v.world.jump(end) {
			return nil
		}
	}
}

type virtualDriver struct {
	driving sync.Mutex

	// mu lets outside writers, such as HTTP clients, make work from their own goroutines.
	mu       sync.Mutex
	now      time.Time
	order    *rand.Rand
	runnable []func()
	timers   timerHeap
	created  int
	halted   bool
}

func (w *virtualDriver) Now() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.now
}

func (w *virtualDriver) spawn(task func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.runnable = append(w.runnable, task)
}

func (w *virtualDriver) AfterFunc(d time.Duration, fn func()) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.created++
	t := &timer{due: w.now.Add(d), sequence: w.created, fire: fn}
	heap.Push(&w.timers, t)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if t.position >= 0 {
			heap.Remove(&w.timers, t.position)
		}
	}
}

// next draws one of the tasks that can run now, or returns nil.
func (w *virtualDriver) next() func() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.timers) > 0 && !w.timers[0].due.After(w.now) {
		w.runnable = append(w.runnable, heap.Pop(&w.timers).(*timer).fire)
	}
	if len(w.runnable) == 0 || w.halted {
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
	if len(w.timers) == 0 || w.timers[0].due.After(end) {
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
	w.mu.Unlock()
	w.driving.Lock()
	defer w.driving.Unlock()
}

type timer struct {
	due      time.Time
	sequence int
	fire     func()
	position int // in the heap, or -1
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	if order := h[i].due.Compare(h[j].due); order != 0 {
		return order < 0
	}
	return h[i].sequence < h[j].sequence
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].position, h[j].position = i, j
}

func (h *timerHeap) Push(item any) {
	t := item.(*timer)
	t.position = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.position = nil, -1
	*h = (*h)[:last]
	return t
}

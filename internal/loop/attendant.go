package loop

import "time"

// attendant runs a virtual loop between advances, for clients that live on wall time. A nil
// one does nothing.
type attendant struct {
	// flows is set if the clock is the wall's plus offset, rather than still.
	flows  bool
	offset time.Duration

	woken, dismissed, gone chan struct{}
}

// Attend makes components react at once to what outside clients write. If flows is set, time
// is from now on that of the wall, plus all later advances.
func (v *Virtual) Attend(flows bool) {
	w := v.world
	w.mu.Lock()
	defer w.mu.Unlock()
	w.attendant = &attendant{
		flows: flows,
		woken: make(chan struct{}, 1), dismissed: make(chan struct{}), gone: make(chan struct{}),
	}
	go w.attend(w.attendant)
}

func (w *virtualDriver) attend(a *attendant) {
	defer close(a.gone)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	for {
		select {
		case <-a.dismissed:
			return
		case <-a.woken:
		case <-alarm.C:
		}
		w.admitRoutineUnlessHeld()
		for w.step() {
		}
		if wait, found := w.untilTimer(); found && a.flows {
			alarm.Reset(wait)
		}
	}
}

// step takes the lock for one task only, so that an advance can always cut in.
func (w *virtualDriver) step() bool {
	w.driving.Lock()
	defer w.driving.Unlock()
	task := w.next()
	if task != nil {
		task()
	}
	return task != nil
}

func (w *virtualDriver) admitRoutineUnlessHeld() {
	w.driving.Lock()
	defer w.driving.Unlock()
	w.admitRoutine()
}

func (w *virtualDriver) untilTimer() (wait time.Duration, found bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var next Plan
	for _, timers := range []timerHeap{w.timers, w.routine} {
		if len(timers) > 0 {
			next = next.WakeBy(timers[0].due)
		}
	}
	return next.WakeAt.Sub(w.time()), !next.WakeAt.IsZero() && !w.halted
}

// flowed returns the time now, which is never before last.
func (a *attendant) flowed(last time.Time) time.Time {
	if a == nil || !a.flows {
		return last
	}
	if now := time.Now().Add(a.offset).Round(0); now.After(last) {
		return now
	}
	return last
}

func (a *attendant) skip(d time.Duration) {
	if a != nil {
		a.offset += d
	}
}

func (a *attendant) wake() {
	if a != nil {
		signal(a.woken)
	}
}

func (a *attendant) dismiss() {
	if a != nil {
		select {
		case a.dismissed <- struct{}{}:
		case <-a.gone:
		}
		<-a.gone
	}
}

package loop

import (
	"sync"
	"time"
)

type realDriver struct {
	mu     sync.RWMutex
	halted bool
	tasks  sync.WaitGroup
}

func (*realDriver) Now() time.Time { return time.Now() }

func (r *realDriver) AfterFunc(d time.Duration, fn func()) (stop func()) {
	timer := time.AfterFunc(d, func() {
		if r.admit() {
			defer r.tasks.Done()
			fn()
		}
	})
	return func() { timer.Stop() }
}

func (r *realDriver) afterRoutine(d time.Duration, fn func()) (stop func()) {
	return r.AfterFunc(d, fn)
}

func (r *realDriver) spawn(task func()) {
	if r.admit() {
		go func() {
			defer r.tasks.Done()
			task()
		}()
	}
}

func (r *realDriver) admit() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if !r.halted {
		r.tasks.Add(1)
	}
	return !r.halted
}

func (r *realDriver) halt() {
	r.mu.Lock()
	r.halted = true
	r.mu.Unlock()
	r.tasks.Wait()
}

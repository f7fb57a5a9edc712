package proatest

import (
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/proa-project/proa/internal/loop"
)

// Clock returns the cluster's clock, for the code under test. Advance waits for a function
// given to AfterFunc, but not for a goroutine that a timer's channel wakes.
func (c *Cluster) Clock() clock.WithTickerAndDelayedExecution { return clusterClock{c.time.Loop} }

type clusterClock struct{ loop loop.Clock }

func (c clusterClock) Now() time.Time                         { return c.loop.Now() }
func (c clusterClock) Since(t time.Time) time.Duration        { return c.Now().Sub(t) }
func (c clusterClock) Sleep(d time.Duration)                  { <-c.After(d) }
func (c clusterClock) After(d time.Duration) <-chan time.Time { return c.NewTimer(d).C() }
func (c clusterClock) Tick(d time.Duration) <-chan time.Time  { return c.NewTicker(d).C() }
func (c clusterClock) NewTimer(d time.Duration) clock.Timer   { return c.start(&timer{}, d) }

func (c clusterClock) AfterFunc(d time.Duration, fn func()) clock.Timer {
	return c.start(&timer{fn: fn}, d)
}

func (c clusterClock) NewTicker(d time.Duration) clock.Ticker {
	if d <= 0 {
		panic("proatest: a ticker needs a positive interval") // as time.NewTicker does
	}
	return ticker{c.start(&timer{period: d}, d)}
}

func (c clusterClock) start(t *timer, d time.Duration) *timer {
	t.clock, t.c = c.loop, make(chan time.Time, 1)
	t.Reset(d)
	return t
}

type timer struct {
	clock  loop.Clock
	c      chan time.Time
	fn     func()
	period time.Duration

	mu sync.Mutex
	// cancel is nil unless the timer is set. setting tells the present setting from earlier ones.
	cancel  func()
	setting int
}

func (t *timer) C() <-chan time.Time { return t.c }

func (t *timer) Stop() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unset()
}

func (t *timer) Reset(d time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	wasSet := t.unset()
	t.set(d)
	return wasSet
}

func (t *timer) unset() (wasSet bool) {
	if wasSet = t.cancel != nil; wasSet {
		t.cancel()
	}
	t.cancel = nil
	t.setting++
	select {
	case <-t.c: // as in package time, nothing stale is received afterwards
		return true
	default:
		return wasSet
	}
}

func (t *timer) set(d time.Duration) {
	setting := t.setting
	t.cancel = t.clock.AfterFunc(d, func() {
		if t.expire(setting) && t.fn != nil {
			t.fn()
		}
	})
}

func (t *timer) expire(setting int) (current bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if setting != t.setting {
		return false
	}
	if t.cancel = nil; t.period > 0 {
		t.set(t.period)
	}
	if t.fn == nil && len(t.c) == 0 {
		t.c <- t.clock.Now()
	}
	return true
}

type ticker struct{ *timer }

func (t ticker) Stop() { t.timer.Stop() }

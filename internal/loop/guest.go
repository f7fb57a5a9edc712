package loop

import (
	"log/slog"
	"sync/atomic"
	"time"
)

// Guest returns the loop of another process on the same clock. Its tasks take their turns with
// all the others, and its Close ends only its own, so a task of another loop may call that.
func (v *Virtual) Guest(log *slog.Logger) *Loop {
	return newLoop(&guestDriver{virtualDriver: v.world}, expandSeed(v.Uint64()), log)
}

type guestDriver struct {
	*virtualDriver
	left atomic.Bool
}

func (g *guestDriver) AfterFunc(d time.Duration, fn func()) (stop func()) {
	return g.virtualDriver.AfterFunc(d, g.unlessLeft(fn))
}

func (g *guestDriver) afterRoutine(d time.Duration, fn func()) (stop func()) {
	return g.virtualDriver.afterRoutine(d, g.unlessLeft(fn))
}

func (g *guestDriver) spawn(task func()) { g.virtualDriver.spawn(g.unlessLeft(task)) }

// halt has nothing to wait for, since the clock runs one task at a time.
func (g *guestDriver) halt() { g.left.Store(true) }

func (g *guestDriver) unlessLeft(task func()) func() {
	return func() {
		if !g.left.Load() {
			task()
		}
	}
}

package cgroup

import (
	"context"
	"errors"
	"time"
)

// Freeze returns once no process in the group runs. It is to be thawed even after an error.
func (g Group) Freeze(ctx context.Context) error {
	for wait := 100 * time.Microsecond; ; wait = min(2*wait, 50*time.Millisecond) {
		if !g.Exists() {
			return nil
		}
		// On v1, writing again catches the processes that slipped through.
		if err := g.need(g.pick("freezer.state", "cgroup.freeze"), g.pick("FROZEN", "1")); err != nil {
			return err
		}
		if g.Read("freezer.state") == "FROZEN" || g.Unified() && g.Counters("cgroup.events")["frozen"] == 1 {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.New("its processes cannot be paused")
		case <-time.After(wait):
		}
	}
}

// Thaw undoes Freeze. It is no failure that the group has gone.
func (g Group) Thaw() error {
	if err := g.need(g.pick("freezer.state", "cgroup.freeze"), g.pick("THAWED", "0")); err != nil && g.Exists() {
		return err
	}
	return nil
}

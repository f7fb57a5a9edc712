package proatest

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/proa-project/proa/internal/api"
)

const (
	// patience is how long, on the wall, the code under test may stay busy at one instant.
	patience = time.Minute
	// recheck catches what gives no signal, such as the end of an informer's first list.
	recheck = 2 * time.Millisecond
)

// outside follows the informers and queues of the code under test, to tell when it is idle.
type outside struct {
	api     *api.API
	changed chan struct{}
	now     func() time.Time

	// waited is how much of patience has been spent at instant. All three belong to whoever settles.
	patience, waited time.Duration
	instant          time.Time

	// mu guards all that the informers and queues count too, so that a look at them is one
	// instant's: work cannot slip from a part not yet looked at to one that has been.
	mu    sync.Mutex
	parts []part
	// prompted is the revision at which watches were last asked for bookmarks.
	prompted int64
}

type part interface {
	// lagging says what the part still has to do to catch up with a revision, if anything.
	lagging(revision int64) string
}

func (o *outside) init(a *api.API, now func() time.Time) {
	o.api, o.now, o.patience, o.changed = a, now, patience, make(chan struct{}, 1)
}

// update changes what is counted.
func (o *outside) update(fn func()) {
	o.mu.Lock()
	fn()
	o.mu.Unlock()
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

func (o *outside) add(p part) { o.update(func() { o.parts = append(o.parts, p) }) }

func (o *outside) remove(p part) {
	o.update(func() { o.parts = slices.DeleteFunc(o.parts, func(other part) bool { return other == p }) })
}

func (o *outside) busyWith() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	// No part can finish a write unseen while the lock is held, so the revision is read within it.
	revision := o.api.Revision()
	for _, p := range o.parts {
		if what := p.lagging(revision); what != "" {
			if o.prompted != revision {
				o.prompted = revision
				o.api.PromptBookmarks()
			}
			return what
		}
	}
	return ""
}

// await is the virtual loop's Outside. Its waits at one instant add up, since a controller
// that never stops writing also keeps giving the cluster work.
func (o *outside) await(work <-chan struct{}) (idle bool, err error) {
	if now := o.now(); !now.Equal(o.instant) {
		o.instant, o.waited = now, 0
	}
	began := time.Now()
	defer func() { o.waited += time.Since(began) }()
	for what := o.busyWith(); what != ""; what = o.busyWith() {
		if o.waited+time.Since(began) > o.patience {
			return false, fmt.Errorf("after %v, %s", o.patience, what)
		}
		select {
		case <-work:
			return false, nil
		case <-o.changed:
		case <-time.After(recheck):
		}
	}
	return true, nil
}

package daemonset

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/controller/workload"
)

// ledger sums the verdicts on all nodes, so that a change on one is all that a decision has
// to look at. It is derived from the API alone, and starts afresh with each generation.
type ledger struct {
	*blueprint
	verdicts map[string]verdict
	// changed holds the nodes whose verdict may be out of date.
	changed sets.Set[string]

	total  tally
	hashes map[string]int
	// due are the nodes with a Pod to create or remove. waiting are those with an outdated Pod
	// to replace, and leftover those on which it will have no successor.
	due, waiting, leftover lineup
	// expires is no later than that of any verdict.
	expires time.Time

	backOffs map[string]backOff
}

func newLedger(b *blueprint) *ledger {
	return &ledger{blueprint: b, verdicts: map[string]verdict{}, changed: sets.Set[string]{}, hashes: map[string]int{}, backOffs: map[string]backOff{}}
}

// lineup is a set of nodes in the order of their names.
type lineup []string

func (l *lineup) set(node string, in bool) {
	switch i, had := slices.BinarySearch(*l, node); {
	case in && !had:
		*l = slices.Insert(*l, i, node)
	case had && !in:
		*l = slices.Delete(*l, i, i+1)
	}
}

func (l lineup) first(n int) lineup { return l[:min(max(n, 0), len(l), workload.Burst)] }

// refresh asks for new verdicts on the nodes that have changed, and on those whose time is up.
func (l *ledger) refresh(now time.Time, judge func(node string) verdict) {
	if !l.expires.IsZero() && !l.expires.After(now) {
		// Times are whole seconds, so this happens at most once in a second.
		l.expires = time.Time{}
		for node, v := range l.verdicts {
			if v.expires.After(now) {
				l.expires = workload.Sooner(l.expires, v.expires)
			} else if !v.expires.IsZero() {
				l.changed.Insert(node)
			}
		}
	}
	for _, node := range sets.List(l.changed) {
		l.enter(node, judge(node))
	}
	l.changed = sets.Set[string]{} // a cleared map would stay as slow to walk as at its largest
}

func (l *ledger) enter(node string, v verdict) {
	former := l.verdicts[node]
	l.total.add(former.tally, -1)
	l.total.add(v.tally, +1)
	for _, hash := range former.hashes {
		l.hashes[hash]--
	}
	for _, hash := range v.hashes {
		l.hashes[hash]++
	}
	l.due.set(node, v.create || len(v.remove) > 0)
	noSuccessor := l.surges() && v.desired == 0
	l.waiting.set(node, v.outdated != nil && !noSuccessor)
	l.leftover.set(node, v.outdated != nil && noSuccessor)
	l.expires = workload.Sooner(l.expires, v.expires)
	if v.desired == 0 && len(v.hashes) == 0 {
		delete(l.verdicts, node)
		delete(l.backOffs, node)
	} else {
		l.verdicts[node] = v
	}
}

// turns returns the nodes on which the rolling update may now go ahead.
func (l *ledger) turns() lineup {
	if len(l.waiting) == 0 {
		return nil
	}
	return l.waiting.first(l.allowance(l.total.desired) - int(l.total.busy))
}

const (
	firstBackOff   = time.Second
	longestBackOff = 15 * time.Minute
)

// backOff keeps the controller from fighting a node that refuses its Pod.
type backOff struct {
	delay time.Duration
	until time.Time
}

// after returns the back-off that follows one more failure.
func (b backOff) after(now time.Time) backOff {
	delay := min(2*b.delay, longestBackOff)
	if b.delay == 0 || now.Sub(b.until) > longestBackOff {
		delay = firstBackOff
	}
	return backOff{delay, now.Add(delay + time.Second - 1).Truncate(time.Second)}
}

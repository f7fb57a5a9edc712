package encryption

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/proa-project/proa/internal/object"
)

// ledger knows what each stored value is sealed with.
type ledger struct {
	mu      sync.Mutex
	byPath  map[string]*tally
	tallies map[usage]*tally
	// residue is set when a protected resource's last value in plain text, or under an old
	// key, has gone, and the backend's free space may still hold such values.
	residue atomic.Bool
}

type usage struct {
	resource object.Resource
	stamp    stamp
}

type tally struct {
	usage
	values int
}

// record takes nil for a value that was deleted.
func (l *ledger) record(path string, now *usage, c *config) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byPath == nil {
		l.byPath, l.tallies = map[string]*tally{}, map[usage]*tally{}
	}
	before := l.byPath[path]
	if now == nil {
		delete(l.byPath, path)
	} else {
		if l.tallies[*now] == nil {
			l.tallies[*now] = &tally{usage: *now}
		}
		l.byPath[path] = l.tallies[*now]
		l.byPath[path].values++
	}
	if before == nil {
		return
	}
	if before.values--; before.values == 0 {
		delete(l.tallies, before.usage)
		if c.protects(before.resource) && (now != nil || !before.stamp.madeBy(c.keysOf(before.resource)[0])) {
			l.residue.Store(true)
		}
	}
}

func (s stamp) madeBy(k key) bool { return s.prefix == k.prefix() && s.fingerprint == k.fingerprint() }

func (l *ledger) stampOf(path string) stamp {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.byPath[path]; t != nil {
		return t.stamp
	}
	return stamp{}
}

// checkReadable refuses a configuration with which the next start would fail.
func (l *ledger) checkReadable(c *config) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.tallies {
		if !slices.ContainsFunc(c.keysOf(t.resource), t.stamp.madeBy) {
			return fmt.Errorf("%d stored %s still need %s", t.values, t.resource, describe(t.stamp.prefix))
		}
	}
	return nil
}

package store

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/proa-project/proa/internal/object"
)

// A table forgets its oldest change when any of these is exceeded.
const (
	historyAge     = 5 * time.Minute
	historyChanges = 20_000
	historyBytes   = 64 << 20
)

// ExpiredError means that the changes after a revision are no longer kept.
type ExpiredError struct {
	Asked, Oldest int64
}

func (e *ExpiredError) Error() string {
	return fmt.Sprintf("too old resource version: %d (%d)", e.Asked, e.Oldest)
}

type history struct {
	now     func() time.Time // nil keeps nothing
	changes []pastChange
	// room is the array along which changes slides.
	room  []pastChange
	bytes int // of the replaced versions, which only the history keeps alive
	// floor is the oldest revision that changes leads on from.
	floor int64
}

type pastChange struct {
	Change
	at time.Time
}

func (h *history) add(change Change) {
	if h.now == nil {
		h.floor = change.Revision
		return
	}
	latest := pastChange{change, h.now()}
	if len(h.changes) == cap(h.changes) {
		h.slideBack()
	}
	h.changes = append(h.changes, latest)
	h.bytes += change.Old.Size()
	for len(h.changes) > historyChanges || h.bytes > historyBytes || latest.at.Sub(h.changes[0].at) > historyAge {
		h.floor = h.changes[0].Revision
		h.bytes -= h.changes[0].Old.Size()
		h.changes[0] = pastChange{}
		h.changes = h.changes[1:]
	}
}

// slideBack makes room after the changes, in the same array if that is of about the right size.
func (h *history) slideBack() {
	n := len(h.changes)
	if len(h.room) <= n+n/4 || len(h.room) > 4*(n+1) {
		h.room = make([]pastChange, n+n/2+1)
	}
	h.changes = append(h.room[:0], h.changes...)
	clear(h.room[n:])
}

func (h *history) since(revision int64) ([]pastChange, error) {
	if revision < h.floor {
		return nil, &ExpiredError{Asked: revision, Oldest: h.floor}
	}
	first := sort.Search(len(h.changes), func(i int) bool { return h.changes[i].Revision > revision })
	return h.changes[first:], nil
}

// Row is a record with its key.
type Row struct {
	Key    object.Key
	Record *Record
}

// ListAt returns, in key order, up to limit rows that a query selected at a revision,
// starting after a key. It fails with an *ExpiredError if the revision is too old.
func (t *Table) ListAt(q object.Query, revision int64, after object.Key, limit int) ([]Row, error) {
	t.ensureIndex(q.Index)
	t.mu.RLock()
	defer t.mu.RUnlock()
	later, err := t.history.since(revision)
	if err != nil {
		return nil, err
	}
	// The first later change of a key holds what it was at the revision.
	changed := make(map[object.Key]bool, len(later))
	var rows []Row
	if q == (object.Query{}) {
		rows = make([]Row, 0, min(len(t.slots), limit))
	}
	for i := range later {
		change := &later[i]
		if changed[change.Key] {
			continue
		}
		changed[change.Key] = true
		if q.MatchesKey(change.Key) && compareKeys(change.Key, after) > 0 && selected(q, change.Old) != nil {
			rows = append(rows, Row{change.Key, change.Old})
		}
	}
	restored := len(rows)
	t.scan(q, after, func(s *slot) bool {
		if !changed[s.key] {
			rows = append(rows, Row{s.key, s.record})
		}
		return len(rows)-restored < limit
	})
	if restored > 0 {
		slices.SortFunc(rows, func(a, b Row) int { return compareKeys(a.Key, b.Key) })
	}
	return rows[:min(limit, len(rows))], nil
}

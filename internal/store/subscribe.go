package store

import (
	"cmp"
	"slices"
	"sync"

	"github.com/proa-project/proa/internal/object"
)

// Change is one commit as a subscriber sees it. Old is nil when the object enters the
// subscriber's query, and New when it leaves.
type Change struct {
	Key      object.Key
	Old, New *Record
	Revision int64
	// Memo is shared by all who are told of this commit as it happens, so that they can
	// encode it once. It is nil in a replay.
	Memo *Memo
	// Interrupted stands alone, and tells one who called Watch that what follows may have gaps.
	Interrupted bool
}

// Memo keeps the encodings of one change. There are seldom more than two.
type Memo struct {
	mu    sync.Mutex
	known []encoding
}

type encoding struct {
	form any
	data []byte
}

// Encoded returns the encoding in a form, which it has encode make if it is the first to ask.
func (m *Memo) Encoded(form any, encode func() ([]byte, error)) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, known := range m.known {
		if known.form == form {
			return known.data, nil
		}
	}
	data, err := encode()
	if err == nil {
		m.known = append(m.known, encoding{form, data})
	}
	return data, err
}

// Subscribe passes each selected object to notify as if just made, and then every change,
// until cancel is called. notify runs under the table's lock: it must be quick and must not
// call the store.
func (t *Table) Subscribe(q object.Query, notify func(Change)) (cancel func()) {
	t.ensureIndex(q.Index)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.scan(q, object.Key{}, func(s *slot) bool {
		notify(Change{Key: s.key, New: s.record, Revision: s.record.Revision})
		return true
	})
	return t.join(&subscriber{query: q, notify: notify})
}

// Watch is Subscribe from a past revision: it replays the changes after it. It fails with
// an *ExpiredError if they are no longer kept.
func (t *Table) Watch(q object.Query, after int64, notify func(Change)) (cancel func(), err error) {
	t.ensureIndex(q.Index)
	t.mu.Lock()
	defer t.mu.Unlock()
	missed, err := t.history.since(after)
	if err != nil {
		return nil, err
	}
	for _, past := range missed {
		if change := past.Change; q.MatchesKey(change.Key) {
			change.Old, change.New = selected(q, change.Old), selected(q, change.New)
			if change.Old != nil || change.New != nil {
				notify(change)
			}
		}
	}
	return t.join(&subscriber{query: q, watches: true, notify: func(change Change) {
		if change.Revision > after || change.Interrupted {
			notify(change)
		}
	}}), nil
}

func (t *Table) interrupt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, subscribers := range t.audience.routes {
		for _, sub := range subscribers {
			if sub.watches {
				sub.notify(Change{Interrupted: true})
			}
		}
	}
}

func selected(q object.Query, record *Record) *Record {
	if record == nil || q.Index != nil && !q.Matches(record.Object()) {
		return nil
	}
	return record
}

func (t *Table) join(sub *subscriber) (cancel func()) {
	a := &t.audience
	if a.routes == nil {
		a.routes = map[object.Query][]*subscriber{}
	}
	a.joined++
	sub.order = a.joined
	route := routeOf(sub.query)
	a.routes[route] = append(a.routes[route], sub)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		a.routes[route] = slices.DeleteFunc(a.routes[route], func(other *subscriber) bool { return other == sub })
		if len(a.routes[route]) == 0 {
			delete(a.routes, route)
		}
	}
}

// audience files subscribers under what they select, so that a change costs nothing for
// those it does not concern.
type audience struct {
	routes map[object.Query][]*subscriber
	joined int
}

type subscriber struct {
	query  object.Query
	notify func(Change)
	order  int
	// watches is set if it needs every change, and not only the latest state.
	watches bool
}

func routeOf(q object.Query) object.Query {
	switch {
	case q.Index != nil:
		return object.Query{Index: q.Index, Value: q.Value}
	case q.Name != "":
		return object.Query{Name: q.Name}
	}
	return q
}

func (a *audience) tell(change Change, memberships []membership) {
	if len(a.routes) == 0 {
		return
	}
	type delivery struct {
		to            *subscriber
		before, after bool
	}
	var buffer [32]delivery
	deliveries := buffer[:0]
	collect := func(route object.Query, before, after bool) {
		for _, sub := range a.routes[route] {
			if sub.query.MatchesKey(change.Key) {
				deliveries = append(deliveries, delivery{sub, before, after})
			}
		}
	}
	collect(object.Query{}, true, true)
	collect(object.Query{Name: change.Key.Name}, true, true)
	if change.Key.Namespace != "" {
		collect(object.Query{Namespace: change.Key.Namespace}, true, true)
	}
	for _, m := range memberships {
		for i, value := range m.before {
			if !slices.Contains(m.before[:i], value) {
				collect(object.Query{Index: m.index, Value: value}, true, slices.Contains(m.after, value))
			}
		}
		for i, value := range m.after {
			if !slices.Contains(m.before, value) && !slices.Contains(m.after[:i], value) {
				collect(object.Query{Index: m.index, Value: value}, false, true)
			}
		}
	}
	// Indexes come in map order, which must not decide who hears first.
	slices.SortFunc(deliveries, func(a, b delivery) int { return cmp.Compare(a.to.order, b.to.order) })
	if len(deliveries) > 1 {
		change.Memo = &Memo{}
	}
	for _, d := range deliveries {
		seen := change
		if !d.before {
			seen.Old = nil
		}
		if !d.after {
			seen.New = nil
		}
		d.to.notify(seen)
	}
}

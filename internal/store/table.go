package store

import (
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/proa-project/proa/internal/object"
)

const treeDegree = 32

// Table holds the current objects of one collection in key order, with their indexes and
// those who follow them.
type Table struct {
	mu       sync.RWMutex
	slots    map[object.Key]*slot
	ordered  *btree.BTreeG[*slot]
	indexes  map[*object.Index]*btree.BTreeG[indexed]
	revision int64 // of the last change

	audience audience
	history  history
}

// slot outlives the versions of an object, so that an update leaves the trees alone.
type slot struct {
	key    object.Key
	record *Record
}

type indexed struct {
	value string
	slot  *slot
}

// NewTable returns an empty table that keeps no history.
func NewTable() *Table {
	return &Table{
		slots:   map[object.Key]*slot{},
		ordered: btree.NewG(treeDegree, func(a, b *slot) bool { return compareKeys(a.key, b.key) < 0 }),
		indexes: map[*object.Index]*btree.BTreeG[indexed]{},
	}
}

// compareKeys orders keys as their "namespace/name" strings sort, which is upstream's order.
func compareKeys(a, b object.Key) int {
	switch {
	case a.Namespace == b.Namespace:
		return strings.Compare(a.Name, b.Name)
	case a.Namespace == "" || b.Namespace == "":
		return strings.Compare(a.Namespace, b.Namespace)
	case strings.HasPrefix(b.Namespace, a.Namespace):
		return '/' - int(b.Namespace[len(a.Namespace)])
	case strings.HasPrefix(a.Namespace, b.Namespace):
		return int(a.Namespace[len(b.Namespace)]) - '/'
	}
	return strings.Compare(a.Namespace, b.Namespace)
}

// Get returns the current record of a key, or nil.
func (t *Table) Get(key object.Key) *Record {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if s := t.slots[key]; s != nil {
		return s.record
	}
	return nil
}

// Len returns how many objects there are.
func (t *Table) Len() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.slots)
}

// List returns the records that a query selects, in key order.
func (t *Table) List(q object.Query) []*Record {
	t.ensureIndex(q.Index)
	t.mu.RLock()
	defer t.mu.RUnlock()
	var records []*Record
	t.scan(q, object.Key{}, func(s *slot) bool {
		records = append(records, s.record)
		return true
	})
	return records
}

// scan visits the selected slots that come after a key, until visit returns false.
func (t *Table) scan(q object.Query, after object.Key, visit func(*slot) bool) {
	from := &slot{key: object.Key{Namespace: q.Namespace}}
	if q.Namespace != "" {
		from.key.Name = q.Name
	}
	if compareKeys(after, from.key) > 0 {
		from.key = after
	}
	step := func(s *slot) bool {
		if q.Namespace != "" && !q.MatchesKey(s.key) {
			return false
		}
		return s.key == after || !q.MatchesKey(s.key) || visit(s)
	}
	if q.Index == nil {
		t.ordered.AscendGreaterOrEqual(from, step)
		return
	}
	t.indexes[q.Index].AscendGreaterOrEqual(indexed{q.Value, from}, func(item indexed) bool {
		return item.value == q.Value && step(item.slot)
	})
}

func (t *Table) ensureIndex(index *object.Index) {
	if index == nil {
		return
	}
	t.mu.RLock()
	built := t.indexes[index] != nil
	t.mu.RUnlock()
	if built {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.indexes[index] != nil {
		return
	}
	tree := btree.NewG(treeDegree, func(a, b indexed) bool {
		if a.value != b.value {
			return a.value < b.value
		}
		return compareKeys(a.slot.key, b.slot.key) < 0
	})
	for _, s := range t.slots {
		for _, value := range index.Values(s.record.Object()) {
			tree.ReplaceOrInsert(indexed{value, s})
		}
	}
	t.indexes[index] = tree
}

// Put makes record the current version of a key, or removes the key if record is nil, and
// tells the subscribers.
func (t *Table) Put(key object.Key, record *Record, revision int64) {
	t.put(key, record, record, revision)
}

// put stores kept and announces decoded, which is the same version at less cost to read.
func (t *Table) put(key object.Key, kept, decoded *Record, revision int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.slots[key]
	if s == nil {
		s = &slot{key: key}
		t.slots[key] = s
		t.ordered.ReplaceOrInsert(s)
	}
	change := Change{Key: key, Old: s.record, New: kept, Revision: revision}
	if s.record = kept; kept == nil {
		delete(t.slots, key)
		t.ordered.Delete(s)
	}
	t.revision = max(t.revision, revision)
	t.history.add(change)

	change.New = decoded
	if len(t.indexes) == 0 {
		t.audience.tell(change, nil)
		return
	}
	var buffer [4]membership
	memberships := buffer[:0]
	before, after := change.Old.Object(), change.New.Object()
	for index, tree := range t.indexes {
		m := membership{index: index, before: valuesOf(index, before), after: valuesOf(index, after)}
		for _, value := range m.before {
			if !slices.Contains(m.after, value) {
				tree.Delete(indexed{value, s})
			}
		}
		for _, value := range m.after {
			if !slices.Contains(m.before, value) {
				tree.ReplaceOrInsert(indexed{value, s})
			}
		}
		memberships = append(memberships, m)
	}
	t.audience.tell(change, memberships)
}

// membership is where one index had an object before a change, and has it after.
type membership struct {
	index         *object.Index
	before, after []string
}

func valuesOf(index *object.Index, obj object.Object) []string {
	if obj == nil {
		return nil
	}
	return index.Values(obj)
}

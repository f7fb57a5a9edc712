package ownership

import (
	"bytes"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/shape"
)

// differ walks two values of one type side by side and writes a trace.
type differ struct {
	trace []byte
	// Stacks of scratch space, which each level of the walk leaves as it found them.
	names []string
	items []item
	keys  []byte
}

var differs = sync.Pool{New: func() any { return new(differ) }}

// compare returns what changed from old to obj among the fields that can be owned and are
// not ignored, or nil if nothing did. A nil old is an empty object.
func compare(old, obj object.Object, ignores []string) *change {
	t := shape.Of(reflect.TypeOf(obj))
	a, b := reflect.ValueOf(old), reflect.ValueOf(obj).Elem()
	if old == nil {
		a = emptyOf(t)
	}
	a = a.Elem()
	d := differs.Get().(*differ)
	defer differs.Put(d)
	d.trace = d.trace[:0]
	for i := range t.Fields {
		switch f := &t.Fields[i]; {
		case f.Name == "apiVersion" || f.Name == "kind" || slices.Contains(ignores, f.Name):
		case f.Name == "metadata":
			d.metadata(f.Type, fieldOf(a, f), fieldOf(b, f), ignores)
		default:
			d.child(f.Name, f.Type, fieldOf(a, f), fieldOf(b, f))
		}
	}
	return changeOf(d.trace)
}

// empties maps a *shape.Type to a pointer to its zero value, which is only read.
var empties sync.Map

func emptyOf(t *shape.Type) reflect.Value {
	empty, found := empties.Load(t)
	if !found {
		empty, _ = empties.LoadOrStore(t, reflect.New(t.Go).Interface())
	}
	return reflect.ValueOf(empty)
}

func (d *differ) metadata(t *shape.Type, a, b reflect.Value, ignores []string) {
	at := enter(d, enterField, "metadata")
	for i := range t.Fields {
		f := &t.Fields[i]
		ignored := slices.ContainsFunc(ignores, func(path string) bool {
			name, ok := strings.CutPrefix(path, "metadata.")
			return ok && name == f.Name
		})
		if !ignored && !slices.Contains(unownedMetadata, f.Name) {
			d.child(f.Name, f.Type, fieldOf(a, f), fieldOf(b, f))
		}
	}
	d.leave(at)
}

// span is where in the trace a path element lies.
type span struct{ start, end int }

func enter[T string | []byte](d *differ, code byte, text T) span {
	start := len(d.trace)
	d.trace = appendText(append(d.trace, code), text)
	return span{start, len(d.trace)}
}

// leave closes a path element, or erases it if nothing changed beneath it.
func (d *differ) leave(at span) {
	if len(d.trace) == at.end {
		d.trace = d.trace[:at.start]
	} else {
		d.mark(leave)
	}
}

func (d *differ) mark(code byte) { d.trace = append(d.trace, code) }

func (d *differ) child(name string, t *shape.Type, a, b reflect.Value) {
	if a.IsValid() || b.IsValid() {
		at := enter(d, enterField, name)
		d.value(t, a, b)
		d.leave(at)
	}
}

// value compares two values, of which one may be absent.
func (d *differ) value(t *shape.Type, a, b reflect.Value) {
	both := a.IsValid() && b.IsValid()
	switch {
	case !a.IsValid():
		d.mark(written)
	case !b.IsValid():
		d.mark(removed)
	case identical(a, b):
		return
	case t.Atomic && !equal(t, a, b):
		d.mark(written)
	}
	if t.Atomic {
		return
	}
	a, b = contentOf(a), contentOf(b)
	before := len(d.trace)
	switch t.Kind {
	case shape.Struct:
		for i := range t.Fields {
			f := &t.Fields[i]
			d.child(f.Name, f.Type, fieldOf(a, f), fieldOf(b, f))
		}
	case shape.Map:
		d.entries(t, a, b)
	case shape.List:
		d.list(t, a, b)
	}
	if both && a.IsValid() != b.IsValid() && len(d.trace) == before {
		d.mark(written) // from null to empty, or back
	}
}

func (d *differ) entries(t *shape.Type, a, b reflect.Value) {
	if t.Go == reflect.TypeFor[map[string]string]() {
		d.textEntries(textMap(a), textMap(b))
		return
	}
	var keys []reflect.Value
	for _, m := range []reflect.Value{a, b} {
		if m.IsValid() {
			keys = append(keys, m.MapKeys()...)
		}
	}
	slices.SortFunc(keys, func(x, y reflect.Value) int { return strings.Compare(x.String(), y.String()) })
	for _, key := range slices.CompactFunc(keys, reflect.Value.Equal) {
		d.child(key.String(), t.Elem, entryOf(a, key), entryOf(b, key))
	}
}

func entryOf(m, key reflect.Value) reflect.Value {
	if !m.IsValid() {
		return m
	}
	return m.MapIndex(key)
}

func textMap(v reflect.Value) map[string]string {
	if !v.IsValid() {
		return nil
	}
	return v.Interface().(map[string]string)
}

// textEntries is entries for labels, annotations and data, without reflection.
func (d *differ) textEntries(a, b map[string]string) {
	names := d.names[:0]
	for name := range a {
		if _, kept := b[name]; !kept {
			names = append(names, name)
		}
	}
	for name, text := range b {
		if previous, had := a[name]; !had || previous != text {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range names {
		at := enter(d, enterField, name)
		if _, kept := b[name]; kept {
			d.mark(written)
		} else {
			d.mark(removed)
		}
		d.leave(at)
	}
	d.names = names
}

// item is a member of a list, with the key that identifies it.
type item struct {
	key   []byte
	index int
	isNew bool
}

// list pairs the items of two lists by key, whatever their order.
func (d *differ) list(t *shape.Type, a, b reflect.Value) {
	if equal(t, a, b) {
		return
	}
	firstItem, firstKey := len(d.items), len(d.keys)
	for side, list := range []reflect.Value{a, b} {
		for i := range lengthOf(list) {
			start := len(d.keys)
			d.keys = appendKey(d.keys, t, list.Index(i))
			d.items = append(d.items, item{key: d.keys[start:], index: i, isNew: side == 1})
		}
	}
	items := d.items[firstItem:]
	slices.SortStableFunc(items, func(x, y item) int { return bytes.Compare(x.key, y.key) })
	code := byte(enterItem)
	if len(t.Keys) == 0 {
		code = enterValue
	}
	for len(items) > 0 {
		olds, all := 0, 0
		for ; all < len(items) && bytes.Equal(items[all].key, items[0].key); all++ {
			if !items[all].isNew {
				olds++
			}
		}
		at := enter(d, code, items[0].key)
		d.sameKey(t.Elem, a, b, items[:olds], items[olds:all])
		d.leave(at)
		items = items[all:]
	}
	d.items, d.keys = d.items[:firstItem], d.keys[:firstKey]
}

// sameKey compares the items that have one key. Duplicates are owned together, as a whole.
func (d *differ) sameKey(t *shape.Type, a, b reflect.Value, olds, news []item) {
	if len(olds) > 1 && len(news) > 1 {
		if !slices.EqualFunc(olds, news, func(x, y item) bool { return equal(t, a.Index(x.index), b.Index(y.index)) }) {
			d.mark(written)
		}
		return
	}
	var from, to reflect.Value
	if len(olds) == 1 {
		from = a.Index(olds[0].index)
	} else if len(olds) > 1 {
		d.mark(removed)
	}
	if len(news) == 1 {
		to = b.Index(news[0].index)
	} else if len(news) > 1 {
		d.mark(written)
	}
	if from.IsValid() || to.IsValid() {
		d.value(t, from, to)
	}
}

func appendKey(key []byte, list *shape.Type, member reflect.Value) []byte {
	member = contentOf(member)
	if len(list.Keys) == 0 {
		return appendScalar(key, member)
	}
	for _, name := range list.Keys {
		f := list.Elem.Field(name)
		part := contentOf(fieldOf(member, f))
		if !part.IsValid() {
			part = reflect.ValueOf(f.Default)
		}
		if part.IsValid() {
			key = appendScalar(appendText(key, name), part)
		}
	}
	return key
}

func appendScalar(key []byte, v reflect.Value) []byte {
	if v.CanInt() {
		var digits [20]byte
		return appendText(append(key, integerScalar), strconv.AppendInt(digits[:0], v.Int(), 10))
	}
	return appendText(append(key, stringScalar), v.String())
}

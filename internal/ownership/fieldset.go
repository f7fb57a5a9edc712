package ownership

import (
	"bytes"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// fieldSet is a set of fields with its encoding. Both are shared and never change. The
// empty set is nil.
type fieldSet struct {
	paths   *fieldpath.Set
	encoded *metav1.FieldsV1
}

// The caches hold results of pure functions, so clusters in one process can share them.
var (
	fieldSets   cache[string, *fieldSet]
	transitions cache[transition, outcome]
)

func (s *fieldSet) size() int {
	if s == nil {
		return 0
	}
	return len(s.encoded.GetRawBytes())
}

func parseFieldSet(encoded *metav1.FieldsV1) (*fieldSet, error) {
	if encoded == nil {
		return nil, nil
	}
	raw := encoded.GetRawBytes()
	if known, ok := getBytes(&fieldSets, raw); ok {
		return known, nil
	}
	paths := fieldpath.NewSet()
	if err := paths.FromJSON(bytes.NewReader(raw)); err != nil {
		return nil, err
	}
	return newFieldSet(paths), nil
}

// newFieldSet encodes paths, and returns the equal set already in use if there is one.
func newFieldSet(paths *fieldpath.Set) *fieldSet {
	if paths.Empty() {
		return nil
	}
	raw, err := paths.ToJSON()
	if err != nil {
		panic(fmt.Sprintf("ownership: encoding paths that came from JSON: %v", err))
	}
	if known, ok := getBytes(&fieldSets, raw); ok {
		return known
	}
	text := string(raw)
	set := &fieldSet{paths: paths, encoded: metav1.NewFieldsV1(text)}
	fieldSets.put(text, set)
	return set
}

func (s *fieldSet) with(paths *fieldpath.Set) *fieldSet {
	if s == nil {
		return newFieldSet(paths)
	}
	return s.replace(s.paths.Union(paths))
}

func (s *fieldSet) without(paths *fieldpath.Set) *fieldSet {
	if s == nil || paths.Empty() {
		return s
	}
	return s.replace(s.paths.Difference(paths))
}

// replace returns paths as a fieldSet, which is s itself if they are equal.
func (s *fieldSet) replace(paths *fieldpath.Set) *fieldSet {
	if s != nil && s.paths.Equals(paths) {
		return s
	}
	return newFieldSet(paths)
}

// transition is a change as it bears on one manager's fields.
type transition struct {
	from   *fieldSet
	change *change
	// byOwner is set if the manager made the change.
	byOwner bool
}

type outcome struct {
	to *fieldSet
	// retained counts all that a cached transition keeps alive.
	retained int
}

func (o outcome) size() int { return o.retained }

// after returns what remains of a manager's fields after a change. Its author gains the
// fields that were written, and everyone else loses them.
func (s *fieldSet) after(c *change, byOwner bool) *fieldSet {
	key := transition{s, c, byOwner}
	if known, ok := transitions.get(key); ok {
		return known.to
	}
	to := s.without(c.removed)
	if byOwner {
		to = to.with(c.written)
	} else {
		to = to.without(c.written)
	}
	transitions.put(key, outcome{to, s.size() + c.size() + to.size()})
	return to
}

package dns

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// snapshot is a client.Reader of what a journal held at its end.
type snapshot struct {
	objects map[object.Resource]map[object.Key]object.Object

	mu sync.Mutex
	// indexes are built on first use.
	indexes map[indexID]map[string][]object.Object
}

type indexID struct {
	resource object.Resource
	index    *object.Index
}

func readJournal(path string) (*snapshot, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, known := bytes.CutPrefix(data, []byte(journalHeader))
	if !known {
		return nil, fmt.Errorf("%s does not begin with %q", path, journalHeader)
	}
	s := &snapshot{objects: map[object.Resource]map[object.Key]object.Object{}, indexes: map[indexID]map[string][]object.Object{}}
	for _, source := range sources {
		s.objects[source.resource] = map[object.Key]object.Object{}
	}
	for len(data) > 0 {
		field, kind, length := protowire.ConsumeField(data)
		if errors.Is(protowire.ParseError(length), io.ErrUnexpectedEOF) {
			break // Its writer was killed.
		}
		source, gone := meaningOf(field)
		if length < 0 || kind != protowire.BytesType || source >= len(sources) {
			return nil, fmt.Errorf("%s is damaged", path)
		}
		value, _ := protowire.ConsumeBytes(data[protowire.SizeTag(field):length])
		e, objects := sources[source].empty(), s.objects[sources[source].resource]
		if err := e.Unmarshal(value); err != nil {
			return nil, fmt.Errorf("%s is damaged: %w", path, err)
		}
		if data = data[length:]; gone {
			delete(objects, object.KeyOf(e))
		} else {
			objects[object.KeyOf(e)] = e
		}
	}
	return s, nil
}

func (s *snapshot) Kinds() []*kinds.Kind { return nil }

func (s *snapshot) Get(resource object.Resource, key object.Key) object.Object {
	return s.objects[resource][key]
}

func (s *snapshot) List(resource object.Resource, q object.Query) []object.Object {
	var found []object.Object
	if q.Index == nil {
		found = slices.Collect(maps.Values(s.objects[resource]))
	} else {
		found = slices.Clone(s.index(indexID{resource, q.Index})[q.Value])
	}
	found = slices.DeleteFunc(found, func(obj object.Object) bool { return !q.MatchesKey(object.KeyOf(obj)) })
	slices.SortFunc(found, func(a, b object.Object) int {
		return cmp.Compare(object.KeyOf(a).String(), object.KeyOf(b).String())
	})
	return found
}

func (s *snapshot) index(id indexID) map[string][]object.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.indexes[id] == nil {
		s.indexes[id] = map[string][]object.Object{}
		for _, obj := range s.objects[id.resource] {
			for _, value := range id.index.Values(obj) {
				s.indexes[id][value] = append(s.indexes[id][value], obj)
			}
		}
	}
	return s.indexes[id]
}

package store

import (
	"fmt"

	"github.com/proa-project/proa/internal/object"
)

// mirror keeps the backend's side of the store out of its exported methods.
type mirror struct{ *Store }

func (m mirror) Revision(path string) int64 {
	c, key := m.collections.locate(path)
	if c == nil {
		return 0
	}
	return revisionOf(c.table.Get(key))
}

func (m mirror) Resource(path string) object.Resource {
	if c, _ := m.collections.locate(path); c != nil {
		return c.Resource
	}
	return object.Resource{}
}

func (m mirror) Keys() (paths []string) {
	for _, c := range m.collections.sorted() {
		c.table.mu.RLock()
		c.table.scan(object.Query{}, object.Key{}, func(s *slot) bool {
			paths = append(paths, c.path(s.key))
			return true
		})
		c.table.mu.RUnlock()
	}
	return paths
}

func (m mirror) Interrupt() {
	for _, c := range m.collections.sorted() {
		c.table.interrupt()
	}
}

func (m mirror) Skip(changed []Entry, revision int64) error {
	if hold := m.collections.config.Hold; hold != nil {
		defer hold()()
	}
	m.collections.beginHistory(revision)
	m.Interrupt()
	for _, entry := range changed {
		if err := m.take(entry, revision); err != nil {
			return err
		}
	}
	m.revision.Store(revision)
	return nil
}

func (m mirror) Apply(entry Entry) error {
	err := m.Load(entry)
	m.revision.Store(entry.Revision)
	return err
}

func (m mirror) Load(entry Entry) error { return m.take(entry, entry.Revision) }

// take announces an entry as a change at some revision.
func (m mirror) take(entry Entry, revision int64) error {
	c, key := m.collections.locate(entry.Key)
	if c == nil {
		return nil
	}
	if entry.Value == nil {
		c.siblings.forget(c.table.Get(key))
		c.table.Put(key, nil, revision)
		return nil
	}
	obj, madeHere := entry.Decoded.(object.Object)
	if !madeHere {
		var err error
		if obj, err = c.Codec.Decode(entry.Value); err != nil {
			return fmt.Errorf("decoding %s: %w", entry.Key, err)
		}
		old, like := c.table.Get(key).Object(), c.siblings.of(obj)
		if old != nil && old.GetUID() != obj.GetUID() {
			c.table.Put(key, nil, revision) // its deletion was skipped, and subscribers count on one
		} else if old != nil {
			like = old
		}
		shareFieldSets(obj, like)
		share(obj, like)
	}
	obj.SetResourceVersion(FormatRevision(entry.Revision))
	decoded := &Record{Revision: entry.Revision, size: len(entry.Value), obj: obj}
	if message, is := obj.(interface{ Size() int }); is {
		decoded.size = message.Size()
	}
	kept := decoded
	if c.KeepEncoded {
		kept = c.packer.record(entry.Value, entry.Revision, decoded.size)
	}
	c.siblings.remember(obj)
	// The object's own strings make the key, so that the path can be freed.
	c.table.put(object.KeyOf(obj), kept, decoded, revision)
	return nil
}

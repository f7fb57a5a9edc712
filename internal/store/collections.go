package store

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/proa-project/proa/internal/object"
)

// KeyRoot begins every key.
const KeyRoot = "/registry/"

// Collection says how the objects of one resource are stored.
type Collection struct {
	Resource object.Resource
	// Name follows "/registry/" in keys. It has one or two path segments.
	Name  string
	Codec Codec
	// KeepEncoded trades the cost of each read for memory.
	KeepEncoded bool
}

type collection struct {
	Collection
	table    *Table
	siblings siblings
	packer   *packer
}

func (c *collection) path(key object.Key) string {
	if key.Namespace == "" {
		return KeyRoot + c.Name + "/" + key.Name
	}
	return KeyRoot + c.Name + "/" + key.Namespace + "/" + key.Name
}

// collections finds a collection by resource or by key, without a lock. That of a custom
// resource comes into being when it is first named.
type collections struct {
	config Config
	known  atomic.Pointer[directory]

	mu sync.Mutex
	// loadedAt is the revision at which histories begin. It is 0 during the load.
	loadedAt int64
}

type directory struct {
	byResource map[object.Resource]*collection
	byName     map[string]*collection
}

func newCollections(config Config) *collections {
	all, known := &collections{config: config}, &directory{map[object.Resource]*collection{}, map[string]*collection{}}
	for _, described := range config.Collections {
		known.add(described)
	}
	all.known.Store(known)
	return all
}

func (d *directory) add(described Collection) *collection {
	c := &collection{Collection: described, table: NewTable(), packer: newPacker(described.Codec)}
	d.byResource[c.Resource], d.byName[c.Name] = c, c
	return c
}

func (all *collections) sorted() []*collection {
	return slices.SortedFunc(maps.Values(all.known.Load().byName), func(a, b *collection) int { return strings.Compare(a.Name, b.Name) })
}

func (all *collections) beginHistory(revision int64) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.loadedAt = revision
	for _, c := range all.known.Load().byName {
		c.table.mu.Lock()
		c.table.history = history{now: all.config.Now, floor: max(revision, c.table.revision)}
		c.table.mu.Unlock()
	}
}

func (all *collections) of(resource object.Resource) *collection {
	if c := all.known.Load().byResource[resource]; c != nil {
		return c
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	known := all.known.Load()
	if c := known.byResource[resource]; c != nil {
		return c
	}
	grown := &directory{maps.Clone(known.byResource), maps.Clone(known.byName)}
	c := grown.add(Collection{Resource: resource, Name: resource.Group + "/" + resource.Resource, Codec: all.config.Custom(resource)})
	if all.loadedAt > 0 {
		c.table.history = history{now: all.config.Now, floor: all.loadedAt}
	}
	all.known.Store(grown)
	return c
}

// locate returns a nil collection for a key that this store does not hold.
func (all *collections) locate(path string) (*collection, object.Key) {
	name := strings.TrimPrefix(path, KeyRoot)
	first, rest, _ := strings.Cut(name, "/")
	c := all.known.Load().byName[first]
	if second, afterSecond, deep := strings.Cut(rest, "/"); c == nil && deep {
		c, rest = all.known.Load().byName[name[:len(first)+1+len(second)]], afterSecond
		if c == nil && strings.Contains(first, ".") { // only a group has a dot
			c = all.of(object.Resource{Group: first, Resource: second})
		}
	}
	if namespace, name, namespaced := strings.Cut(rest, "/"); namespaced {
		return c, object.Key{Namespace: namespace, Name: name}
	}
	return c, object.Key{Name: rest}
}

package api

import (
	"strings"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// Layout turns objects into a backend's entries and back, for loading a store in bulk.
type Layout struct {
	byResource map[object.Resource]store.Collection
	byName     map[string]store.Collection
}

// NewLayout returns that of every API.
func NewLayout() Layout {
	l := Layout{map[object.Resource]store.Collection{}, map[string]store.Collection{}}
	for _, c := range builtinCollections() {
		l.byResource[c.Resource], l.byName[c.Name] = c, c
	}
	return l
}

// Entry takes an object with its TypeMeta set, in the version that is stored.
func (l Layout) Entry(obj object.Object) (store.Entry, error) {
	var c store.Collection
	if custom, is := obj.(*object.Custom); is {
		c = store.Collection{Name: custom.Resource.Group + "/" + custom.Resource.Resource, Codec: customCodec(custom.Resource)}
	} else {
		c = l.byResource[kinds.Of(obj).Resource()]
	}
	value, err := c.Codec.Append(nil, obj)
	return store.Entry{Key: store.KeyRoot + c.Name + "/" + object.KeyOf(obj).String(), Value: value}, err
}

// Locate says which object an entry holds, and how to decode it. The codec is nil if it holds none.
func (l Layout) Locate(entry store.Entry) (object.Resource, object.Key, store.Codec) {
	first, rest, _ := strings.Cut(strings.TrimPrefix(entry.Key, store.KeyRoot), "/")
	c, found := l.byName[first]
	if second, afterSecond, deep := strings.Cut(rest, "/"); !found && deep {
		rest = afterSecond
		if c, found = l.byName[first+"/"+second]; !found && strings.Contains(first, ".") {
			c.Resource = object.Resource{Group: first, Resource: second}
			c.Codec = customCodec(c.Resource)
		}
	}
	if namespace, name, namespaced := strings.Cut(rest, "/"); namespaced {
		return c.Resource, object.Key{Namespace: namespace, Name: name}, c.Codec
	}
	return c.Resource, object.Key{Name: rest}, c.Codec
}

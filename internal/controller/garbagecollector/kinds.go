package garbagecollector

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// followKinds watches every collection that the cluster has now, and no other.
func (c *collector) followKinds() {
	before, watched := c.byName, c.watches
	c.kinds, c.byName, c.watches = nil, map[schema.GroupKind]*kinds.Kind{}, map[object.Resource]*loop.Subscription{}
	var newcomers bool
	for _, kind := range c.env.Kinds() {
		if kind == kinds.Event {
			continue
		}
		name, resource := kind.GroupVersionKind().GroupKind(), kind.Resource()
		c.kinds, c.byName[name], c.watches[resource] = append(c.kinds, kind), kind, watched[resource]
		if delete(watched, resource); c.watches[resource] == nil {
			c.watches[resource] = c.env.Watch(resource, client.Scope{}, func(old, obj object.Object) { c.changed(resource, old, obj) })
		}
		newcomers = newcomers || before != nil && before[name] == nil
	}
	for name := range before {
		c.retired[name] = c.byName[name] == nil
	}
	// Kinds can be ahead of the watches, so the last deletions of a kind may be yet to come.
	if len(watched) > 0 {
		c.env.Post(func() {
			for _, gone := range watched {
				gone.Cancel()
			}
		})
	}
	if newcomers {
		// An owner of a kind that was unknown may now turn out to be absent.
		undecided := c.undecided
		c.undecided = map[item]bool{}
		for _, it := range slices.SortedFunc(maps.Keys(undecided), compareItems) {
			c.queue.Add(it)
		}
	}
}

func compareItems(a, b item) int {
	return cmp.Or(cmp.Compare(a.resource.String(), b.resource.String()), cmp.Compare(a.key.String(), b.key.String()))
}

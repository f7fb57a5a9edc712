package loop

import (
	"slices"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// WhileDefined watches each of some custom kinds for as long as it has a definition. When one
// has come, synced is called. The function that it returns tells whether a kind can be read.
func WhileDefined(env *Env, all []object.Resource, changed func(object.Resource, object.Object), synced func(object.Resource)) (defined func(object.Resource) bool) {
	watches := map[object.Resource]*Subscription{}
	// All are looked at together, so that none seems to be missing at a start.
	review := func(_, _ object.Object) {
		for _, resource := range all {
			switch watch, exists := watches[resource], client.KindOf(env, resource) != nil; {
			case watch == nil && exists:
				watches[resource] = env.Watch(resource, client.Scope{}, func(old, obj object.Object) { changed(resource, Latest(old, obj)) })
				watches[resource].OnSynced(func() { synced(resource) })
			case watch != nil && !exists:
				watch.Cancel()
				delete(watches, resource)
			}
		}
	}
	for _, resource := range all {
		env.Watch(kinds.CustomResourceDefinition.Resource(), client.Scope{Name: resource.String()}, review)
	}
	return func(resource object.Resource) bool { return watches[resource] != nil }
}

// Lazy watches some collections only while one of a queue's keys needs them, so that a feature
// which nobody uses costs nothing for each change.
type Lazy[K comparable] struct {
	Env       *Env
	Queue     *Queue[K]
	Resources []object.Resource
	// Changed may be nil.
	Changed func(old, obj object.Object)

	watches []*Subscription
	users   map[K]bool
	waiting []K
}

// Need reports whether the collections can be read. If not, the key is decided again when they can.
func (l *Lazy[K]) Need(key K) bool {
	if l.users == nil {
		l.start()
	}
	l.users[key] = true
	if slices.ContainsFunc(l.watches, func(watch *Subscription) bool { return !watch.Synced() }) {
		l.waiting = append(l.waiting, key)
		return false
	}
	return true
}

func (l *Lazy[K]) start() {
	if l.users = map[K]bool{}; l.Changed == nil {
		l.Changed = func(_, _ object.Object) {}
	}
	for _, resource := range l.Resources {
		watch := l.Env.Watch(resource, client.Scope{}, l.Changed)
		watch.OnSynced(func() {
			for _, key := range l.waiting {
				l.Queue.Add(key)
			}
			l.waiting = nil
		})
		l.watches = append(l.watches, watch)
	}
}

// Release undoes Need.
func (l *Lazy[K]) Release(key K) {
	if delete(l.users, key); len(l.users) == 0 {
		for _, watch := range l.watches {
			watch.Cancel()
		}
		l.watches, l.users, l.waiting = nil, nil, nil
	}
}

package router

import (
	"maps"
	"slices"

	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// reads wakes a task when something changes that its last decision read. It watches a
// built-in resource from the first time that anything reads it.
type reads struct {
	env  *loop.Env
	wake func(task)
	// matters hears of each change first, and can keep it from the readers.
	matters func(resource object.Resource, old, obj object.Object) bool
	watches map[object.Resource]*loop.Subscription
	indexes map[object.Resource][]*object.Index
	readers map[read]map[task]bool
	ofTask  map[task]map[read]bool
}

// read is of one object, one namespace, one value of an index in all namespaces, or everything.
type read struct {
	resource object.Resource
	query    object.Query
}

func newReads(env *loop.Env, wake func(task), matters func(object.Resource, object.Object, object.Object) bool) *reads {
	return &reads{
		env: env, wake: wake, matters: matters, watches: map[object.Resource]*loop.Subscription{},
		indexes: map[object.Resource][]*object.Index{}, readers: map[read]map[task]bool{}, ofTask: map[task]map[read]bool{},
	}
}

func (r *reads) watch(resource object.Resource) {
	if r.watches[resource] != nil {
		return
	}
	r.watches[resource] = r.env.Watch(resource, client.Scope{}, func(old, obj object.Object) {
		if r.matters(resource, old, obj) {
			r.wakeReaders(resource, old)
			r.wakeReaders(resource, obj)
		}
	})
	r.watches[resource].OnSynced(func() { r.wakeAll(resource) })
}

// unwatch makes a custom resource read as empty.
func (r *reads) unwatch(resource object.Resource) {
	if watch := r.watches[resource]; watch != nil {
		watch.Cancel()
		delete(r.watches, resource)
		r.wakeAll(resource)
	}
}

func (r *reads) wakeReaders(resource object.Resource, obj object.Object) {
	if obj == nil {
		return
	}
	queries := []object.Query{{}, {Namespace: obj.GetNamespace()}, {Namespace: obj.GetNamespace(), Name: obj.GetName()}}
	for _, index := range r.indexes[resource] {
		for _, value := range index.Values(obj) {
			queries = append(queries, object.Query{Index: index, Value: value})
		}
	}
	for _, query := range queries {
		for _, t := range sorted(maps.Keys(r.readers[read{resource, query}])) {
			r.wake(t)
		}
	}
}

func (r *reads) wakeAll(resource object.Resource) {
	tasks := map[task]bool{}
	for each, readers := range r.readers {
		if each.resource == resource {
			maps.Copy(tasks, readers)
		}
	}
	for _, t := range sorted(maps.Keys(tasks)) {
		r.wake(t)
	}
}

// view is the object.Reader of one decision.
type view struct {
	*reads
	task task
	// early is set once something was read whose watch has not caught up. Such a decision must
	// have no effect, and is made again.
	early bool
	// over is set when the task has nothing left to look after.
	over bool
}

func (r *reads) begin(t task) *view {
	r.forget(t)
	return &view{reads: r, task: t}
}

func (v *view) end() {
	if v.over && !v.early {
		v.forget(v.task)
	}
}

func (r *reads) forget(t task) {
	for each := range r.ofTask[t] {
		if delete(r.readers[each], t); len(r.readers[each]) == 0 {
			delete(r.readers, each)
		}
	}
	delete(r.ofTask, t)
}

// note reports whether the resource can be read.
func (v *view) note(resource object.Resource, query object.Query) bool {
	if query.Index != nil && !slices.Contains(v.indexes[resource], query.Index) {
		v.indexes[resource] = append(v.indexes[resource], query.Index)
	}
	this := read{resource, query}
	put(v.readers, this, v.task)
	put(v.ofTask, v.task, this)
	if resource.Group != v1.GroupName {
		v.watch(resource)
	}
	watch := v.watches[resource]
	v.early = v.early || watch != nil && !watch.Synced()
	return watch != nil
}

func put[K, V comparable](sets map[K]map[V]bool, key K, value V) {
	if sets[key] == nil {
		sets[key] = map[V]bool{}
	}
	sets[key][value] = true
}

// Get implements object.Reader.
func (v *view) Get(resource object.Resource, key object.Key) object.Object {
	if !v.note(resource, object.Query{Namespace: key.Namespace, Name: key.Name}) {
		return nil
	}
	return v.env.Get(resource, key)
}

// List implements object.Reader.
func (v *view) List(resource object.Resource, query object.Query) []object.Object {
	if !v.note(resource, query) {
		return nil
	}
	return v.env.List(resource, query)
}

// subject returns the object that the task is about, or nil.
func (v *view) subject() object.Object {
	obj := v.Get(v.task.Resource, v.task.Key)
	v.over = obj == nil
	return obj
}

// Package garbagecollector deletes objects whose owners are gone, and carries out foreground
// and orphaning deletes. The store's owner index is its only graph.
package garbagecollector

import (
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

type item struct {
	resource object.Resource
	key      object.Key
}

type collector struct {
	env     *loop.Env
	queue   *loop.Queue[item]
	kinds   []*kinds.Kind
	byName  map[schema.GroupKind]*kinds.Kind
	watches map[object.Resource]*loop.Subscription
	// undecided holds the objects that have an owner of an unknown kind.
	undecided map[item]bool
	// retired remembers the kinds whose definition has gone, and with it all their objects.
	retired map[schema.GroupKind]bool
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &collector{env: env, watches: map[object.Resource]*loop.Subscription{}, undecided: map[item]bool{}, retired: map[schema.GroupKind]bool{}}
	c.queue = loop.NewQueue(env, c.decide)
	c.followKinds()
}

func (c *collector) changed(resource object.Resource, old, obj object.Object) {
	if resource == kinds.CustomResourceDefinition.Resource() {
		c.followKinds()
	}
	if obj == nil {
		delete(c.undecided, item{resource, object.KeyOf(old)})
	}
	var before, after []metav1.OwnerReference
	if old != nil {
		before = old.GetOwnerReferences()
	}
	if obj != nil {
		after = obj.GetOwnerReferences()
	}
	if len(before)+len(after) > 0 && !reflect.DeepEqual(before, after) {
		c.wakeDeletedOwners(old)
		c.wakeDeletedOwners(obj)
		if slices.ContainsFunc(after, func(ref metav1.OwnerReference) bool { return c.standing(obj, ref) != present }) {
			c.queue.Add(item{resource, object.KeyOf(obj)})
		}
	}
	switch {
	case obj == nil:
		c.wakeDependents(old)
	case awaits(obj, metav1.FinalizerDeleteDependents) && (old == nil || !awaits(old, metav1.FinalizerDeleteDependents)):
		c.wakeDependents(obj)
	}
	if obj != nil && (awaits(obj, metav1.FinalizerDeleteDependents) || awaits(obj, metav1.FinalizerOrphanDependents)) {
		c.queue.Add(item{resource, object.KeyOf(obj)})
	}
}

func awaits(obj object.Object, finalizer string) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), finalizer)
}

func (c *collector) wakeDeletedOwners(dependent object.Object) {
	if dependent == nil {
		return
	}
	for _, ref := range dependent.GetOwnerReferences() {
		if kind, owner := c.owner(dependent, ref); owner != nil && owner.GetDeletionTimestamp() != nil {
			c.queue.Add(item{kind.Resource(), object.KeyOf(owner)})
		}
	}
}

func (c *collector) wakeDependents(owner object.Object) {
	for _, kind := range c.kinds {
		for _, dependent := range c.env.List(kind.Resource(), client.Owned(owner)) {
			c.queue.Add(item{kind.Resource(), object.KeyOf(dependent)})
		}
	}
}

func (c *collector) dependents(owner object.Object) (all []object.Object) {
	for _, kind := range c.kinds {
		all = append(all, c.env.List(kind.Resource(), client.Owned(owner))...)
	}
	return all
}

// owner looks a reference up. The kind is nil if it is unknown.
func (c *collector) owner(dependent object.Object, ref metav1.OwnerReference) (*kinds.Kind, object.Object) {
	kind := c.byName[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()]
	if kind == nil {
		return nil, nil
	}
	key := object.Key{Name: ref.Name}
	if kind.Namespaced {
		key.Namespace = dependent.GetNamespace()
	}
	if owner := c.env.Get(kind.Resource(), key); owner != nil && owner.GetUID() == ref.UID {
		return kind, owner
	}
	return kind, nil
}

func (c *collector) standing(dependent object.Object, ref metav1.OwnerReference) standing {
	switch kind, owner := c.owner(dependent, ref); {
	case kind == nil && c.retired[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()]:
		return absent
	case kind == nil || kind.Namespaced && dependent.GetNamespace() == "":
		return unknown
	case owner == nil:
		return absent
	case awaits(owner, metav1.FinalizerDeleteDependents):
		return waiting
	}
	return present
}

func (c *collector) decide(it item) loop.Plan {
	if c.watches[it.resource] == nil {
		return loop.Plan{}
	}
	delete(c.undecided, it)
	obj := c.env.Get(it.resource, it.key)
	switch {
	case obj == nil:
		return loop.Plan{}
	case awaits(obj, metav1.FinalizerOrphanDependents):
		return orphan(obj, c.dependents(obj))
	case awaits(obj, metav1.FinalizerDeleteDependents):
		return finishForeground(obj, c.dependents(obj))
	case obj.GetDeletionTimestamp() != nil:
		return loop.Plan{}
	}
	standings := make([]standing, len(obj.GetOwnerReferences()))
	for i, ref := range obj.GetOwnerReferences() {
		if standings[i] = c.standing(obj, ref); standings[i] == absent || standings[i] == unknown {
			c.warnIfElsewhere(obj, ref)
		}
	}
	if slices.Contains(standings, unknown) {
		c.undecided[it] = true
	}
	var dependents []object.Object
	if slices.Contains(standings, waiting) {
		dependents = c.dependents(obj)
	}
	return collect(obj, standings, dependents)
}

var byUID = &object.Index{Values: func(obj object.Object) []string { return []string{string(obj.GetUID())} }}

// warnIfElsewhere tells the user of an owner that exists, but in a namespace where it does not count.
func (c *collector) warnIfElsewhere(dependent object.Object, ref metav1.OwnerReference) {
	kind, _ := c.owner(dependent, ref)
	if kind != nil && len(c.env.List(kind.Resource(), object.Query{Index: byUID, Value: string(ref.UID)})) > 0 {
		c.env.Record(loop.Event{
			Object: dependent, Type: corev1.EventTypeWarning, Reason: "OwnerRefInvalidNamespace", Message: misplaced(ref, dependent.GetNamespace()),
		})
	}
}

// Package client is all that a component knows of the cluster: it subscribes, reads what
// it has subscribed to, and writes.
package client

import (
	"slices"

	"context"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// Reader reads from memory. What it returns is shared and must not be changed. It may
// be asked only about objects that lie within a subscription.
type Reader interface {
	// Get returns nil if there is no such object.
	Get(resource object.Resource, key object.Key) object.Object
	// List returns objects in key order.
	List(resource object.Resource, q object.Query) []object.Object
	// Kinds lists the kind that each collection is stored as. It changes only together with
	// a CustomResourceDefinition.
	Kinds() []*kinds.Kind
}

// Client is one component's connection to the cluster.
type Client interface {
	Reader
	// Subscribe tells a subscriber of each object in scope, calls Synced, and then tells it
	// of every change until cancel is called.
	Subscribe(resource object.Resource, scope Scope, subscriber Subscriber) (cancel func())
	// Write sends writes together; each succeeds or fails by itself. When it returns,
	// readers and subscribers have seen those that succeeded.
	Write(ctx context.Context, writes ...Write) []Result
	// Barrier returns once readers and subscribers have seen every write made before the
	// call, which settles those whose outcome was unknown.
	Barrier(ctx context.Context) error
}

// Scope limits a subscription to what its holder needs and may be allowed. The zero Scope
// is the whole collection.
type Scope struct {
	Namespace, Name string
	// Node selects the Pods or the ResourceSlices of a node.
	Node string
}

// Query returns the query that selects the same objects.
func (s Scope) Query() object.Query {
	q := object.Query{Namespace: s.Namespace, Name: s.Name}
	if s.Node != "" {
		q.Index, q.Value = object.ByNode, s.Node
	}
	return q
}

// Subscriber hears of changes. Its functions are called one at a time. They must be quick,
// and must not call the client.
type Subscriber struct {
	// Changed gets a nil old when an object enters the scope, and a nil obj when it leaves.
	Changed func(old, obj object.Object)
	Synced  func()
}

// ResourceOf returns the resource of a built-in Go type, such as *corev1.Pod.
func ResourceOf[T object.Object]() object.Resource {
	var zero T
	return kinds.Of(zero).Resource()
}

// Get returns an object of a built-in type, or nil.
func Get[T object.Object](r Reader, key object.Key) T {
	obj, _ := r.Get(ResourceOf[T](), key).(T)
	return obj
}

// List returns the objects of a built-in type that a query selects, in key order.
func List[T object.Object](r Reader, q object.Query) []T {
	found := r.List(ResourceOf[T](), q)
	typed := make([]T, len(found))
	for i, obj := range found {
		typed[i] = obj.(T)
	}
	return typed
}

// Owned selects the objects that name owner in an owner reference.
func Owned(owner object.Object) object.Query {
	return object.Query{Namespace: owner.GetNamespace(), Index: object.ByOwner, Value: string(owner.GetUID())}
}

// Labelled selects the objects of a namespace that have a label.
func Labelled(namespace, key, value string) object.Query {
	return object.Query{Namespace: namespace, Index: object.ByLabel, Value: object.LabelValue(key, value)}
}

// KindOf returns the kind that a collection is stored as, or nil if nothing defines it now.
func KindOf(r Reader, resource object.Resource) *kinds.Kind {
	all := r.Kinds()
	if i := slices.IndexFunc(all, func(kind *kinds.Kind) bool { return kind.Resource() == resource }); i >= 0 {
		return all[i]
	}
	return nil
}

// Matching returns the objects of a namespace that a selector matches, through an index if it can.
func Matching[T object.Object](r Reader, namespace string, selector labels.Selector) []T {
	q := object.Query{Namespace: namespace}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		if value, exact := selector.RequiresExactMatch(requirement.Key()); exact {
			q = Labelled(namespace, requirement.Key(), value)
		}
	}
	return slices.DeleteFunc(List[T](r, q), func(obj T) bool { return !selector.Matches(labels.Set(obj.GetLabels())) })
}

// KindNamed returns the kind that objects of some name are stored as, or an error as a REST mapper words it.
func KindNamed(r Reader, apiVersion, kind string) (*kinds.Kind, error) {
	name, all := schema.FromAPIVersionAndKind(apiVersion, kind), r.Kinds()
	if i := slices.IndexFunc(all, func(each *kinds.Kind) bool { return each.Group == name.Group && each.Kind == kind }); i >= 0 {
		return all[i], nil
	}
	return nil, &meta.NoKindMatchError{GroupKind: name.GroupKind()}
}

// ScaleReader gets the scale subresource of an object. That takes only the right to it, and
// no subscription to the whole of some kind.
type ScaleReader func(kind *kinds.Kind, key object.Key) (*autoscalingv1.Scale, error)

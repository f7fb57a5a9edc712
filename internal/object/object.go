// Package object names the things that every other package handles: API objects,
// the collections they live in, and their keys.
package object

import (
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is a pointer to an API object, such as *corev1.Pod. One that came from
// the store is shared and must never be changed.
type Object interface {
	metav1.Object
	runtime.Object
}

// Resource identifies a collection, whatever version it is served in.
type Resource = schema.GroupResource

// Key identifies an object within its collection. Namespace is empty at cluster scope.
type Key struct {
	Namespace, Name string
}

// KeyOf returns the key of obj.
func KeyOf(obj metav1.Object) Key {
	return Key{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// String returns "namespace/name", or the name alone at cluster scope.
func (k Key) String() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

// Copy returns a deep copy of obj, which the caller may change.
func Copy[T Object](obj T) T {
	return obj.DeepCopyObject().(T)
}

// Shallow returns a copy of obj that shares everything behind its pointers, maps and
// slices. The caller may assign to its fields, but not change what they refer to.
func Shallow[T Object](obj T) T {
	original := reflect.ValueOf(obj).Elem()
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	return copied.Interface().(T)
}

// Annotated returns a shallow copy of obj with some annotations set, given as keys and values
// in turn. An empty value removes one.
func Annotated[T Object](obj T, pairs ...string) T {
	annotations := map[string]string{}
	maps.Copy(annotations, obj.GetAnnotations())
	for pair := range slices.Chunk(pairs, 2) {
		if annotations[pair[0]] = pair[1]; pair[1] == "" {
			delete(annotations, pair[0])
		}
	}
	obj = Shallow(obj)
	obj.SetAnnotations(annotations)
	return obj
}

// Finalizers returns obj's with or without one, and whether that is a change.
func Finalizers(obj Object, finalizer string, wanted bool) (all []string, changed bool) {
	all = obj.GetFinalizers()
	switch has := slices.Contains(all, finalizer); {
	case has == wanted:
		return all, false
	case wanted:
		return append(slices.Clip(all), finalizer), true
	}
	return slices.DeleteFunc(slices.Clone(all), func(other string) bool { return other == finalizer }), true
}

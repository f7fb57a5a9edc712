package store

import (
	"bytes"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

var (
	timeType      = reflect.TypeFor[metav1.Time]()
	microTimeType = reflect.TypeFor[metav1.MicroTime]()
	quantityType  = reflect.TypeFor[resource.Quantity]()
)

func isLeaf(t reflect.Type) bool { return t == timeType || t == microTimeType || t == quantityType }

// settle makes obj ready to be shared, and reports whether it is the same as old.
func (c *collection) settle(obj, old object.Object) bool {
	if old == nil {
		share(obj, c.siblings.of(obj))
		return false
	}
	obj.SetResourceVersion(old.GetResourceVersion())
	if share(obj, old) {
		return true
	}
	// An apply can undo and redo a default, which moves its manager's time and nothing else.
	if !sameButForTimes(obj.GetManagedFields(), old.GetManagedFields()) {
		return false
	}
	untimed := object.Shallow(obj)
	untimed.SetManagedFields(old.GetManagedFields())
	return share(untimed, old)
}

// sameButForTimes reports whether the entries differ in their times, and only there.
func sameButForTimes(a, b []metav1.ManagedFieldsEntry) bool {
	moved := false
	return slices.EqualFunc(a, b, func(x, y metav1.ManagedFieldsEntry) bool {
		moved = moved || !x.Time.Equal(y.Time)
		sameFields := x.FieldsV1 == y.FieldsV1 || bytes.Equal(x.FieldsV1.GetRawBytes(), y.FieldsV1.GetRawBytes())
		x.Time, x.FieldsV1 = y.Time, y.FieldsV1
		return sameFields && x == y
	}) && moved
}

// share normalizes obj, points its fields at those of like where they are equal, and
// reports whether all were. like may be nil.
func share(obj, like object.Object) bool {
	if like == nil {
		normalize(reflect.ValueOf(obj).Elem())
	} else if shareStruct(reflect.ValueOf(obj).Elem(), reflect.ValueOf(like).Elem()) {
		return true
	}
	if pod, is := obj.(*corev1.Pod); is {
		pod.Status.ContainerStatuses = sharingResources(pod.Status.ContainerStatuses, pod.Spec.Containers)
	}
	return false
}

// sharingResources points statuses at their containers' resources where they repeat them, which
// is much of what a running Pod would otherwise have to itself.
func sharingResources(statuses []corev1.ContainerStatus, containers []corev1.Container) []corev1.ContainerStatus {
	shared := statuses
	for i := range statuses {
		status := &statuses[i]
		at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
		if at < 0 || status.Resources == nil || status.Resources == &containers[at].Resources {
			continue
		}
		asked := &containers[at].Resources
		if !interchangeable(status.Resources, asked) || !interchangeable(status.AllocatedResources, asked.Requests) {
			continue
		}
		if &shared[0] == &statuses[0] { // they may be a stored Pod's too
			shared = slices.Clone(statuses)
		}
		shared[i].Resources, shared[i].AllocatedResources = asked, asked.Requests
	}
	return shared
}

func interchangeable(a, b any) bool {
	return object.Interchangeable(reflect.ValueOf(a), reflect.ValueOf(b))
}

// shareStruct repoints only fields that lie within the object's own allocation: anything
// behind a pointer may already belong to a stored object too.
func shareStruct(v, like reflect.Value) bool {
	same := true
	for i := range v.NumField() {
		field, other := v.Field(i), like.Field(i)
		switch {
		case field.Kind() == reflect.Struct && !isLeaf(field.Type()):
			same = shareStruct(field, other) && same
		case identical(field, other):
		default:
			normalize(field)
			if object.Interchangeable(field, other) {
				field.Set(other)
			} else {
				same = false
			}
		}
	}
	return same
}

// shareFieldSets shares managed field sets even where the entries' times differ. obj must
// be freshly decoded.
func shareFieldSets(obj, like object.Object) {
	if like == nil {
		return
	}
	entries := obj.GetManagedFields()
	for i := range entries {
		for _, other := range like.GetManagedFields() {
			if bytes.Equal(entries[i].FieldsV1.GetRawBytes(), other.FieldsV1.GetRawBytes()) {
				entries[i].FieldsV1 = other.FieldsV1
			}
		}
	}
}

func identical(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer, reflect.Map:
		return a.UnsafePointer() == b.UnsafePointer()
	case reflect.Slice:
		return a.UnsafePointer() == b.UnsafePointer() && a.Len() == b.Len()
	default:
		return false
	}
}

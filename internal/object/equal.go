package object

import (
	"bytes"
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Equal compares parts of API objects by meaning: quantities and times by value, and empty as nil.
// It writes to neither, and is several times as fast as apimachinery's, which looks out for cycles.
func Equal[T any](a, b T) bool {
	return comparison{}.equal(reflect.ValueOf(&a).Elem(), reflect.ValueOf(&b).Elem())
}

// Interchangeable reports whether two normalized values would be encoded alike.
func Interchangeable(a, b reflect.Value) bool { return comparison{exact: true}.equal(a, b) }

type comparison struct{ exact bool }

func (c comparison) equal(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.String:
		return a.String() == b.String()
	case reflect.Struct:
		return c.structs(a, b)
	case reflect.Pointer:
		return a.UnsafePointer() == b.UnsafePointer() || !a.IsNil() && !b.IsNil() && c.equal(a.Elem(), b.Elem())
	case reflect.Slice:
		return a.Len() == b.Len() && (a.UnsafePointer() == b.UnsafePointer() || c.slices(a, b))
	case reflect.Map:
		return a.Len() == b.Len() && (a.UnsafePointer() == b.UnsafePointer() || c.maps(a, b))
	case reflect.Interface:
		if c.exact || a.IsNil() || b.IsNil() {
			return reflect.DeepEqual(a.Interface(), b.Interface())
		}
		return a.Elem().Type() == b.Elem().Type() && c.equal(a.Elem(), b.Elem())
	}
	return a.Equal(b)
}

func (c comparison) structs(a, b reflect.Value) bool {
	switch a.Type() {
	case reflect.TypeFor[resource.Quantity]():
		return c.quantities(as[resource.Quantity](a), as[resource.Quantity](b))
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		x, y := as[time.Time](a.Field(0)), as[time.Time](b.Field(0))
		return x.Equal(y) && (!c.exact || x.Location() == y.Location())
	}
	for i := range a.NumField() {
		if !c.equal(a.Field(i), b.Field(i)) {
			return false
		}
	}
	return true
}

func as[T any](v reflect.Value) T {
	value, _ := reflect.TypeAssert[T](v)
	return value
}

func (c comparison) quantities(a, b resource.Quantity) bool {
	if c.exact {
		return a.String() == b.String()
	}
	return a.Cmp(b) == 0
}

func (c comparison) slices(a, b reflect.Value) bool {
	if c.exact && a.IsNil() != b.IsNil() {
		return false
	}
	if a.Type().Elem().Kind() == reflect.Uint8 {
		return bytes.Equal(a.Bytes(), b.Bytes())
	}
	for i := range a.Len() {
		if !c.equal(a.Index(i), b.Index(i)) {
			return false
		}
	}
	return true
}

func (c comparison) maps(a, b reflect.Value) bool {
	switch m := a.Interface().(type) {
	case map[string]string:
		return maps.Equal(m, as[map[string]string](b))
	case corev1.ResourceList:
		return maps.EqualFunc(m, as[corev1.ResourceList](b), c.quantities)
	}
	for entries := a.MapRange(); entries.Next(); {
		if other := b.MapIndex(entries.Key()); !other.IsValid() || !c.equal(entries.Value(), other) {
			return false
		}
	}
	return true
}

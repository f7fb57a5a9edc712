package store

import (
	"bytes"
	"hash/maphash"
	"maps"
	"reflect"
	"sync/atomic"
	"time"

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

// siblings remembers a recent object of each owner, as the likeliest twin of the next.
type siblings [256]atomic.Pointer[object.Object]

var siblingSeed = maphash.MakeSeed()

func (s *siblings) place(obj object.Object) *atomic.Pointer[object.Object] {
	owners := obj.GetOwnerReferences()
	if len(owners) == 0 {
		return nil
	}
	return &s[maphash.String(siblingSeed, string(owners[0].UID))%uint64(len(s))]
}

func (s *siblings) remember(obj object.Object) {
	if place := s.place(obj); place != nil {
		place.Store(&obj)
	}
}

func (s *siblings) of(obj object.Object) object.Object {
	if place := s.place(obj); place != nil {
		if sibling := place.Load(); sibling != nil {
			return *sibling
		}
	}
	return nil
}

// share normalizes obj, points its fields at those of like where they are equal, and
// reports whether all were. like may be nil.
func share(obj, like object.Object) bool {
	if like == nil {
		normalize(reflect.ValueOf(obj).Elem())
		return false
	}
	return shareStruct(reflect.ValueOf(obj).Elem(), reflect.ValueOf(like).Elem())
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
			if equal(field, other) {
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

// normalize makes v what it would be after a trip through storage, and fills the caches
// that readers would otherwise race to fill. It does not write to what is normal already.
func normalize(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			normalize(v.Elem())
		}
	case reflect.Struct:
		normalizeStruct(v)
	case reflect.Slice:
		switch {
		case v.IsNil() || v.Type().Elem().Kind() == reflect.Uint8:
		case v.Len() == 0:
			v.SetZero()
		default:
			for i := range v.Len() {
				normalize(v.Index(i))
			}
		}
	case reflect.Map:
		normalizeMap(v)
	default:
	}
}

func normalizeStruct(v reflect.Value) {
	switch v.Type() {
	case timeType:
		truncate(&v.Addr().Interface().(*metav1.Time).Time, time.Second)
	case microTimeType:
		truncate(&v.Addr().Interface().(*metav1.MicroTime).Time, time.Microsecond)
	case quantityType:
		_ = v.Addr().Interface().(*resource.Quantity).String()
	default:
		for i := range v.NumField() {
			normalize(v.Field(i))
		}
	}
}

func truncate(t *time.Time, precision time.Duration) {
	if stored := t.Truncate(precision).Local(); !t.IsZero() && stored != *t {
		*t = stored
	}
}

func normalizeMap(v reflect.Value) {
	if v.IsNil() {
		return
	}
	if v.Len() == 0 {
		v.SetZero()
		return
	}
	switch m := v.Interface().(type) {
	case corev1.ResourceList:
		for name, quantity := range m {
			if before := quantity; quantity.String() != "" && quantity != before {
				m[name] = quantity
			}
		}
	case map[string][]byte:
		for key, value := range m {
			if value == nil {
				m[key] = []byte{}
			}
		}
	}
}

// equal compares normalized values, and writes to neither.
func equal(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.String:
		return a.String() == b.String()
	case reflect.Pointer:
		return identical(a, b) || !a.IsNil() && !b.IsNil() && equal(a.Elem(), b.Elem())
	case reflect.Slice:
		return identical(a, b) || equalSlices(a, b)
	case reflect.Map:
		return identical(a, b) || equalMaps(a, b)
	case reflect.Struct:
		return equalStructs(a, b)
	case reflect.Interface:
		return reflect.DeepEqual(a.Interface(), b.Interface())
	default:
		return a.Equal(b)
	}
}

func equalStructs(a, b reflect.Value) bool {
	switch a.Type() {
	case timeType, microTimeType:
		return a.Field(0).Equal(b.Field(0))
	case quantityType:
		return equalQuantities(a.Interface().(resource.Quantity), b.Interface().(resource.Quantity))
	}
	for i := range a.NumField() {
		if !equal(a.Field(i), b.Field(i)) {
			return false
		}
	}
	return true
}

func equalQuantities(a, b resource.Quantity) bool { return a.String() == b.String() }

func equalSlices(a, b reflect.Value) bool {
	if a.Len() != b.Len() || a.IsNil() != b.IsNil() {
		return false
	}
	if a.Type().Elem().Kind() == reflect.Uint8 {
		return bytes.Equal(a.Bytes(), b.Bytes())
	}
	for i := range a.Len() {
		if !equal(a.Index(i), b.Index(i)) {
			return false
		}
	}
	return true
}

func equalMaps(a, b reflect.Value) bool {
	if a.Len() != b.Len() {
		return false
	}
	switch m := a.Interface().(type) {
	case map[string]string:
		return maps.Equal(m, b.Interface().(map[string]string))
	case corev1.ResourceList:
		return maps.EqualFunc(m, b.Interface().(corev1.ResourceList), equalQuantities)
	}
	for entries := a.MapRange(); entries.Next(); {
		if other := b.MapIndex(entries.Key()); !other.IsValid() || !equal(entries.Value(), other) {
			return false
		}
	}
	return true
}

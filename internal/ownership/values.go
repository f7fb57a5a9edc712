package ownership

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/shape"
)

// This file reads Go values as their JSON would read. The zero reflect.Value stands for
// one that is absent, and a nil pointer, slice or map for null.

// fieldOf returns a field of a struct, which is absent if JSON would leave it out.
func fieldOf(parent reflect.Value, f *shape.Field) reflect.Value {
	if !parent.IsValid() {
		return parent
	}
	v := parent
	for _, i := range f.Index {
		v = v.Field(i)
	}
	if (f.OmitEmpty && isEmpty(v)) || (f.OmitZero && v.IsZero()) {
		return reflect.Value{}
	}
	return v
}

func isEmpty(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Pointer:
		return v.IsNil()
	case reflect.String, reflect.Slice, reflect.Map:
		return v.Len() == 0
	case reflect.Struct:
		return false
	}
	return v.IsZero()
}

// contentOf follows a pointer. Null has no content.
func contentOf(v reflect.Value) reflect.Value {
	switch v.Kind() {
	case reflect.Pointer:
		return v.Elem()
	case reflect.Slice, reflect.Map:
		if v.IsNil() {
			return reflect.Value{}
		}
	}
	return v
}

func lengthOf(v reflect.Value) int {
	if !v.IsValid() {
		return 0
	}
	return v.Len()
}

// identical reports whether two present values are the same memory.
func identical(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer, reflect.Map:
		return a.UnsafePointer() == b.UnsafePointer()
	case reflect.Slice:
		return a.Len() == b.Len() && a.UnsafePointer() == b.UnsafePointer()
	}
	return false
}

// equal reports whether a and b have the same JSON.
func equal(t *shape.Type, a, b reflect.Value) bool {
	if !a.IsValid() || !b.IsValid() {
		return a.IsValid() == b.IsValid()
	}
	if identical(a, b) {
		return true
	}
	if a, b = contentOf(a), contentOf(b); !a.IsValid() || !b.IsValid() {
		return isNull(a) && isNull(b)
	}
	switch t.Kind {
	case shape.String:
		return a.String() == b.String()
	case shape.Bytes:
		return bytes.Equal(a.Bytes(), b.Bytes())
	case shape.Opaque:
		return equalOpaque(addressOf(a), addressOf(b))
	case shape.Struct:
		for i := range t.Fields {
			if f := &t.Fields[i]; !equal(f.Type, fieldOf(a, f), fieldOf(b, f)) {
				return false
			}
		}
		return true
	case shape.List:
		return a.Len() == b.Len() && equalItems(t.Elem, a, b)
	case shape.Map:
		return a.Len() == b.Len() && equalEntries(t.Elem, a, b)
	}
	return a.Equal(b)
}

func isNull(content reflect.Value) bool {
	if !content.IsValid() {
		return true
	}
	t, ok := reflect.TypeAssert[metav1.Time](content)
	return ok && t.IsZero()
}

func equalItems(t *shape.Type, a, b reflect.Value) bool {
	for i := range a.Len() {
		if !equal(t, a.Index(i), b.Index(i)) {
			return false
		}
	}
	return true
}

func equalEntries(t *shape.Type, a, b reflect.Value) bool {
	if text, ok := reflect.TypeAssert[map[string]string](a); ok {
		return maps.Equal(text, b.Interface().(map[string]string))
	}
	for entry := a.MapRange(); entry.Next(); {
		if !equal(t, entry.Value(), b.MapIndex(entry.Key())) {
			return false
		}
	}
	return true
}

// addressOf returns a pointer to v, or to a copy of it if it lives in a map.
func addressOf(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	copied := reflect.New(v.Type())
	copied.Elem().Set(v)
	return copied.Interface()
}

func equalOpaque(a, b any) bool {
	switch a := a.(type) {
	case *metav1.Time:
		return a.Unix() == b.(*metav1.Time).Unix()
	case *metav1.MicroTime:
		return a.UnixMicro() == b.(*metav1.MicroTime).UnixMicro()
	case *resource.Quantity:
		x, y := *a, *b.(*resource.Quantity) // String writes to its receiver
		return x == y || x.String() == y.String()
	case *intstr.IntOrString:
		b := b.(*intstr.IntOrString)
		return *a == *b || (a.Type == b.Type && a.String() == b.String())
	}
	return reflect.DeepEqual(a, b) || sameJSON(a, b)
}

func sameJSON(a, b any) bool {
	var decoded [2]any
	for i, v := range []any{a, b} {
		raw, err := json.Marshal(v)
		if err != nil || json.Unmarshal(raw, &decoded[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(decoded[0], decoded[1])
}

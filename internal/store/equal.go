package store

import (
	"bytes"
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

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

package store

import (
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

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

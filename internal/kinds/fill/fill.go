// Package fill sets defaults. It writes only what it changes, so that defaulting an
// object again leaves the parts it shares with a stored one untouched.
package fill

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Zero sets a field that has its zero value.
func Zero[T comparable](field *T, value T) {
	var zero T
	if *field == zero && value != zero {
		*field = value
	}
}

// Nil sets an optional field that is absent.
func Nil[T any](field **T, value T) {
	if *field == nil {
		*field = new(value)
	}
}

// Millis rounds every amount up to a whole number of thousandths.
func Millis(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, amount := range list {
			rounded := amount.DeepCopy()
			if exact := rounded.RoundUp(resource.Milli); !exact {
				list[name] = rounded
			}
		}
	}
}

// Drop clears an optional field.
func Drop[T any](field **T) {
	if *field != nil {
		*field = nil
	}
}

// Absent sets the amount of a resource that a list lacks.
func Absent(list *corev1.ResourceList, name corev1.ResourceName, amount resource.Quantity) {
	if _, present := (*list)[name]; present {
		return
	}
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = amount.DeepCopy()
}

// NilIfEmpty makes a list that is always encoded read the same before and after it is stored.
func NilIfEmpty[T any](list *[]T) {
	if *list != nil && len(*list) == 0 {
		*list = nil
	}
}

package check

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
)

// NotNegativeIfSet is NotNegative for a field that may be absent.
func NotNegativeIfSet[N int32 | int64](e *Errors, at *field.Path, n *N) {
	if n != nil {
		NotNegative(e, at, *n)
	}
}

// AtMost checks the length of a list, and reports whether its items are worth checking.
func (e *Errors) AtMost(at *field.Path, length, limit int) bool {
	if length > limit {
		e.Add(field.TooMany(at, length, limit))
	}
	return length <= limit
}

// MaxLength checks the length of a text in bytes.
func (e *Errors) MaxLength(at *field.Path, value string, limit int) {
	if len(value) > limit {
		e.Add(field.TooLong(at, "", limit))
	}
}

// DriverName checks the name of a storage or device driver.
func (e *Errors) DriverName(at *field.Path, name string) {
	e.Present(at, name)
	e.MaxLength(at, name, 63)
	e.Invalid(at, name, content.IsDNS1123Subdomain(strings.ToLower(name))...)
}

// Conditions checks a list of conditions of the standard type.
func (e *Errors) Conditions(at *field.Path, conditions []metav1.Condition) {
	e.Add(metavalidation.ValidateConditions(conditions, at)...)
}

// Frozen refuses a change to a part of an object, and reports whether there was none.
// Unlike Immutable, it is safe for quantities.
func Frozen[T interface{ DeepCopy() T }](e *Errors, at *field.Path, value, old T) bool {
	same := object.Equal(value, old)
	if !same {
		e.Invalid(at, value.DeepCopy(), apivalidation.FieldImmutableErrorMsg)
	}
	return same
}

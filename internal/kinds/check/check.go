// Package check collects validation errors in the forms that Kubernetes clients expect.
package check

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Errors gathers what is wrong with an object. Its zero value is ready to use.
type Errors struct {
	List field.ErrorList
}

// Format is a rule for text. It returns the reasons why a value breaks it.
type Format = func(value string) []string

// Add records errors found elsewhere.
func (e *Errors) Add(errs ...*field.Error) { e.List = append(e.List, errs...) }

// Required records a missing value.
func (e *Errors) Required(at *field.Path, detail string) { e.Add(field.Required(at, detail)) }

// Forbidden records a value that would be fine in other circumstances.
func (e *Errors) Forbidden(at *field.Path, detail string) { e.Add(field.Forbidden(at, detail)) }

// Duplicate records a repeat of a value that must be unique.
func (e *Errors) Duplicate(at *field.Path, value any) { e.Add(field.Duplicate(at, value)) }

// Invalid records one error for each of the reasons, and so none if there are none.
func (e *Errors) Invalid(at *field.Path, value any, reasons ...string) {
	for _, reason := range reasons {
		e.Add(field.Invalid(at, value, reason))
	}
}

// Present requires value not to be empty, and reports whether it is so.
func (e *Errors) Present(at *field.Path, value string) bool {
	if value == "" {
		e.Required(at, "")
	}
	return value != ""
}

// Text checks value against a format, even if it is empty.
func (e *Errors) Text(at *field.Path, value string, format Format) {
	for _, reason := range format(value) {
		e.Invalid(at, value, reason)
	}
}

// RequiredText checks a value that must be given.
func (e *Errors) RequiredText(at *field.Path, value string, format Format) {
	if e.Present(at, value) {
		e.Text(at, value, format)
	}
}

// OptionalText checks a value that may be left out.
func (e *Errors) OptionalText(at *field.Path, value string, format Format) {
	if value != "" {
		e.Text(at, value, format)
	}
}

// Port checks a port number.
func (e *Errors) Port(at *field.Path, port int32) {
	for _, reason := range validation.IsValidPortNum(int(port)) {
		e.Invalid(at, port, reason)
	}
}

// PortOrName checks a port that may be given by name.
func (e *Errors) PortOrName(at *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.Int {
		e.Port(at, port.IntVal)
	} else {
		e.Text(at, port.StrVal, validation.IsValidPortName)
	}
}

// Protocol checks a port's protocol.
func (e *Errors) Protocol(at *field.Path, protocol corev1.Protocol) {
	RequiredOneOf(e, at, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

// IP checks an address, refusing the spellings that programs read in different ways.
func (e *Errors) IP(at *field.Path, address string) {
	e.Add(validation.IsValidIPForLegacyField(at, address, true, nil)...)
}

// CIDR checks a range of addresses, as strictly as IP checks one.
func (e *Errors) CIDR(at *field.Path, cidr string) {
	e.Add(validation.IsValidCIDRForLegacyField(at, cidr, true, nil)...)
}

// Labels checks a map of labels.
func (e *Errors) Labels(at *field.Path, set map[string]string) {
	e.Add(metavalidation.ValidateLabels(set, at)...)
}

// Selector checks a label selector, which may be nil.
func (e *Errors) Selector(at *field.Path, selector *metav1.LabelSelector) {
	e.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, at)...)
}

// Immutable refuses a change. It reads through reflection: keep it off hot paths.
func (e *Errors) Immutable(at *field.Path, value, old any) {
	e.Add(apivalidation.ValidateImmutableField(value, old, at)...)
}

// NotNegative checks a count or a length of time.
func NotNegative[N int32 | int64](e *Errors, at *field.Path, n N) {
	if n < 0 {
		e.Invalid(at, n, apivalidation.IsNegativeErrorMsg)
	}
}

// Positive checks a number that may not be zero either.
func Positive[N int32 | int64](e *Errors, at *field.Path, n N) {
	if n <= 0 {
		e.Invalid(at, n, "must be greater than 0")
	}
}

// OneOf checks a value of an enumeration.
func OneOf[T ~string](e *Errors, at *field.Path, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		e.Add(field.NotSupported(at, value, allowed))
	}
}

// RequiredOneOf is OneOf, but tells a missing value from a wrong one.
func RequiredOneOf[T ~string](e *Errors, at *field.Path, value T, allowed ...T) {
	if e.Present(at, string(value)) {
		OneOf(e, at, value, allowed...)
	}
}

// OptionalOneOf is OneOf for a field that may be absent.
func OptionalOneOf[T ~string](e *Errors, at *field.Path, value *T, allowed ...T) {
	if value != nil {
		OneOf(e, at, *value, allowed...)
	}
}

// Count returns how many of the conditions hold.
func Count(conditions ...bool) int {
	n := 0
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}

// Repeats reports whether value was seen before, and notes that it has been now.
func Repeats[T comparable](seen sets.Set[T], value T) bool {
	before := len(seen)
	seen[value] = sets.Empty{}
	return len(seen) == before
}

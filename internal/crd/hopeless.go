package crd

import (
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// maxFaults is how many invalid values are found before the rest of an object is left unread.
const maxFaults = 1000

// impatient gives up on an object with a great many invalid values. The validator that it
// wraps compares each fault with all before it.
type impatient struct {
	validation.SchemaValidator
	schema *spec.Schema
}

func (v impatient) Validate(value any, options ...validation.ValidationOption) *validate.Result {
	if faults := v.hopeless(value); faults != nil {
		return faults
	}
	return v.SchemaValidator.Validate(value, options...)
}

func (v impatient) ValidateUpdate(value, old any, options ...validation.ValidationOption) *validate.Result {
	if faults := v.hopeless(value); faults != nil {
		return faults
	}
	return v.SchemaValidator.ValidateUpdate(value, old, options...)
}

// hopeless returns the first faults of a value that has too many, and otherwise nil.
func (v impatient) hopeless(value any) *validate.Result {
	if countValues(value) <= maxFaults {
		return nil
	}
	faults := 0
	var counting validate.Option
	part := func(schema *spec.Schema, root any, path string, formats strfmt.Registry) validate.ValueValidator {
		return counted{validate.NewSchemaValidator(schema, root, path, formats, counting), &faults}
	}
	counting = func(o *validate.SchemaValidatorOptions) {
		o.NewValidatorForField = func(_ string, schema *spec.Schema, root any, path string, formats strfmt.Registry, _ ...validate.Option) validate.ValueValidator {
			return part(schema, root, path, formats)
		}
		o.NewValidatorForIndex = func(_ int, schema *spec.Schema, root any, path string, formats strfmt.Registry, _ ...validate.Option) validate.ValueValidator {
			return part(schema, root, path, formats)
		}
	}
	// The count includes the alternatives of an anyOf that did not fit, so the result decides.
	if result := part(v.schema, nil, "", strfmt.Default).Validate(value); len(result.Errors) >= maxFaults/2 && faults >= maxFaults {
		return result
	}
	return nil
}

// counted passes every value once maxFaults have been counted.
type counted struct {
	validate.ValueValidator
	faults *int
}

func (c counted) Validate(value any) *validate.Result {
	before := *c.faults
	if before >= maxFaults {
		return &validate.Result{}
	}
	result := c.ValueValidator.Validate(value)
	if !result.IsValid() && *c.faults == before { // its parts have not been counted already
		*c.faults++
	}
	return result
}

func countValues(value any) int {
	count := 1
	switch value := value.(type) {
	case map[string]any:
		for _, inner := range value {
			count += countValues(inner)
		}
	case []any:
		for _, inner := range value {
			count += countValues(inner)
		}
	}
	return count
}

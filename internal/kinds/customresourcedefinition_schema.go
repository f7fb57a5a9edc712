package kinds

import (
	"bytes"
	"fmt"
	"reflect"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	schemavalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// canonicalize gives a part of a definition the one form that it has however it was written
// or stored: what is empty is nil, and embedded JSON is compact and sorted. Equal schemas
// then compare as equal.
func canonicalize(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			canonicalize(v.Elem())
		}
	case reflect.Struct:
		if embedded, is := v.Addr().Interface().(*apiextensionsv1.JSON); is {
			// A schema's DeepCopy shares these with the stored one, which must not be written to.
			if canonical := canonicalJSON(embedded.Raw); !bytes.Equal(canonical, embedded.Raw) {
				embedded.Raw = canonical
			}
			return
		}
		for i := range v.NumField() {
			canonicalize(v.Field(i))
		}
	case reflect.Slice, reflect.Map:
		if v.Len() == 0 {
			v.SetZero()
		} else {
			canonicalizeMembers(v)
		}
	default:
	}
}

func canonicalizeMembers(v reflect.Value) {
	if v.Kind() == reflect.Slice {
		for i := range v.Len() {
			canonicalize(v.Index(i))
		}
		return
	}
	member := reflect.New(v.Type().Elem()).Elem()
	for entry := v.MapRange(); entry.Next(); {
		member.SetIterValue(entry)
		canonicalize(member)
		v.SetMapIndex(entry.Key(), member)
	}
}

// canonicalJSON leaves what is malformed for validation to refuse.
func canonicalJSON(raw []byte) []byte {
	var value any
	if json.Unmarshal(raw, &value) != nil {
		return raw
	}
	if value == nil {
		return nil
	}
	canonical, _ := json.Marshal(value) // it came from JSON
	return canonical
}

// warnOfFormats names the formats that d brings in and that validation will not check.
func warnOfFormats(d, old *definition) (warnings []string) {
	for _, format := range sets.List(unknownFormats(d).Difference(unknownFormats(old))) {
		warnings = append(warnings, fmt.Sprintf("unrecognized format %q", format))
	}
	return warnings
}

func unknownFormats(d *definition) sets.Set[string] {
	found := sets.New[string]()
	if d == nil {
		return found
	}
	for _, version := range d.Spec.Versions {
		if version.Schema == nil {
			continue
		}
		visitSchemas(version.Schema.OpenAPIV3Schema, func(s *apiextensionsv1.JSONSchemaProps) {
			if s.Format != "" {
				alone := new(spec.Schema).Typed(s.Type, s.Format)
				found.Insert(schemavalidation.GetUnrecognizedFormats(alone, environment.DefaultCompatibilityVersion())...)
			}
		})
	}
	return found
}

// visitSchemas visits a valid schema and all those within it.
func visitSchemas(s *apiextensionsv1.JSONSchemaProps, visit func(*apiextensionsv1.JSONSchemaProps)) {
	if s == nil {
		return
	}
	visit(s)
	visitSchemas(s.Not, visit)
	if s.Items != nil {
		visitSchemas(s.Items.Schema, visit)
	}
	if s.AdditionalProperties != nil {
		visitSchemas(s.AdditionalProperties.Schema, visit)
	}
	for _, property := range s.Properties {
		visitSchemas(&property, visit)
	}
	for _, alternatives := range [][]apiextensionsv1.JSONSchemaProps{s.AllOf, s.AnyOf, s.OneOf} {
		for i := range alternatives {
			visitSchemas(&alternatives[i], visit)
		}
	}
}

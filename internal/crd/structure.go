package crd

import (
	"errors"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"

	"github.com/proa-project/proa/internal/object"
)

// structure is a schema as it bears on which fields an object has.
type structure struct {
	*schema.Structural
	outline *outline
}

func newStructure(declared *apiextensionsv1.CustomResourceValidation) (*structure, error) {
	s, err := structuralOf(declared)
	if err != nil {
		return nil, err
	}
	return &structure{s, outlineOf(s)}, nil
}

func unversioned(declared *apiextensionsv1.CustomResourceValidation) (*apiextensions.JSONSchemaProps, error) {
	if declared == nil || declared.OpenAPIV3Schema == nil {
		return nil, errors.New("the version has no schema")
	}
	props := &apiextensions.JSONSchemaProps{}
	return props, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(declared.OpenAPIV3Schema, props, nil)
}

func structuralOf(declared *apiextensionsv1.CustomResourceValidation) (*schema.Structural, error) {
	props, err := unversioned(declared)
	if err != nil {
		return nil, err
	}
	s, err := schema.NewStructural(props)
	if err != nil {
		return nil, err
	}
	return s, defaulting.PruneDefaults(s)
}

func (v *version) prune(obj object.Object) (lapses []error, err error) {
	s, err := v.structure()
	if err != nil {
		return nil, err
	}
	content := contentOf(obj)
	unknown := pruning.PruneWithOptions(content, s.Structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
	defaulting.PruneNonNullableNullsWithoutDefaults(content, s.Structural)
	malformed, inMetadata := objectmeta.CoerceWithOptions(nil, content, s.Structural, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: true})
	if malformed != nil {
		return nil, malformed
	}
	if widest := widestOwned(content, s.Structural); widest > maxOwnedEntries {
		return nil, fmt.Errorf("a map, or a list of type set or map, may have at most %d entries, got %d", maxOwnedEntries, widest)
	}
	for _, path := range append(unknown, inMetadata...) {
		lapses = append(lapses, fmt.Errorf("unknown field %q", path))
	}
	return lapses, nil
}

func (v *version) fillDefaults(obj object.Object) {
	custom := obj.(*object.Custom)
	if custom.Content == nil {
		custom.Content = map[string]any{}
	}
	if s, err := v.structure(); err == nil { // validation reports the error
		defaulting.Default(custom.Content, s.Structural)
	}
}

// What fit is to do about a missing field that has a default.
const (
	withDefaults    = true
	withoutDefaults = false
)

// fit returns obj without what the schema has no place for. It is obj itself if that changes
// nothing, as is usual, and otherwise a copy.
func (v *version) fit(obj *object.Custom, defaults bool) (*object.Custom, error) {
	s, err := v.structure()
	if err != nil || s.outline.holds(obj.Content, defaults) {
		return obj, err
	}
	obj = editable(obj)
	pruning.Prune(obj.Content, s.Structural, true)
	defaulting.PruneNonNullableNullsWithoutDefaults(obj.Content, s.Structural)
	if malformed := objectmeta.Coerce(nil, obj.Content, s.Structural, false, true); malformed != nil {
		return nil, malformed
	}
	if defaults {
		defaulting.Default(obj.Content, s.Structural)
	}
	return obj, nil
}

// outline is just enough of a schema to tell, without allocating, that pruning and defaults
// would leave a value alone. It may err, but only towards no.
type outline struct {
	fields map[string]*outline
	// members describes a list's items, or a map's values.
	members *outline
	// defaulted names the fields that have a default.
	defaulted          []string
	nullable, embedded bool
	keepsUnknown       bool
}

func outlineOf(s *schema.Structural) *outline {
	if s == nil {
		return nil
	}
	o := &outline{members: outlineOf(s.Items), nullable: s.Nullable, embedded: s.XEmbeddedResource, keepsUnknown: s.XPreserveUnknownFields}
	if s.AdditionalProperties != nil {
		o.members = outlineOf(s.AdditionalProperties.Structural)
	}
	if len(s.Properties) > 0 {
		o.fields = make(map[string]*outline, len(s.Properties))
	}
	for name, property := range s.Properties {
		if o.fields[name] = outlineOf(&property); property.Default.Object != nil {
			o.defaulted = append(o.defaulted, name)
		}
	}
	return o
}

func (o *outline) holds(value any, defaults bool) bool {
	switch value := value.(type) {
	case nil:
		return o.nullable
	case []any:
		if o.members == nil {
			return o.keepsUnknown
		}
		for _, item := range value {
			if !o.members.holds(item, defaults) {
				return false
			}
		}
	case map[string]any:
		for _, name := range o.defaulted {
			if _, set := value[name]; defaults && !set {
				return false
			}
		}
		for name, member := range value {
			if !o.holdsField(name, member, defaults) {
				return false
			}
		}
	}
	return true
}

func (o *outline) holdsField(name string, value any, defaults bool) bool {
	switch declared := o.fields[name]; {
	case o.embedded && (name == "apiVersion" || name == "kind" || name == "metadata"):
		// These are never pruned, but may have defaults within.
		return declared == nil || len(declared.fields) == 0 && value != nil
	case declared != nil:
		return declared.holds(value, defaults)
	case o.members != nil:
		return o.members.holds(value, defaults)
	}
	return o.keepsUnknown
}

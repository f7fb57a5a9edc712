package crdschema

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

const (
	listType = "x-kubernetes-list-type"
	listKeys = "x-kubernetes-list-map-keys"
	mapType  = "x-kubernetes-map-type"
)

// checkKeywords refuses the parts of JSON Schema that a definition may not use.
func checkKeywords(errs *check.Errors, n node) {
	if n.Type != "" {
		check.OneOf(errs, n.at.Child("type"), n.Type, "array", "boolean", "integer", "number", "object", "string")
	}
	others := n.AdditionalProperties
	for _, ban := range []struct {
		applies      bool
		keyword, why string
	}{
		{n.Default != nil && n.noDefaults != "", "default", "must not be set " + n.noDefaults},
		{n.ID != "", "id", "id is not supported"},
		{n.AdditionalItems != nil, "additionalItems", "additionalItems is not supported"},
		{len(n.PatternProperties) > 0, "patternProperties", "patternProperties is not supported"},
		{len(n.Definitions) > 0, "definitions", "definitions is not supported"},
		{n.Dependencies != nil, "dependencies", "dependencies is not supported"},
		{n.Ref != nil, "$ref", "$ref is not supported"},
		{n.Type == "null", "type", "type cannot be set to null, use nullable as an alternative"},
		{n.Items != nil && len(n.Items.JSONSchemas) > 0, "items", "items must be a schema object and not an array"},
		{n.inHead && n.XEmbeddedResource, "x-kubernetes-embedded-resource", "must not be used inside of resource meta"},
		{n.UniqueItems, "uniqueItems", "uniqueItems cannot be set to true since the runtime complexity becomes quadratic"},
		{
			len(n.Properties) > 0 && others != nil && (!others.Allows || others.Schema != nil),
			"additionalProperties", "additionalProperties and properties are mutual exclusive",
		},
	} {
		if ban.applies {
			errs.Forbidden(n.at.Child(ban.keyword), ban.why)
		}
	}
	if keeps := n.XPreserveUnknownFields; keeps != nil && !*keeps {
		errs.Invalid(n.at.Child("x-kubernetes-preserve-unknown-fields"), false, "must be true or undefined")
	}
}

// mustBe reports a value that is missing or is not the one wanted.
func mustBe(errs *check.Errors, at *field.Path, value *string, wanted, condition string) {
	switch why := "must be " + wanted + " if " + condition; {
	case value == nil || *value == "":
		errs.Required(at, why)
	case *value != wanted:
		errs.Invalid(at, *value, why)
	}
}

// checkTopology validates the markers that say how a map or a list merges.
func checkTopology(errs *check.Errors, n node) {
	if n.XMapType != nil {
		mustBe(errs, n.at.Child("type"), &n.Type, "object", mapType+" is specified")
		check.OneOf(errs, n.at.Child(mapType), *n.XMapType, "atomic", "granular")
	}
	if n.XListType != nil {
		mustBe(errs, n.at.Child("type"), &n.Type, "array", listType+" is specified")
		check.OneOf(errs, n.at.Child(listType), *n.XListType, "atomic", "set", "map")
	}
	if len(n.XListMapKeys) > 0 {
		mustBe(errs, n.at.Child(listType), n.XListType, "map", listKeys+" is non-empty")
	}
	var item *props
	if n.Items != nil {
		item = n.Items.Schema
	}
	switch {
	case is(n.XListType, "map"):
		checkKeyedList(errs, n, item)
	case !is(n.XListType, "set"):
		return
	case item != nil && n.Type == "array":
		checkSetItem(errs, n.at.Child("items"), item)
	}
	if item != nil && item.Nullable {
		errs.Forbidden(n.at.Child("items", "nullable"), "cannot be nullable when "+listType+" is "+*n.XListType)
	}
}

func checkSetItem(errs *check.Errors, at *field.Path, item *props) {
	const why = "must be atomic as item of a list with " + listType + "=set"
	switch {
	case item.Type == "array" && item.XListType != nil && !is(item.XListType, "atomic"):
		errs.Invalid(at.Child(listType), item.XListType, why)
	case item.Type == "object" && !is(item.XMapType, "atomic"):
		errs.Invalid(at.Child(mapType), item.XMapType, why)
	}
}

func checkKeyedList(errs *check.Errors, n node, item *props) {
	const keyed, inKeys = listType + " is map", "this property is in " + listKeys + ", so it "
	keysAt, itemAt := n.at.Child(listKeys), n.at.Child("items")
	if len(n.XListMapKeys) == 0 {
		errs.Required(keysAt, "must not be empty if "+keyed)
	}
	switch {
	case n.Items == nil:
		errs.Required(itemAt, "must have a schema if "+keyed)
		return
	case item == nil:
		errs.Invalid(itemAt, n.Items, "must only have a single schema if "+keyed)
		return
	case item.Type != "object":
		errs.Invalid(itemAt.Child("type"), item.Type, "must be object if parent array's "+keyed)
		return
	}
	seen := sets.New[string]()
	for _, name := range n.XListMapKeys {
		if check.Repeats(seen, name) {
			errs.Invalid(keysAt, n.XListMapKeys, "must not contain duplicate entries")
		}
		key, declared := item.Properties[name]
		if !declared {
			errs.Invalid(keysAt, n.XListMapKeys, "entries must all be names of item properties")
			continue
		}
		at := itemAt.Child("properties").Key(name)
		if key.Type == "array" || key.Type == "object" {
			errs.Invalid(at.Child("type"), key.Type, "must be a scalar type if parent array's "+keyed)
		}
		if key.Default == nil && !slices.Contains(item.Required, name) {
			errs.Required(at.Child("default"), inKeys+"must have a default or be a required property")
		}
		if key.Nullable {
			errs.Forbidden(at.Child("nullable"), inKeys+"cannot be nullable")
		}
	}
}

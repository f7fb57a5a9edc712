// Package crdschema checks the schema of a CustomResourceDefinition. The library that does
// this upstream also links gRPC and telemetry, which every start would pay for.
package crdschema

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

type props = apiextensions.JSONSchemaProps

// Check validates a whole schema: its structure, defaults, keywords and rules. Rules are
// bounded by their cost and not by a deadline, so a schema always gets the same answer.
func Check(errs *check.Errors, at *field.Path, root *props) {
	before := len(errs.List)
	if root.Nullable {
		errs.Forbidden(at.Child("nullable"), "nullable cannot be true at the root")
	}
	w := walk{errs: errs}
	top := node{props: root, at: at, isRoot: true, occurrences: 1}
	structural, unusable := schema.NewStructural(root)
	if unusable == nil {
		if faults := structuralFaults(at, structural); len(faults) > 0 {
			errs.Add(faults...)
		} else {
			top.structural = structural
		}
	}
	w.visit(top)
	w.rules.finish(errs, at)
	if unusable != nil && len(errs.List) == before {
		errs.Invalid(at, "", unusable.Error())
	}
}

func structuralFaults(at *field.Path, s *schema.Structural) field.ErrorList {
	if faults := schema.ValidateStructural(at, s); len(faults) > 0 {
		return faults
	}
	faults, err := defaulting.ValidateDefaults(context.Background(), at, s, true, true)
	if err != nil {
		return field.ErrorList{field.Invalid(at, "", err.Error())}
	}
	return faults
}

// separable lists the keywords that may stand at the root when status is validated apart.
var separable = []string{
	"Description", "Type", "Format", "Title", "Maximum", "ExclusiveMaximum", "Minimum", "ExclusiveMinimum", "MaxLength", "MinLength", "Pattern",
	"MaxItems", "MinItems", "UniqueItems", "MultipleOf", "Required", "Items", "Properties", "ExternalDocs", "Example", "XPreserveUnknownFields", "XValidations",
}

// CheckSeparable validates the root of a schema whose kind has the status subresource.
func CheckSeparable(errs *check.Errors, at *field.Path, root *props) {
	const when = "at the root of the schema if the status subresource is enabled"
	for keyword, value := range reflect.ValueOf(root).Elem().Fields() {
		switch {
		case value.IsZero():
		case keyword.Name == "Type" && root.Type != "object":
			errs.Invalid(at.Child("type"), root.Type, `only "object" is allowed as the type `+when)
			return
		case !slices.Contains(separable, keyword.Name):
			errs.Invalid(at, *root, fmt.Sprintf("only %v fields are allowed %s", separable, when))
			return
		}
	}
}

// node is a schema, and what follows from where it lies.
type node struct {
	*props
	at     *field.Path
	isRoot bool
	// structural is nil where rules cannot be compiled.
	structural *schema.Structural

	// occurrences is the most values that the schema can apply to in one object.
	occurrences uint64
	unbounded   bool
	// inHead is set within the apiVersion, kind and metadata of an object.
	inHead bool
	// noDefaults says why there may be none here.
	noDefaults string
	// uncorrelated is the outermost list whose items cannot be paired with their old selves.
	uncorrelated *field.Path
}

type walk struct {
	errs  *check.Errors
	rules ruleBook
}

// visit compiles a node's rules only if all is well at and beneath it.
func (w *walk) visit(n node) {
	before := len(w.errs.List)
	checkKeywords(w.errs, n)
	for _, child := range n.children() {
		if child.props != nil {
			w.visit(child)
		}
	}
	checkTopology(w.errs, n)
	for i, rule := range n.XValidations {
		checkRuleText(w.errs, n, n.at.Child(rulesKeyword).Index(i), rule)
	}
	if len(n.XValidations) > 0 && n.structural != nil && len(w.errs.List) == before {
		w.rules.compile(n)
	}
}

func (n node) children() []node {
	all := append(n.values(), n.beneath(n.Not, n.at.Child("not")))
	several := func(keyword string, schemas []props) {
		for i := range schemas {
			all = append(all, n.beneath(&schemas[i], n.at.Child(keyword).Index(i)))
		}
	}
	several("allOf", n.AllOf)
	several("oneOf", n.OneOf)
	several("anyOf", n.AnyOf)
	return all
}

func (n node) beneath(p *props, at *field.Path) node {
	n.props, n.at, n.isRoot, n.structural = p, at, false, nil
	return n
}

// values returns the schemas of what a map, an object or a list holds.
func (n node) values() (all []node) {
	inner := n
	switch {
	case n.Type == "array":
		inner.repeat(n.MaxItems)
	case n.Type == "object" && n.AdditionalProperties != nil:
		inner.repeat(n.MaxProperties)
	}
	if n.AdditionalProperties != nil {
		value := inner.beneath(n.AdditionalProperties.Schema, n.at.Child("additionalProperties"))
		if n.inHead {
			value.noDefaults = "inside additionalProperties applying to object metadata"
		}
		if n.structural != nil {
			value.structural = n.structural.AdditionalProperties.Structural
		}
		all = append(all, value)
	}
	for _, name := range slices.Sorted(maps.Keys(n.Properties)) {
		property := inner.beneath(new(n.Properties[name]), n.at.Child("properties").Key(name))
		if !cel.MapIsCorrelatable(n.XMapType) {
			property.uncorrelated = cmp.Or(n.uncorrelated, n.at)
		}
		if (n.isRoot || n.XEmbeddedResource) && (name == "apiVersion" || name == "kind" || name == "metadata") {
			if property.inHead = true; n.isRoot {
				property.noDefaults = "in top-level " + name
			}
		}
		if n.structural != nil {
			property.structural = new(n.structural.Properties[name])
		}
		all = append(all, property)
	}
	if n.Items != nil {
		item := inner.beneath(n.Items.Schema, n.at.Child("items"))
		if !is(n.XListType, "map") {
			item.uncorrelated = cmp.Or(n.uncorrelated, n.at)
		}
		if n.structural != nil {
			item.structural = n.structural.Items
		}
		all = append(all, item)
	}
	return all
}

func (n *node) repeat(most *int64) {
	if most == nil {
		n.unbounded = true
	} else {
		n.occurrences = times(n.occurrences, uint64(max(*most, 0)))
	}
}

func is(marker *string, value string) bool { return marker != nil && *marker == value }

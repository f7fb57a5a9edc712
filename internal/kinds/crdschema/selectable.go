package crdschema

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

const maxSelectable = 8

// CheckSelectable validates the fields that objects of a schema may be selected by.
func CheckSelectable(errs *check.Errors, list *field.Path, fields []apiextensions.SelectableField, root *props) {
	if len(fields) == 0 {
		return
	}
	structural, err := schema.NewStructural(root)
	if err != nil {
		return // Check says why
	}
	seen := sets.New[string]()
	for i, selectable := range fields {
		at, text := list.Index(i).Child("jsonPath"), selectable.JSONPath
		if !errs.Present(at, text) {
			continue
		}
		path, target, err := cel.ValidFieldPath(text, structural, cel.WithFieldPathAllowArrayNotation(false))
		if err != nil {
			errs.Invalid(at, text, "is an invalid path: "+err.Error())
			continue
		}
		if path.Root().String() == "metadata" {
			errs.Invalid(at, text, "must not point to fields in metadata")
		}
		if target == nil || !slices.Contains([]string{"string", "boolean", "integer"}, target.Type) {
			errs.Invalid(at, text, "must point to a field of type string, boolean or integer. Enum string fields and strings with formats are allowed.")
		}
		if check.Repeats(seen, path.String()) {
			errs.Duplicate(at, text)
		}
	}
	if seen.Len() > maxSelectable {
		errs.Add(field.TooMany(list, seen.Len(), maxSelectable))
	}
}

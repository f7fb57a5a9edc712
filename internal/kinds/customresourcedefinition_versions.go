package kinds

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/crdschema"
)

// sameSchemas spares a write that leaves the schemas alone from compiling their rules again.
func sameSchemas(d, old *definition) bool {
	return slices.EqualFunc(d.Spec.Versions, old.Spec.Versions, func(a, b apiextensionsv1.CustomResourceDefinitionVersion) bool {
		return reflect.DeepEqual(a.Schema, b.Schema)
	})
}

func checkDefinedVersions(errs *check.Errors, spec *apiextensions.CustomResourceDefinitionSpec, newSchemas bool) {
	checkSchema := func(at *field.Path, root *apiextensions.JSONSchemaProps, hasStatus bool) {
		if root != nil && hasStatus {
			crdschema.CheckSeparable(errs, at, root)
		}
		if root != nil && newSchemas {
			crdschema.Check(errs, at, root)
		}
	}
	list, names, word := specPath.Child("versions"), sets.New[string](), inOneFault("", validation.IsDNS1035Label)
	shared, stored, anyStatus := rootSchema(spec.Validation), 0, false
	for i, version := range spec.Versions {
		at, own := list.Index(i), rootSchema(version.Schema)
		subresources := cmp.Or(version.Subresources, spec.Subresources)
		hasStatus := subresources != nil && subresources.Status != nil
		stored, anyStatus = stored+check.Count(version.Storage), anyStatus || hasStatus
		names.Insert(version.Name)
		errs.Text(at.Child("name"), version.Name, word)
		checkDeprecation(errs, at.Child("deprecationWarning"), version.Deprecated, version.DeprecationWarning)
		checkSchema(at.Child("schema", "openAPIV3Schema"), own, hasStatus)
		checkDefinedViews(errs, at, version.Subresources, version.AdditionalPrinterColumns)
		if root := cmp.Or(own, shared); root == nil {
			errs.Required(at.Child("schema", "openAPIV3Schema"), "")
		} else {
			crdschema.CheckSelectable(errs, at.Child("selectableFields"), version.SelectableFields, root)
			if shared == nil {
				crdschema.CheckSelectable(errs, at.Child("selectableFields"), spec.SelectableFields, root)
			}
		}
	}
	if names.Len() < len(spec.Versions) {
		errs.Invalid(list, spec.Versions, "must contain unique version names")
	}
	if stored != 1 {
		errs.Invalid(list, spec.Versions, "must have exactly one version marked as storage version")
	}
	errs.OptionalText(specPath.Child("version"), spec.Version, word)
	checkSchema(specPath.Child("validation", "openAPIV3Schema"), shared, anyStatus)
	checkDefinedViews(errs, specPath, spec.Subresources, spec.AdditionalPrinterColumns)
	if shared != nil {
		crdschema.CheckSelectable(errs, specPath.Child("selectableFields"), spec.SelectableFields, shared)
	}
}

func rootSchema(declared *apiextensions.CustomResourceValidation) *apiextensions.JSONSchemaProps {
	if declared == nil {
		return nil
	}
	return declared.OpenAPIV3Schema
}

// checkDeprecation keeps the warning fit for an HTTP header.
func checkDeprecation(errs *check.Errors, at *field.Path, deprecated bool, warning *string) {
	const printable = "must only contain printable UTF-8 characters"
	switch {
	case warning == nil:
		return
	case !deprecated:
		errs.Invalid(at, warning, "can only be set for deprecated versions")
		return
	case *warning == "":
		errs.Invalid(at, warning, "must not be an empty string")
	case len(*warning) > 256:
		errs.Invalid(at, warning, "must be <= 256 characters long")
	}
	if i := strings.IndexFunc(*warning, func(r rune) bool { return !unicode.IsPrint(r) }); i >= 0 {
		errs.Invalid(at, warning, fmt.Sprintf("%s; non-printable character found at index %d", printable, i))
	}
	if !utf8.ValidString(*warning) {
		errs.Invalid(at, warning, printable)
	}
}

// checkDefinedViews validates the scale subresource and the table's columns.
func checkDefinedViews(errs *check.Errors, at *field.Path, subresources *apiextensions.CustomResourceSubresources,
	columns []apiextensions.CustomResourceColumnDefinition,
) {
	if subresources != nil && subresources.Scale != nil {
		at, scale := at.Child("subresources", "scale"), subresources.Scale
		errs.RequiredText(at.Child("specReplicasPath"), scale.SpecReplicasPath, jsonPathUnder(".spec"))
		errs.RequiredText(at.Child("statusReplicasPath"), scale.StatusReplicasPath, jsonPathUnder(".status"))
		if scale.LabelSelectorPath != nil {
			errs.OptionalText(at.Child("labelSelectorPath"), *scale.LabelSelectorPath, jsonPathUnder(".spec", ".status"))
		}
	}
	const types, formats = "boolean,date,integer,number,string", "byte,date,date-time,double,float,int32,int64,password"
	for i, column := range columns {
		at := at.Child("additionalPrinterColumns").Index(i)
		errs.Present(at.Child("name"), column.Name)
		if column.Type == "" {
			errs.Required(at.Child("type"), "must be one of "+types)
		}
		errs.OptionalText(at.Child("type"), column.Type, amongWords(types))
		errs.OptionalText(at.Child("format"), column.Format, amongWords(formats))
		errs.RequiredText(at.Child("JSONPath"), column.JSONPath, jsonPathUnder())
	}
}

func amongWords(commaSeparated string) check.Format {
	return func(word string) []string {
		if !slices.Contains(strings.Split(commaSeparated, ","), word) {
			return []string{"must be one of " + commaSeparated}
		}
		return nil
	}
}

// jsonPathUnder is the format of a path beneath one of some fields, or anywhere if none is given.
func jsonPathUnder(roots ...string) check.Format {
	return func(path string) []string {
		switch {
		case !strings.HasPrefix(path, "."):
			return []string{"must be a simple json path starting with ."}
		case len(roots) == 0 || slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(path, root+".") }):
			return nil
		case len(roots) == 1:
			return []string{"should be a json path under " + roots[0]}
		}
		return []string{"should be a json path under either " + strings.Join(roots, " or ")}
	}
}

package kinds

import (
	"context"
	"reflect"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
)

// The rules in a schema are bounded by their cost and not by a deadline, so that the same
// definition always gets the same answer.

func validateDefinition(d *definition) field.ErrorList {
	converted, errs := unversioned(d)
	if errs != nil {
		return errs
	}
	return validation.ValidateCustomResourceDefinition(context.Background(), converted)
}

func validateDefinitionUpdate(d, old *definition) field.ErrorList {
	if reflect.DeepEqual(&d.Spec, &old.Spec) {
		d, old = withoutSchemas(d), withoutSchemas(old)
	}
	return validateDefinitionChange(d, old, func(d, old *apiextensions.CustomResourceDefinition) field.ErrorList {
		return validation.ValidateCustomResourceDefinitionUpdate(context.Background(), d, old)
	})
}

func validateDefinitionStatus(d, old *definition) field.ErrorList {
	return validateDefinitionChange(withoutSchemas(d), withoutSchemas(old), validation.ValidateUpdateCustomResourceDefinitionStatus)
}

func validateDefinitionChange(d, old *definition, validate func(d, old *apiextensions.CustomResourceDefinition) field.ErrorList) field.ErrorList {
	after, errs := unversioned(d)
	before, oldErrs := unversioned(old)
	if errs = append(errs, oldErrs...); errs != nil {
		return errs
	}
	return append(validate(after, before), apivalidation.ValidateFinalizers(d.Finalizers, metadataPath.Child("finalizers"))...)
}

// withoutSchemas spares a write that leaves the schemas alone from compiling their rules again.
func withoutSchemas(d *definition) *definition {
	d = object.Shallow(d)
	d.Spec.Versions = slices.Clone(d.Spec.Versions)
	for i := range d.Spec.Versions {
		d.Spec.Versions[i].Schema, d.Spec.Versions[i].SelectableFields = nil, nil
	}
	return d
}

// unversioned returns the form that the library validates.
func unversioned(d *definition) (*apiextensions.CustomResourceDefinition, field.ErrorList) {
	converted := &apiextensions.CustomResourceDefinition{}
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(d, converted, nil); err != nil {
		return nil, field.ErrorList{field.Invalid(specPath, field.OmitValueType{}, err.Error())}
	}
	return converted, nil
}

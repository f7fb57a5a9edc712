package crd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/warning"

	"github.com/proa-project/proa/internal/object"
)

var metadataPath = field.NewPath("metadata")

// validators are a schema as it bears on an object's values.
type validators struct {
	structure *schema.Structural
	// status is nil if the schema says nothing of it, and rules if it has none.
	whole, status validation.SchemaValidator
	rules         *cel.Validator
	// lenient is set once a failed rule has been let pass because its value was unchanged.
	lenient atomic.Bool
}

func (v *version) compileValidators() (*validators, error) {
	s, err := v.structure()
	if err != nil {
		return nil, err
	}
	props, err := unversioned(v.Schema)
	if err != nil {
		return nil, err
	}
	whole, converted, err := validation.NewSchemaValidator(props)
	if err != nil {
		return nil, err
	}
	compiled := &validators{structure: s.Structural, whole: impatient{whole, converted}, rules: cel.NewValidator(s.Structural, true, celconfig.PerCallLimit)}
	if status, declared := converted.Properties["status"]; declared {
		compiled.status = impatient{validation.NewSchemaValidatorFromOpenAPI(&status), &status}
	}
	return compiled, nil
}

func (v *version) validateCreate(obj object.Object) field.ErrorList {
	c, err := v.validators()
	if err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}
	whole := readable(obj)
	errs := slices.Concat(
		apivalidation.ValidateObjectMetaAccessor(obj, v.namespaced(), apivalidation.NameIsDNSSubdomain, metadataPath),
		validation.ValidateCustomResource(nil, whole, c.whole),
		v.scale.checkSpec(whole), v.scale.checkStatus(whole),
		objectmeta.Validate(nil, whole, c.structure, false),
		listtype.ValidateListSetsAndMaps(nil, c.structure, whole),
	)
	return c.withRules(errs, whole, nil)
}

func (v *version) validateUpdate(obj, old object.Object) field.ErrorList {
	return v.validateChange(obj, old, func(c *validators, after, before map[string]any, pair *common.CorrelatedObject) field.ErrorList {
		return slices.Concat(
			validation.ValidateCustomResourceUpdate(nil, after, before, c.whole, validation.WithRatcheting(pair)),
			v.scale.checkSpec(after), v.scale.checkStatus(after),
			objectmeta.Validate(nil, after, c.structure, false),
		)
	})
}

func (v *version) validateStatus(obj, old object.Object) field.ErrorList {
	return v.validateChange(obj, old, func(c *validators, after, before map[string]any, pair *common.CorrelatedObject) (errs field.ErrorList) {
		if status, set := after["status"]; set && c.status != nil {
			errs = validation.ValidateCustomResourceUpdate(field.NewPath("status"), status, before["status"], c.status, validation.WithRatcheting(pair.Key("status")))
		}
		return append(errs, v.scale.checkStatus(after)...)
	})
}

// validateChange ratchets: a value that a stricter schema has made invalid may stay as it is.
func (v *version) validateChange(obj, old object.Object,
	values func(c *validators, after, before map[string]any, pair *common.CorrelatedObject) field.ErrorList,
) field.ErrorList {
	c, err := v.validators()
	if err != nil {
		return field.ErrorList{field.InternalError(nil, err)}
	}
	after, before, pair := c.correlate(obj, old)
	errs := slices.Concat(
		apivalidation.ValidateFinalizers(obj.GetFinalizers(), metadataPath.Child("finalizers")),
		apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, metadataPath),
		values(c, after, before, pair),
	)
	repeats := listtype.ValidateListSetsAndMaps(nil, c.structure, after)
	if len(repeats) > 0 && len(listtype.ValidateListSetsAndMaps(nil, c.structure, before)) == 0 {
		errs = append(errs, repeats...)
	}
	return c.withRules(errs, after, before, cel.WithRatcheting(pair))
}

// withRules adds to errs the failures of the schema's CEL rules. Their cost bounds them, and no deadline.
func (c *validators) withRules(errs field.ErrorList, obj, old any, options ...cel.Option) field.ErrorList {
	switch {
	case c.rules == nil:
		return errs
	case slices.ContainsFunc(errs, misleadsRules):
		return append(errs, field.Invalid(nil, nil,
			"some validation rules were not checked because the object was invalid; correct the existing errors to complete validation"))
	}
	failures, excused := c.runRules(obj, old, options...)
	if len(excused) > 0 {
		c.lenient.Store(true)
	}
	return append(errs, failures...)
}

func (c *validators) runRules(obj, old any, options ...cel.Option) (failures field.ErrorList, excused remarks) {
	ctx := warning.WithWarningRecorder(context.Background(), &excused)
	failures, _ = c.rules.Validate(ctx, nil, c.structure, obj, old, celconfig.RuntimeCELCostBudget, options...)
	return failures, excused
}

type remarks []string

func (r *remarks) AddWarning(_, text string) { *r = append(*r, text) }

func (c *validators) correlate(obj, old object.Object) (after, before map[string]any, pair *common.CorrelatedObject) {
	after, before = readable(obj), readable(old)
	return after, before, common.NewCorrelatedObject(after, before, &model.Structural{Structural: c.structure})
}

// warnings also names the rules that an update was let break. That takes running them
// again, which is spared until validation has seen such an update.
func (v *version) warnings(obj, old object.Object) []string {
	all := warnOfFinalizers(obj, old)
	if c, err := v.validators(); err == nil && old != nil && c.lenient.Load() {
		after, before, pair := c.correlate(obj, old)
		_, excused := c.runRules(after, before, cel.WithRatcheting(pair))
		all = append(all, excused...)
	}
	return all
}

// misleadsRules reports whether a fault breaks what rules were typed and costed by.
func misleadsRules(fault *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeRequired, field.ErrorTypeTypeInvalid, field.ErrorTypeNotSupported, field.ErrorTypeTooLong, field.ErrorTypeTooMany,
	}, fault.Type)
}

// warnOfFinalizers advises against new finalizers whose names have no domain.
func warnOfFinalizers(obj, old object.Object) (warnings []string) {
	accepted := []string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	if old != nil {
		accepted = append(accepted, old.GetFinalizers()...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(obj.GetFinalizers()))) {
		if strings.Contains(name, "/") || slices.Contains(accepted, name) {
			continue
		}
		preferred := "a domain-qualified finalizer name"
		if strings.Contains(name, ".") {
			preferred += " including a path (/)"
		}
		warnings = append(warnings, fmt.Sprintf("metadata.finalizers: %q: prefer %s to avoid accidental conflicts with other finalizer writers", name, preferred))
	}
	return warnings
}

package kinds

import (
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/jsonpath"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"

	"github.com/proa-project/proa/internal/object"
)

const (
	maxAuditAnnotations = 20
	maxAuditValueBytes  = 5 << 10
)

// ValidatingAdmissionPolicy holds rules in CEL that writes must meet.
var ValidatingAdmissionPolicy = define(admissionInfo("ValidatingAdmissionPolicy", "validatingadmissionpolicies"), Rules[*admissionv1.ValidatingAdmissionPolicy]{
	Default: func(p *admissionv1.ValidatingAdmissionPolicy) {
		fill.Nil(&p.Spec.FailurePolicy, admissionv1.Fail)
		defaultMatchResources(p.Spec.MatchConstraints)
	},
	PrepareCreate: func(p *admissionv1.ValidatingAdmissionPolicy, _ time.Time) {
		p.Generation, p.Status = 1, admissionv1.ValidatingAdmissionPolicyStatus{}
	},
	PrepareUpdate: func(p, old *admissionv1.ValidatingAdmissionPolicy) {
		p.Status = old.Status
		if !object.Equal(&p.Spec, &old.Spec) {
			p.Generation++
		}
	},
	ValidateCreate: validateValidatingPolicy,
	ValidateUpdate: revalidate(validateValidatingPolicy, nil),
	Subresources: map[string]Subresource[*admissionv1.ValidatingAdmissionPolicy]{"status": {
		Prepare: func(p, old *admissionv1.ValidatingAdmissionPolicy) {
			p.Spec = old.Spec
			metav1.ResetObjectMetaForStatus(p, old)
		},
		Validate: validatePolicyStatus,
		Ignores:  []string{"spec", "metadata"},
	}},
	Columns: columns{nameColumn, countColumn("Validations", "How many validations the policy holds."), paramKindColumn, ageColumn},
	Row: func(p *admissionv1.ValidatingAdmissionPolicy, now time.Time) metav1.TableRow {
		return row(p.Name, int64(len(p.Spec.Validations)), paramKindCell(p.Spec.ParamKind), age(p.CreationTimestamp, now))
	},
})

// ValidatingAdmissionPolicyBinding puts a ValidatingAdmissionPolicy in force.
var ValidatingAdmissionPolicyBinding = define(admissionInfo("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"), Rules[*admissionv1.ValidatingAdmissionPolicyBinding]{
	Default:       func(b *admissionv1.ValidatingAdmissionPolicyBinding) { defaultMatchResources(b.Spec.MatchResources) },
	PrepareCreate: func(b *admissionv1.ValidatingAdmissionPolicyBinding, _ time.Time) { b.Generation = 1 },
	PrepareUpdate: func(b, old *admissionv1.ValidatingAdmissionPolicyBinding) {
		if !object.Equal(&b.Spec, &old.Spec) {
			b.Generation++
		}
	},
	ValidateCreate: validateValidatingBinding,
	ValidateUpdate: revalidate(validateValidatingBinding, nil),
	Columns:        bindingColumns,
	Row: func(b *admissionv1.ValidatingAdmissionPolicyBinding, now time.Time) metav1.TableRow {
		return row(b.Name, b.Spec.PolicyName, paramRefCell(b.Spec.ParamRef), age(b.CreationTimestamp, now))
	},
})

func validateValidatingPolicy(p *admissionv1.ValidatingAdmissionPolicy) field.ErrorList {
	errs, spec := checkMeta(&p.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), &p.Spec
	checkPolicyScope(&errs, spec.FailurePolicy, spec.ParamKind, spec.MatchConstraints, spec.MatchConditions)
	compiler := &expression.Compiler{Params: spec.ParamKind != nil, Variables: true}
	checkPolicyVariables(&errs, spec.Variables, compiler)
	if len(spec.Validations)+len(spec.AuditAnnotations) == 0 {
		const detail = "validations or auditAnnotations must contain at least one item"
		errs.Required(specPath.Child("validations"), detail)
		errs.Required(specPath.Child("auditAnnotations"), detail)
	}
	for i := range spec.Validations {
		checkPolicyValidation(&errs, specPath.Child("validations").Index(i), &spec.Validations[i], compiler)
	}
	checkAuditAnnotations(&errs, p.Name, spec.AuditAnnotations, compiler)
	return errs.List
}

func checkPolicyValidation(errs *check.Errors, at *field.Path, v *admissionv1.Validation, compiler *expression.Compiler) {
	const blank = "must be non-empty if specified"
	checkExpression(errs, at.Child("expression"), v.Expression, "expression is not specified", compiler.Condition)
	if strings.TrimSpace(v.MessageExpression) != "" {
		checkExpression(errs, at.Child("messageExpression"), v.MessageExpression, "", compiler.Message)
	} else if v.MessageExpression != "" {
		errs.Invalid(at.Child("messageExpression"), v.MessageExpression, blank)
	}
	if message := strings.TrimSpace(v.Message); message == "" && v.Message != "" {
		errs.Invalid(at.Child("message"), v.Message, blank)
	} else if strings.ContainsAny(message, "\r\n") {
		errs.Invalid(at.Child("message"), v.Message, "must not contain line breaks")
	}
	check.OptionalOneOf(errs, at.Child("reason"), v.Reason, "Forbidden", "Invalid", "RequestEntityTooLarge")
}

func checkAuditAnnotations(errs *check.Errors, policy string, annotations []admissionv1.AuditAnnotation, compiler *expression.Compiler) {
	at, keys := specPath.Child("auditAnnotations"), sets.New[string]()
	if len(annotations) > maxAuditAnnotations {
		errs.Invalid(at, annotations, fmt.Sprintf("must not have more than %d auditAnnotations", maxAuditAnnotations))
	}
	for i, annotation := range annotations {
		key, value := at.Index(i).Child("key"), at.Index(i).Child("valueExpression")
		if policy == "" {
			errs.Invalid(key, annotation.Key, "requires metadata.name be non-empty")
		} else {
			errs.Text(key, policy+"/"+annotation.Key, validation.IsQualifiedName)
		}
		if text := strings.TrimSpace(annotation.ValueExpression); len(text) > maxAuditValueBytes {
			errs.Required(value, fmt.Sprintf("must not exceed %d bytes in length", maxAuditValueBytes))
		} else {
			checkExpression(errs, value, text, "valueExpression is not specified", compiler.AuditValue)
		}
		if check.Repeats(keys, annotation.Key) {
			errs.Duplicate(key, annotation.Key)
		}
	}
}

func validatePolicyStatus(p, old *admissionv1.ValidatingAdmissionPolicy) field.ErrorList {
	errs := checkMetaUpdate(&p.ObjectMeta, &old.ObjectMeta)
	errs.Add(metavalidation.ValidateConditions(p.Status.Conditions, statusPath.Child("conditions"))...)
	if p.Status.TypeChecking == nil {
		return errs.List
	}
	for i, warning := range p.Status.TypeChecking.ExpressionWarnings {
		at := statusPath.Child("typeChecking", "expressionWarnings").Index(i)
		errs.Present(at.Child("warning"), warning.Warning)
		if at := at.Child("fieldRef"); errs.Present(at, strings.TrimSpace(warning.FieldRef)) {
			if err := jsonpath.New("spec").Parse("{" + warning.FieldRef + "}"); err != nil {
				errs.Invalid(at, warning.FieldRef, "invalid JSONPath: "+err.Error())
			}
		}
	}
	return errs.List
}

func validateValidatingBinding(b *admissionv1.ValidatingAdmissionPolicyBinding) field.ErrorList {
	errs := checkMeta(&b.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	checkPolicyBinding(&errs, b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources)
	at, seen := specPath.Child("validationActions"), sets.New[admissionv1.ValidationAction]()
	for i, action := range b.Spec.ValidationActions {
		check.OneOf(&errs, at.Index(i), action, "Audit", "Deny", "Warn")
		if check.Repeats(seen, action) {
			errs.Duplicate(at.Index(i), action)
		}
	}
	if seen.HasAll(admissionv1.Deny, admissionv1.Warn) {
		errs.Invalid(at, b.Spec.ValidationActions,
			"must not contain both Deny and Warn (repeating the same validation failure information in the API response and headers serves no purpose)")
	} else if len(seen) == 0 {
		errs.Required(at, "at least one validation action is required")
	}
	return errs.List
}

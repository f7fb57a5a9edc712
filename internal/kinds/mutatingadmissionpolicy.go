package kinds

import (
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"

	"github.com/proa-project/proa/internal/object"
)

// MutatingAdmissionPolicy holds changes, in CEL, that are made to writes.
var MutatingAdmissionPolicy = define(admissionInfo("MutatingAdmissionPolicy", "mutatingadmissionpolicies"), Rules[*admissionv1.MutatingAdmissionPolicy]{
	Default: func(p *admissionv1.MutatingAdmissionPolicy) {
		fill.Nil(&p.Spec.FailurePolicy, admissionv1.Fail)
		defaultMatchResources(p.Spec.MatchConstraints)
	},
	PrepareCreate: func(p *admissionv1.MutatingAdmissionPolicy, _ time.Time) { p.Generation = 1 },
	PrepareUpdate: func(p, old *admissionv1.MutatingAdmissionPolicy) {
		if !object.Equal(&p.Spec, &old.Spec) {
			p.Generation++
		}
	},
	ValidateCreate: validateMutatingPolicy,
	ValidateUpdate: revalidate(validateMutatingPolicy, nil),
	Columns:        columns{nameColumn, countColumn("Mutations", "How many mutations the policy holds."), paramKindColumn, ageColumn},
	Row: func(p *admissionv1.MutatingAdmissionPolicy, now time.Time) metav1.TableRow {
		return row(p.Name, int64(len(p.Spec.Mutations)), paramKindCell(p.Spec.ParamKind), age(p.CreationTimestamp, now))
	},
})

// MutatingAdmissionPolicyBinding puts a MutatingAdmissionPolicy in force.
var MutatingAdmissionPolicyBinding = define(admissionInfo("MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"), Rules[*admissionv1.MutatingAdmissionPolicyBinding]{
	Default:       func(b *admissionv1.MutatingAdmissionPolicyBinding) { defaultMatchResources(b.Spec.MatchResources) },
	PrepareCreate: func(b *admissionv1.MutatingAdmissionPolicyBinding, _ time.Time) { b.Generation = 1 },
	PrepareUpdate: func(b, old *admissionv1.MutatingAdmissionPolicyBinding) {
		if !object.Equal(&b.Spec, &old.Spec) {
			b.Generation++
		}
	},
	ValidateCreate: validateMutatingBinding,
	ValidateUpdate: revalidate(validateMutatingBinding, nil),
	Columns:        bindingColumns,
	Row: func(b *admissionv1.MutatingAdmissionPolicyBinding, now time.Time) metav1.TableRow {
		return row(b.Name, b.Spec.PolicyName, paramRefCell(b.Spec.ParamRef), age(b.CreationTimestamp, now))
	},
})

func validateMutatingPolicy(p *admissionv1.MutatingAdmissionPolicy) field.ErrorList {
	errs, spec := checkMeta(&p.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), &p.Spec
	checkPolicyScope(&errs, spec.FailurePolicy, spec.ParamKind, spec.MatchConstraints, spec.MatchConditions)
	checkNoDeletes(&errs, specPath.Child("matchConstraints"), spec.MatchConstraints)
	compiler := &expression.Compiler{Params: spec.ParamKind != nil, Variables: true, Patches: true}
	checkPolicyVariables(&errs, spec.Variables, compiler)
	if len(spec.Mutations) == 0 {
		errs.Required(specPath.Child("mutations"), "mutations must contain at least one item")
	}
	for i := range spec.Mutations {
		checkPolicyMutation(&errs, specPath.Child("mutations").Index(i), &spec.Mutations[i], compiler)
	}
	check.RequiredOneOf(&errs, specPath.Child("reinvocationPolicy"), spec.ReinvocationPolicy, "IfNeeded", "Never")
	return errs.List
}

func checkPolicyMutation(errs *check.Errors, at *field.Path, m *admissionv1.Mutation, compiler *expression.Compiler) {
	check.RequiredOneOf(errs, at.Child("patchType"), m.PatchType, "ApplyConfiguration", "JSONPatch")
	configuration, patch := at.Child("applyConfiguration"), at.Child("jsonPatch")
	needed, unwanted := "must be specified when patchType is "+string(m.PatchType), "must not be specified when patchType is "+string(m.PatchType)
	switch m.PatchType {
	case admissionv1.PatchTypeJSONPatch:
		if m.JSONPatch == nil {
			errs.Required(patch, needed)
		} else {
			checkExpression(errs, patch.Child("expression"), strings.TrimSpace(m.JSONPatch.Expression), "", compiler.Patch)
		}
		if m.ApplyConfiguration != nil {
			errs.Invalid(configuration, "{applyConfiguration}", unwanted)
		}
	case admissionv1.PatchTypeApplyConfiguration:
		if m.ApplyConfiguration == nil {
			errs.Required(configuration, needed)
		} else {
			checkExpression(errs, configuration.Child("expression"), strings.TrimSpace(m.ApplyConfiguration.Expression), "", compiler.Configuration)
		}
		if m.JSONPatch != nil {
			errs.Invalid(patch, "{jsonPatch}", unwanted)
		}
	}
}

// checkNoDeletes refuses rules for deletes, which have no object to change.
func checkNoDeletes(errs *check.Errors, at *field.Path, match *admissionv1.MatchResources) {
	if match == nil {
		return
	}
	for _, rule := range match.ResourceRules {
		for _, operation := range rule.Operations {
			check.OneOf(errs, at.Child("resourceRules", "operations"), operation, "*", "CONNECT", "CREATE", "UPDATE")
		}
	}
}

func validateMutatingBinding(b *admissionv1.MutatingAdmissionPolicyBinding) field.ErrorList {
	errs := checkMeta(&b.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	checkPolicyBinding(&errs, b.Spec.PolicyName, b.Spec.ParamRef, b.Spec.MatchResources)
	checkNoDeletes(&errs, specPath.Child("matchResources"), b.Spec.MatchResources)
	return errs.List
}

package kinds

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// This file holds what validating and mutating policies, and their bindings, have in common.

var (
	paramKindColumn = column("ParamKind", "The kind of the objects that configure the policy.")
	bindingColumns  = columns{
		nameColumn, column("PolicyName", "The policy that is bound."), column("ParamRef", "The objects that configure the policy."), ageColumn,
	}
)

func paramKindCell(kind *admissionv1.ParamKind) string {
	if kind == nil {
		return unset
	}
	return kind.APIVersion + "/" + kind.Kind
}

func paramRefCell(ref *admissionv1.ParamRef) string {
	switch {
	case ref == nil:
		return unset
	case ref.Name == "":
		return ref.Selector.String()
	case ref.Namespace == "":
		return "*/" + ref.Name
	default:
		return ref.Namespace + "/" + ref.Name
	}
}

func defaultMatchResources(match *admissionv1.MatchResources) {
	if match == nil {
		return
	}
	defaultAdmissionMatch(&match.MatchPolicy, &match.NamespaceSelector, &match.ObjectSelector)
	for _, rules := range [][]admissionv1.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			fill.Nil(&rules[i].Scope, admissionv1.AllScopes)
		}
	}
}

// checkPolicyScope checks the fields that say where a policy applies.
func checkPolicyScope(errs *check.Errors, failure *admissionv1.FailurePolicyType, params *admissionv1.ParamKind, match *admissionv1.MatchResources, conditions []admissionv1.MatchCondition) {
	check.OptionalOneOf(errs, specPath.Child("failurePolicy"), failure, "Fail", "Ignore")
	if params != nil {
		checkParamKind(errs, specPath.Child("paramKind"), params)
	}
	at := specPath.Child("matchConstraints")
	checkMatchResources(errs, at, match)
	if match == nil {
		errs.Required(at, "")
	} else if len(match.ResourceRules) == 0 {
		errs.Required(at.Child("resourceRules"), "")
	}
	checkMatchConditions(errs, specPath.Child("matchConditions"), conditions, &expression.Compiler{Params: params != nil})
}

func checkParamKind(errs *check.Errors, at *field.Path, params *admissionv1.ParamKind) {
	if at := at.Child("apiVersion"); errs.Present(at, params.APIVersion) {
		parsed, err := schema.ParseGroupVersion(params.APIVersion)
		errs.OptionalText(at, parsed.Group, validation.IsDNS1123Subdomain)
		errs.OptionalText(at, parsed.Version, validation.IsDNS1035Label)
		if err != nil {
			errs.Invalid(at, params.APIVersion, err.Error())
		} else if parsed.Version == "" {
			errs.Invalid(at, params.APIVersion, "version must be specified")
		}
	}
	if reasons := validation.IsDNS1035Label(strings.ToLower(params.Kind)); errs.Present(at.Child("kind"), params.Kind) && len(reasons) > 0 {
		errs.Invalid(at.Child("kind"), params.Kind, "may have mixed case, but should otherwise match: "+strings.Join(reasons, ","))
	}
}

func checkMatchResources(errs *check.Errors, at *field.Path, match *admissionv1.MatchResources) {
	if match == nil {
		return
	}
	check.OptionalOneOf(errs, at.Child("matchPolicy"), match.MatchPolicy, "Equivalent", "Exact")
	errs.Selector(at.Child("namespaceSelector"), match.NamespaceSelector)
	errs.Selector(at.Child("objectSelector"), match.ObjectSelector)
	checkNamedRules(errs, at.Child("resourceRules"), match.ResourceRules)
	checkNamedRules(errs, at.Child("excludeResourceRules"), match.ExcludeResourceRules)
}

func checkNamedRules(errs *check.Errors, at *field.Path, rules []admissionv1.NamedRuleWithOperations) {
	for i := range rules {
		names := sets.New[string]()
		for j, name := range rules[i].ResourceNames {
			at := at.Index(i).Child("resourceNames").Index(j)
			errs.Text(at, name, content.IsPathSegmentName)
			if check.Repeats(names, name) {
				errs.Duplicate(at, name)
			}
		}
		checkAdmissionRule(errs, at.Index(i), &rules[i].RuleWithOperations)
	}
}

func checkPolicyVariables(errs *check.Errors, variables []admissionv1.Variable, compiler *expression.Compiler) {
	for i, variable := range variables {
		at := specPath.Child("variables").Index(i)
		if strings.TrimSpace(variable.Name) == "" {
			errs.Required(at.Child("name"), "name is not specified")
		} else if len(content.IsCIdentifier(variable.Name)) > 0 || slices.Contains(strings.Fields(reservedInCEL), variable.Name) {
			errs.Invalid(at.Child("name"), variable.Name, "must be a valid CEL identifier")
		}
		checkExpression(errs, at.Child("expression"), variable.Expression, "expression is not specified", func(text string) *expression.Program {
			return compiler.Declare(variable.Name, text)
		})
	}
}

const reservedInCEL = "as break const continue else false for function if import in let loop namespace null package return true var void while"

func checkPolicyBinding(errs *check.Errors, policy string, ref *admissionv1.ParamRef, match *admissionv1.MatchResources) {
	errs.RequiredText(specPath.Child("policyName"), policy, validation.IsDNS1123Subdomain)
	if ref != nil {
		checkParamRef(errs, specPath.Child("paramRef"), ref)
	}
	checkMatchResources(errs, specPath.Child("matchResources"), match)
}

func checkParamRef(errs *check.Errors, at *field.Path, ref *admissionv1.ParamRef) {
	errs.OptionalText(at.Child("name"), ref.Name, content.IsPathSegmentName)
	errs.Selector(at.Child("selector"), ref.Selector)
	switch check.Count(ref.Name != "", ref.Selector != nil) {
	case 0:
		errs.Required(at, "one of name or selector must be specified")
	case 2:
		errs.Forbidden(at.Child("name"), "name and selector are mutually exclusive")
		errs.Forbidden(at.Child("selector"), "name and selector are mutually exclusive")
	}
	if at := at.Child("parameterNotFoundAction"); ref.ParameterNotFoundAction == nil {
		errs.Required(at, "")
	} else {
		check.RequiredOneOf(errs, at, *ref.ParameterNotFoundAction, "Deny", "Allow")
	}
}

package kinds

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

const maxMatchConditions = 64

func admissionInfo(kind, plural string) Info {
	return Info{Group: admissionv1.GroupName, Version: "v1", Kind: kind, Plural: plural, Categories: []string{"api-extensions"}, NeedsResourceVersion: true}
}

func defaultAdmissionMatch(policy **admissionv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	fill.Nil(policy, admissionv1.Equivalent)
	fill.Nil(namespaces, metav1.LabelSelector{})
	fill.Nil(objects, metav1.LabelSelector{})
}

func checkAdmissionRule(errs *check.Errors, at *field.Path, rule *admissionv1.RuleWithOperations) {
	checkWildcardList(errs, at.Child("operations"), rule.Operations, "operations")
	for i, operation := range rule.Operations {
		check.OneOf(errs, at.Child("operations").Index(i), operation, "*", "CONNECT", "CREATE", "DELETE", "UPDATE")
	}
	checkWildcardList(errs, at.Child("apiGroups"), rule.APIGroups, "API groups")
	checkWildcardList(errs, at.Child("apiVersions"), rule.APIVersions, "API versions")
	for i, version := range rule.APIVersions {
		errs.Present(at.Child("apiVersions").Index(i), version)
	}
	checkRuleResources(errs, at.Child("resources"), rule.Resources)
	check.OptionalOneOf(errs, at.Child("scope"), rule.Scope, "*", "Cluster", "Namespaced")
}

func checkWildcardList[T ~string](errs *check.Errors, at *field.Path, list []T, what string) {
	if len(list) == 0 {
		errs.Required(at, "")
	} else if len(list) > 1 && slices.Contains(list, "*") {
		errs.Invalid(at, list, "if '*' is present, must not specify other "+what)
	}
}

func checkRuleResources(errs *check.Errors, at *field.Path, resources []string) {
	if len(resources) == 0 {
		errs.Required(at, "")
	}
	earlier := sets.New[string]()
	var lastPlain string // upstream lets a '*' that comes last stand beside others
	for i, entry := range resources {
		if !errs.Present(at.Index(i), entry) {
			continue
		}
		resource, subresource, divided := strings.Cut(entry, "/")
		if !divided {
			lastPlain = entry
			continue
		}
		for _, wider := range []string{resource + "/*", "*/" + subresource} {
			if earlier.Has(wider) {
				errs.Invalid(at.Index(i), entry, "if '"+wider+"' is present, must not specify "+entry)
			}
		}
		earlier.Insert(entry)
	}
	if len(resources) > 1 && earlier.Has("*/*") {
		errs.Invalid(at, resources, "if '*/*' is present, must not specify other resources")
	}
	if lastPlain != "" && lastPlain != "*" && slices.Contains(resources, "*") {
		errs.Invalid(at, resources, "if '*' is present, must not specify other resources without subresources")
	}
}

func checkMatchConditions(errs *check.Errors, at *field.Path, conditions []admissionv1.MatchCondition, compiler *expression.Compiler) {
	if len(conditions) > maxMatchConditions {
		errs.Add(field.TooMany(at, len(conditions), maxMatchConditions))
		conditions = conditions[:maxMatchConditions]
	}
	names := sets.New[string]()
	for i, condition := range conditions {
		checkExpression(errs, at.Index(i).Child("expression"), strings.TrimSpace(condition.Expression), "", compiler.Condition)
		errs.RequiredText(at.Index(i).Child("name"), condition.Name, validation.IsQualifiedName)
		if condition.Name != "" && check.Repeats(names, condition.Name) {
			errs.Duplicate(at.Index(i).Child("name"), condition.Name)
		}
	}
}

func checkExpression(errs *check.Errors, at *field.Path, text, ifMissing string, compile func(string) *expression.Program) {
	if strings.TrimSpace(text) == "" {
		errs.Required(at, ifMissing)
	} else if err := compile(text).Err; err != nil {
		errs.Invalid(at, text, err.Error())
	}
}

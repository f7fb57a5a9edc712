package kinds

import (
	"fmt"
	"slices"
	"strings"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// FlowSchema sorts requests into a priority level.
var FlowSchema = define(Info{
	Group: flowcontrolv1.GroupName, Version: "v1", Kind: "FlowSchema", Plural: "flowschemas",
}, Rules[*flowcontrolv1.FlowSchema]{
	Default: func(s *flowcontrolv1.FlowSchema) { fill.Zero(&s.Spec.MatchingPrecedence, 1000) },
	PrepareCreate: func(s *flowcontrolv1.FlowSchema, _ time.Time) {
		s.Generation, s.Status = 1, flowcontrolv1.FlowSchemaStatus{}
	},
	PrepareUpdate: func(s, old *flowcontrolv1.FlowSchema) {
		s.Status = old.Status
		countChange(&s.ObjectMeta, &s.Spec, &old.Spec)
	},
	ValidateCreate: validateFlowSchema,
	ValidateUpdate: revalidate(validateFlowSchema, nil),
	Subresources: statusSubresource(func(s, old *flowcontrolv1.FlowSchema) {
		s.Spec = old.Spec
		keepMeta(&s.ObjectMeta, &old.ObjectMeta)
	}, func(s, old *flowcontrolv1.FlowSchema) field.ErrorList {
		errs, seen := checkMetaUpdate(&s.ObjectMeta, &old.ObjectMeta), sets.Set[string]{}
		for i, condition := range s.Status.Conditions {
			checkFlowCondition(&errs, i, string(condition.Type), seen)
		}
		return errs.List
	}),
	Columns: columns{
		nameColumn, column("PriorityLevel", "The level that its requests get."), column("MatchingPrecedence", "The lowest that matches wins."),
		column("DistinguisherMethod", "How requests are split into flows."), ageColumn, column("MissingPL", "Whether the level does not exist."),
	},
	Row: func(s *flowcontrolv1.FlowSchema, now time.Time) metav1.TableRow {
		method, missing := none, "?"
		if s.Spec.DistinguisherMethod != nil {
			method = string(s.Spec.DistinguisherMethod.Type)
		}
		for _, condition := range s.Status.Conditions {
			if condition.Type == flowcontrolv1.FlowSchemaConditionDangling {
				missing = string(condition.Status)
			}
		}
		return row(s.Name, s.Spec.PriorityLevelConfiguration.Name, int64(s.Spec.MatchingPrecedence), method, age(s.CreationTimestamp, now), missing)
	},
})

func checkFlowCondition(errs *check.Errors, index int, sort string, seen sets.Set[string]) {
	at := statusPath.Child("conditions").Index(index).Child("type")
	errs.Present(at, sort)
	if check.Repeats(seen, sort) {
		errs.Duplicate(at, sort)
	}
}

func validateFlowSchema(s *flowcontrolv1.FlowSchema) field.ErrorList {
	errs, spec := checkCoreMeta(&s.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), &s.Spec
	switch at, precedence := specPath.Child("matchingPrecedence"), spec.MatchingPrecedence; {
	case precedence <= 0:
		errs.Invalid(at, precedence, "must be a positive value")
	case precedence > flowcontrolv1.FlowSchemaMaxMatchingPrecedence:
		errs.Invalid(at, precedence, fmt.Sprintf("must not be greater than %v", flowcontrolv1.FlowSchemaMaxMatchingPrecedence))
	case precedence == 1 && s.Name != flowcontrolv1.FlowSchemaNameExempt:
		errs.Invalid(at, precedence, "only the schema named 'exempt' may have matchingPrecedence 1")
	}
	if method := spec.DistinguisherMethod; method != nil {
		check.OneOf(&errs, specPath.Child("distinguisherMethod", "type"), method.Type, "ByNamespace", "ByUser")
	}
	errs.RequiredText(specPath.Child("priorityLevelConfiguration", "name"), spec.PriorityLevelConfiguration.Name, content.IsDNS1123Subdomain)
	for i, rule := range spec.Rules {
		at := specPath.Child("rules").Index(i)
		if len(rule.Subjects) == 0 {
			errs.Required(at.Child("subjects"), "subjects must contain at least one value")
		}
		for j, subject := range rule.Subjects {
			checkFlowSubject(&errs, at.Child("subjects").Index(j), subject)
		}
		if len(rule.ResourceRules)+len(rule.NonResourceRules) == 0 {
			errs.Required(at, "at least one of resourceRules and nonResourceRules has to be non-empty")
		}
		for j := range rule.ResourceRules {
			checkFlowResources(&errs, at.Child("resourceRules").Index(j), &rule.ResourceRules[j])
		}
		for j, urls := range rule.NonResourceRules {
			at := at.Child("nonResourceRules").Index(j)
			checkFlowVerbs(&errs, at, urls.Verbs)
			if checkFlowList(&errs, at, "nonResourceURLs", urls.NonResourceURLs) {
				for k, url := range urls.NonResourceURLs {
					errs.Text(at.Child("nonResourceURLs").Index(k), url, isURLPattern)
				}
			}
		}
	}
	return errs.List
}

func checkFlowSubject(errs *check.Errors, at *field.Path, s flowcontrolv1.Subject) {
	if !slices.Contains([]flowcontrolv1.SubjectKind{"Group", "ServiceAccount", "User"}, s.Kind) {
		errs.Add(field.NotSupported(at.Child("kind"), s.Kind, []string{"Group", "ServiceAccount", "User"}))
		return
	}
	member := func(name string, kind flowcontrolv1.SubjectKind, given bool) bool {
		if given && s.Kind != kind {
			errs.Forbidden(at.Child(name), fmt.Sprintf("%s is forbidden when subject kind is not '%s'", name, kind))
		} else if !given && s.Kind == kind {
			errs.Required(at.Child(name), fmt.Sprintf("%s is required when subject kind is '%s'", name, kind))
		}
		return given && s.Kind == kind
	}
	if member("serviceAccount", flowcontrolv1.SubjectKindServiceAccount, s.ServiceAccount != nil) {
		if s.ServiceAccount.Name != flowcontrolv1.NameAll {
			errs.RequiredText(at.Child("serviceAccount", "name"), s.ServiceAccount.Name, content.IsDNS1123Subdomain)
		}
		errs.RequiredText(at.Child("serviceAccount", "namespace"), s.ServiceAccount.Namespace, content.IsDNS1123Label)
	}
	if member("user", flowcontrolv1.SubjectKindUser, s.User != nil) {
		errs.Present(at.Child("user", "name"), s.User.Name)
	}
	if member("group", flowcontrolv1.SubjectKindGroup, s.Group != nil) {
		errs.Present(at.Child("group", "name"), s.Group.Name)
	}
}

// checkFlowList checks a list in which "*" stands alone, and reports whether it has other items to check.
func checkFlowList(errs *check.Errors, rule *field.Path, name string, items []string) bool {
	wild := slices.Contains(items, "*")
	if len(items) == 0 {
		errs.Required(rule.Child(name), name+" must contain at least one value")
	} else if wild && len(items) > 1 {
		errs.Invalid(rule.Child(name), items, "if '*' is present, must not specify other "+name)
	}
	return !wild
}

func checkFlowVerbs(errs *check.Errors, rule *field.Path, verbs []string) {
	known := []string{"create", "delete", "deletecollection", "get", "list", "patch", "proxy", "update", "watch"}
	if checkFlowList(errs, rule, "verbs", verbs) && !sets.New(known...).HasAll(verbs...) {
		errs.Add(field.NotSupported(rule.Child("verbs"), verbs, known))
	}
}

func checkFlowResources(errs *check.Errors, at *field.Path, rule *flowcontrolv1.ResourcePolicyRule) {
	checkFlowVerbs(errs, at, rule.Verbs)
	checkFlowList(errs, at, "apiGroups", rule.APIGroups)
	checkFlowList(errs, at, "resources", rule.Resources)
	if len(rule.Namespaces) == 0 && rule.ClusterScope || !checkFlowList(errs, at, "namespaces", rule.Namespaces) {
		return
	}
	for i, namespace := range rule.Namespaces {
		errs.Text(at.Child("namespaces").Index(i), namespace, content.IsDNS1123Label)
	}
}

func isURLPattern(url string) []string {
	switch {
	case url == "":
		return []string{"must not be empty"}
	case url[0] != '/':
		return []string{"must start with slash"}
	case strings.Contains(url, " "):
		return []string{"must not contain white-space"}
	case strings.Contains(url, "//"):
		return []string{"must not contain double slash"}
	case strings.Contains(strings.TrimSuffix(url, "/*"), "*"):
		return []string{"wildcard can only do suffix matching"}
	}
	return nil
}

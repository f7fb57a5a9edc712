package audit

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/configfile"
)

var (
	levels = []auditv1.Level{auditv1.LevelNone, auditv1.LevelMetadata, auditv1.LevelRequest, auditv1.LevelRequestResponse}
	stages = []auditv1.Stage{auditv1.StageRequestReceived, auditv1.StageResponseStarted, auditv1.StageResponseComplete, auditv1.StagePanic}
)

// policy is a list of rules, each of which has taken in the file's own settings.
type policy []auditv1.PolicyRule

func parsePolicy(data []byte) (policy, error) {
	var file auditv1.Policy
	if err := configfile.Decode(data, &file, "Policy", auditv1.SchemeGroupVersion.String()); err != nil {
		return nil, err
	}
	if len(file.Rules) == 0 {
		return nil, field.Required(field.NewPath("rules"), "")
	}
	if err := checkStages(file.OmitStages, field.NewPath("omitStages")); err != nil {
		return nil, err
	}
	for i := range file.Rules {
		rule := &file.Rules[i]
		if err := checkRule(rule, field.NewPath("rules").Index(i)); err != nil {
			return nil, err
		}
		rule.OmitStages = append(rule.OmitStages, file.OmitStages...)
		rule.OmitManagedFields = cmp.Or(rule.OmitManagedFields, &file.OmitManagedFields)
	}
	return file.Rules, nil
}

func checkStages(named []auditv1.Stage, at *field.Path) error {
	for i, stage := range named {
		if !slices.Contains(stages, stage) {
			return field.NotSupported(at.Index(i), stage, stages)
		}
	}
	return nil
}

func checkRule(rule *auditv1.PolicyRule, at *field.Path) error {
	if !slices.Contains(levels, rule.Level) {
		return field.NotSupported(at.Child("level"), rule.Level, levels)
	}
	if len(rule.NonResourceURLs) > 0 && aboutResources(rule) {
		return field.Forbidden(at.Child("nonResourceURLs"), "a rule is for resources or for other URLs, not both")
	}
	for i, url := range rule.NonResourceURLs {
		if url != "*" && (!strings.HasPrefix(url, "/") || strings.Contains(strings.TrimSuffix(url, "*"), "*")) {
			return field.Invalid(at.Child("nonResourceURLs").Index(i), url, "it must begin with / and may have * only at its end")
		}
	}
	for i, group := range rule.Resources {
		if group.Group != "" && group.Group != "*" && len(validation.IsDNS1123Subdomain(group.Group)) > 0 {
			return field.Invalid(at.Child("resources").Index(i).Child("group"), group.Group, "it must be an API group, without a version")
		}
		if len(group.ResourceNames) > 0 && len(group.Resources) == 0 {
			return field.Required(at.Child("resources").Index(i).Child("resources"), "resourceNames needs it")
		}
	}
	return checkStages(rule.OmitStages, at.Child("omitStages"))
}

func aboutResources(rule *auditv1.PolicyRule) bool {
	return len(rule.Resources)+len(rule.Namespaces) > 0
}

// ruleFor returns the first rule that matches, or nil if nothing is to be recorded. The
// action has no user if authentication failed.
func (p policy) ruleFor(a auth.Action) *auditv1.PolicyRule {
	for i := range p {
		if rule := &p[i]; matchesUser(rule, a.User) && admits(rule.Verbs, a.Verb) && matchesTarget(rule, a) {
			if rule.Level == auditv1.LevelNone {
				break
			}
			return rule
		}
	}
	return nil
}

// admits treats an empty list as having everything.
func admits(list []string, item string) bool { return len(list) == 0 || slices.Contains(list, item) }

func matchesUser(rule *auditv1.PolicyRule, user *auth.User) bool {
	if user == nil {
		return len(rule.Users)+len(rule.UserGroups) == 0
	}
	return admits(rule.Users, user.Name) && (len(rule.UserGroups) == 0 || slices.ContainsFunc(rule.UserGroups, user.In))
}

func matchesTarget(rule *auditv1.PolicyRule, a auth.Action) bool {
	if a.Resource.Resource == "" {
		return !aboutResources(rule) && anyOrNone(rule.NonResourceURLs, func(url string) bool {
			prefix, open := strings.CutSuffix(url, "*")
			return url == a.Path || open && strings.HasPrefix(a.Path, prefix)
		})
	}
	return len(rule.NonResourceURLs) == 0 && admits(rule.Namespaces, namespaceOf(a)) && anyOrNone(rule.Resources, func(g auditv1.GroupResources) bool {
		return (g.Group == "*" || g.Group == a.Resource.Group) && admits(g.ResourceNames, a.Key.Name) &&
			anyOrNone(g.Resources, func(pattern string) bool { return matchesResource(pattern, a) })
	})
}

func anyOrNone[T any](list []T, matches func(T) bool) bool {
	return len(list) == 0 || slices.ContainsFunc(list, matches)
}

func matchesResource(pattern string, a auth.Action) bool {
	resource, subresource, _ := strings.Cut(pattern, "/")
	if resource == "*" {
		return subresource == "" || subresource == a.Subresource
	}
	return resource == a.Resource.Resource && (subresource == "*" || subresource == a.Subresource)
}

// namespaceOf puts a Namespace within itself, as upstream's events do.
func namespaceOf(a auth.Action) string {
	if a.Resource.Group == "" && a.Resource.Resource == "namespaces" {
		return a.Key.Name
	}
	return a.Key.Namespace
}

package rbac

import (
	"cmp"
	_ "embed" // for defaults.txt
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/proa-project/proa/internal/object"
)

//go:embed defaults.txt
var defaults string

const aggregatePrefix = "rbac.authorization.k8s.io/aggregate-to-"

var verbWords = strings.NewReplacer(
	"read,write", "create,delete,deletecollection,get,list,patch,update,watch",
	"read", "get,list,watch",
	"write", "create,delete,deletecollection,patch,update",
)

// Defaults returns the roles and bindings that every cluster has.
func Defaults() (objects []object.Object) {
	for _, entry := range strings.Split(defaults, "\n\n")[1:] {
		lines := strings.Split(strings.TrimSpace(entry), "\n")
		objects = append(objects, readRole(lines[0], lines[1:])...)
	}
	return objects
}

func defaultMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name,
		Labels:      map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

// readRole returns a role and its bindings.
func readRole(title string, lines []string) (objects []object.Object) {
	namespace, name, namespaced := strings.Cut(title, "/")
	if !namespaced {
		namespace, name = "", title
	}
	role := &rbacv1.ClusterRole{ObjectMeta: defaultMeta(namespace, name)}
	for _, line := range lines {
		words := strings.Fields(line)
		switch keyword, bindingName, _ := strings.Cut(words[0], "="); keyword {
		case "joins":
			role.Labels[aggregatePrefix+words[1]] = "true"
		case "gathers":
			role.AggregationRule = &rbacv1.AggregationRule{
				ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregatePrefix + words[1]: "true"}}},
			}
		case "bound":
			objects = append(objects, readBinding(defaultMeta(namespace, cmp.Or(bindingName, name)), name, words[1:]))
		case "events":
			role.Rules = append(role.Rules, readRule([]string{"create,patch,update", "core,events.k8s.io", "events"}))
		default:
			role.Rules = append(role.Rules, readRule(words))
		}
	}
	if namespaced {
		return append(objects, &rbacv1.Role{ObjectMeta: role.ObjectMeta, Rules: role.Rules})
	}
	return append(objects, role)
}

func readRule(words []string) rbacv1.PolicyRule {
	list := func(text string) []string { return strings.Split(text, ",") }
	rule := rbacv1.PolicyRule{Verbs: list(verbWords.Replace(words[0]))}
	if len(words) == 2 {
		rule.NonResourceURLs = list(words[1])
		return rule
	}
	rule.APIGroups, rule.Resources = list(strings.TrimPrefix(words[1], "core")), list(words[2])
	if len(words) > 3 {
		rule.ResourceNames = list(words[3])
	}
	return rule
}

func readBinding(meta metav1.ObjectMeta, role string, words []string) object.Object {
	var subjects []rbacv1.Subject
	for _, word := range words {
		switch kind, name, _ := strings.Cut(word, "="); kind {
		case "user":
			subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.UserKind, APIGroup: rbacv1.GroupName, Name: name})
		case "group":
			subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.GroupKind, APIGroup: rbacv1.GroupName, Name: name})
		default:
			subjects = append(subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: name})
		}
	}
	if meta.Namespace != "" {
		return &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: role}}
	}
	return &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role}}
}

// Mend returns a copy of found with whatever it lacks of a default, unless its owner has
// opted out of that. It takes nothing away. It returns nil if found binds another role,
// and so must be replaced.
func Mend(found, want object.Object) object.Object {
	if found.GetAnnotations()[rbacv1.AutoUpdateAnnotationKey] == "false" {
		return found
	}
	if binding, is := bindingOf(found); is {
		if wanted, _ := bindingOf(want); wanted.role != binding.role {
			return nil
		}
	}
	mended := object.Copy(found)
	mended.SetLabels(overlay(want.GetLabels(), found.GetLabels()))
	mended.SetAnnotations(overlay(want.GetAnnotations(), found.GetAnnotations()))
	switch obj := mended.(type) {
	case *rbacv1.Role:
		obj.Rules = withRules(obj.Rules, want.(*rbacv1.Role).Rules)
	case *rbacv1.ClusterRole:
		obj.Rules = withRules(obj.Rules, want.(*rbacv1.ClusterRole).Rules)
		obj.AggregationRule = cmp.Or(obj.AggregationRule, want.(*rbacv1.ClusterRole).AggregationRule)
	case *rbacv1.RoleBinding:
		obj.Subjects = withSubjects(obj.Subjects, want.(*rbacv1.RoleBinding).Subjects)
	case *rbacv1.ClusterRoleBinding:
		obj.Subjects = withSubjects(obj.Subjects, want.(*rbacv1.ClusterRoleBinding).Subjects)
	}
	return mended
}

func overlay(under, over map[string]string) map[string]string {
	merged := maps.Clone(under)
	maps.Copy(merged, over)
	return merged
}

func withRules(have, want []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	_, missing := validation.Covers(have, want)
	return append(have, missing...)
}

func withSubjects(have, want []rbacv1.Subject) []rbacv1.Subject {
	for _, subject := range want {
		if !slices.Contains(have, subject) {
			have = append(have, subject)
		}
	}
	return have
}

// Package rbac decides by roles and bindings. It finds a user's bindings through indexes, so
// that a decision costs the same however many others there are.
package rbac

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// The collections that decide.
var (
	Roles               = rbacv1.Resource("roles")
	ClusterRoles        = rbacv1.Resource("clusterroles")
	RoleBindings        = rbacv1.Resource("rolebindings")
	ClusterRoleBindings = rbacv1.Resource("clusterrolebindings")
)

// Everything is what an administrator holds.
var Everything = []rbacv1.PolicyRule{
	{Verbs: []string{"*"}, APIGroups: []string{"*"}, Resources: []string{"*"}},
	{Verbs: []string{"*"}, NonResourceURLs: []string{"*"}},
}

// binding is a RoleBinding, or a ClusterRoleBinding if it has no namespace.
type binding struct {
	object.Key
	role     rbacv1.RoleRef
	subjects []rbacv1.Subject
}

func bindingOf(obj object.Object) (b binding, is bool) {
	switch obj := obj.(type) {
	case *rbacv1.RoleBinding:
		return binding{object.KeyOf(obj), obj.RoleRef, obj.Subjects}, true
	case *rbacv1.ClusterRoleBinding:
		return binding{object.KeyOf(obj), obj.RoleRef, obj.Subjects}, true
	}
	return b, false
}

func subjectIndex(groups bool) *object.Index {
	return &object.Index{Values: func(obj object.Object) (names []string) {
		b, _ := bindingOf(obj)
		for _, subject := range b.subjects {
			switch {
			case groups != (subject.Kind == rbacv1.GroupKind):
			case subject.Kind == rbacv1.ServiceAccountKind:
				names = append(names, auth.Account(object.Key{Namespace: cmp.Or(subject.Namespace, b.Namespace), Name: subject.Name}).Name)
			default:
				names = append(names, subject.Name)
			}
		}
		return names
	}}
}

var byUser, byGroup = subjectIndex(false), subjectIndex(true)

// Authorizer reads the roles and bindings as they are at each decision.
type Authorizer struct{ Cluster object.Reader }

// grant is a binding that reaches a user, by name or through a group.
type grant struct {
	binding
	group string
}

// grants yields what reaches a user in a namespace, the cluster-wide bindings first.
func (z Authorizer) grants(user *auth.User, namespace string) iter.Seq[grant] {
	return func(yield func(grant) bool) {
		visit := func(bindings object.Resource, q object.Query, group string) bool {
			for _, obj := range z.Cluster.List(bindings, q) {
				if b, _ := bindingOf(obj); !yield(grant{b, group}) {
					return false
				}
			}
			return true
		}
		within := func(bindings object.Resource, namespace string) bool {
			return visit(bindings, object.Query{Namespace: namespace, Index: byUser, Value: user.Name}, "") &&
				!slices.ContainsFunc(user.Groups, func(group string) bool {
					return !visit(bindings, object.Query{Namespace: namespace, Index: byGroup, Value: group}, group)
				})
		}
		if within(ClusterRoleBindings, "") && namespace != "" {
			within(RoleBindings, namespace)
		}
	}
}

// RulesOf returns the rules of the role that a binding in a namespace refers to.
func (z Authorizer) RulesOf(role rbacv1.RoleRef, namespace string) ([]rbacv1.PolicyRule, error) {
	if role.Kind == "ClusterRole" {
		if found, is := z.Cluster.Get(ClusterRoles, object.Key{Name: role.Name}).(*rbacv1.ClusterRole); is {
			return found.Rules, nil
		}
	} else if found, is := z.Cluster.Get(Roles, object.Key{Namespace: namespace, Name: role.Name}).(*rbacv1.Role); is {
		return found.Rules, nil
	}
	return nil, fmt.Errorf("%s.%s %q not found", strings.ToLower(role.Kind), rbacv1.GroupName, role.Name)
}

// Authorize implements auth.Authorizer. It never denies: rules only add.
func (z Authorizer) Authorize(_ context.Context, a auth.Action) auth.Decision {
	var broken []error
	resource := a.ResourcePath()
	for g := range z.grants(a.User, a.Key.Namespace) {
		rules, err := z.RulesOf(g.role, g.Namespace)
		if err != nil {
			broken = append(broken, err)
		}
		for i := range rules {
			if allows(&rules[i], &a, resource) {
				return auth.Decision{Allowed: true, Reason: g.explain(a.User)}
			}
		}
	}
	if len(broken) > 0 {
		return auth.Decision{Reason: "RBAC: " + utilerrors.NewAggregate(broken).Error()}
	}
	return auth.Decision{}
}

func (g grant) explain(user *auth.User) string {
	kind, name := "ClusterRoleBinding", g.Name
	if g.Namespace != "" {
		kind, name = "RoleBinding", g.Name+"/"+g.Namespace
	}
	subjectKind, subject := rbacv1.UserKind, user.Name
	if g.group != "" {
		subjectKind, subject = rbacv1.GroupKind, g.group
	} else if account, is := auth.AccountOf(user.Name); is {
		subjectKind, subject = rbacv1.ServiceAccountKind, account.Name+"/"+account.Namespace
	}
	return `RBAC: allowed by ` + kind + ` "` + name + `" of ` + g.role.Kind + ` "` + g.role.Name + `" to ` + subjectKind + ` "` + subject + `"`
}

// Rules returns all that a user holds in a namespace. The error names roles that are bound
// but missing, and leaves the rules good.
func (z Authorizer) Rules(user *auth.User, namespace string) (held []rbacv1.PolicyRule, err error) {
	var broken []error
	seen := map[object.Key]bool{}
	for g := range z.grants(user, namespace) {
		if !seen[g.Key] {
			seen[g.Key] = true
			rules, err := z.RulesOf(g.role, g.Namespace)
			held, broken = append(held, rules...), append(broken, err)
		}
	}
	return held, utilerrors.NewAggregate(broken)
}

// Allows reports whether any of the rules covers an action, wherever that is.
func Allows(rules []rbacv1.PolicyRule, a auth.Action) bool {
	resource := a.ResourcePath()
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool { return allows(&rule, &a, resource) })
}

func allows(rule *rbacv1.PolicyRule, a *auth.Action, resource string) bool {
	switch {
	case !names(rule.Verbs, a.Verb):
		return false
	case a.Path != "" && resource == "":
		return slices.ContainsFunc(rule.NonResourceURLs, func(path string) bool {
			return path == a.Path || strings.HasSuffix(path, "*") && strings.HasPrefix(a.Path, strings.TrimRight(path, "*"))
		})
	case !names(rule.APIGroups, a.Resource.Group), len(rule.ResourceNames) > 0 && !slices.Contains(rule.ResourceNames, a.Key.Name):
		return false
	}
	return names(rule.Resources, resource) || a.Subresource != "" && slices.Contains(rule.Resources, "*/"+a.Subresource)
}

func names(list []string, word string) bool {
	return slices.Contains(list, word) || slices.Contains(list, "*")
}

// Package escalation keeps users from handing out rights that they do not hold.
package escalation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/component-helpers/auth/rbac/validation"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/rbac"
	"github.com/proa-project/proa/internal/object"
)

// These bound the work of a comparison. A few long lists multiply to billions of rights, and
// each right is sought among all the words of the rules that are held.
const (
	maxRights      = 100_000
	maxComparisons = 100_000_000
)

// Check is a validating step. It holds whichever authorizers are on.
func Check(ctx context.Context, r *admission.Request) error {
	if r.Resource.Group != rbacv1.GroupName || r.Object == nil || r.User.In(auth.GroupMasters) || onlyCollected(r.Object, r.Old) {
		return nil
	}
	switch obj := r.Object.(type) {
	case *rbacv1.Role:
		return checkRole(ctx, r, obj.Rules, false)
	case *rbacv1.ClusterRole:
		old, _ := r.Old.(*rbacv1.ClusterRole)
		return checkRole(ctx, r, obj.Rules, aggregates(obj) || aggregates(old))
	case *rbacv1.RoleBinding:
		return checkBinding(ctx, r, obj.RoleRef)
	case *rbacv1.ClusterRoleBinding:
		return checkBinding(ctx, r, obj.RoleRef)
	}
	return nil
}

// onlyCollected reports whether an update changes no more than the garbage collector would.
func onlyCollected(obj, old object.Object) bool {
	if old == nil {
		return false
	}
	rest := object.Shallow(obj)
	rest.SetOwnerReferences(old.GetOwnerReferences())
	rest.SetFinalizers(old.GetFinalizers())
	rest.SetManagedFields(old.GetManagedFields())
	return object.Equal(rest, old)
}

func aggregates(role *rbacv1.ClusterRole) bool {
	return role != nil && role.AggregationRule != nil && len(role.AggregationRule.ClusterRoleSelectors) > 0
}

func checkRole(ctx context.Context, r *admission.Request, rules []rbacv1.PolicyRule, aggregated bool) error {
	escalate := auth.Action{User: r.User, Verb: "escalate", Resource: r.Resource, Version: r.Kind.Version, Key: r.Key}
	if r.Cluster.Authorize(ctx, escalate).Allowed {
		return nil
	}
	if err := mustHold(r, rules); err != nil {
		return apierrors.NewForbidden(r.Resource, r.Key.Name, err)
	}
	if aggregated && mustHold(r, rbac.Everything) != nil { // its selectors could gather any rule
		return apierrors.NewForbidden(r.Resource, r.Key.Name, errors.New("must have cluster-admin privileges to use the aggregationRule"))
	}
	return nil
}

func checkBinding(ctx context.Context, r *admission.Request, role rbacv1.RoleRef) error {
	bind := auth.Action{User: r.User, Verb: "bind", Resource: rbac.Roles, Version: "*", Key: object.Key{Namespace: r.Key.Namespace, Name: role.Name}}
	if role.Kind == "ClusterRole" {
		bind.Resource = rbac.ClusterRoles
	}
	if r.Cluster.Authorize(ctx, bind).Allowed {
		return nil
	}
	rules, err := rbac.Authorizer{Cluster: r.Cluster}.RulesOf(role, r.Key.Namespace)
	if err != nil {
		return apierrors.NewNotFound(bind.Resource, role.Name)
	}
	if err := mustHold(r, rules); err != nil {
		return apierrors.NewForbidden(r.Resource, r.Key.Name, err)
	}
	return nil
}

func mustHold(r *admission.Request, rules []rbacv1.PolicyRule) error {
	held, broken := rbac.Authorizer{Cluster: r.Cluster}.Rules(r.User, r.Key.Namespace)
	if rights := countRights(rules); rights > maxRights || rights*countWords(held) > maxComparisons {
		return fmt.Errorf("the rules grant %.0f rights, too many to compare with those of user %q: that takes the escalate or bind verb", rights, r.User.Name)
	}
	covered, missing := validation.Covers(held, rules)
	if covered {
		return nil
	}
	text := fmt.Sprintf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:\n%s", r.User.Name, r.User.Groups, describe(missing))
	if broken != nil {
		text += fmt.Sprintf("; resolution errors: [%v]", broken)
	}
	return errors.New(text)
}

func countRights(rules []rbacv1.PolicyRule) (count float64) {
	for _, rule := range rules {
		objects := float64(len(rule.APIGroups)) * float64(len(rule.Resources)) * float64(max(1, len(rule.ResourceNames)))
		count += float64(len(rule.Verbs)) * (objects + float64(len(rule.NonResourceURLs)))
	}
	return count
}

func countWords(rules []rbacv1.PolicyRule) (count float64) {
	for _, rule := range rules {
		count += float64(len(rule.Verbs) + len(rule.APIGroups) + len(rule.Resources) + len(rule.ResourceNames) + len(rule.NonResourceURLs))
	}
	return count
}

// describe gives a line to each target, with the verbs that are missing for it.
func describe(single []rbacv1.PolicyRule) string {
	verbs := map[string][]string{}
	for _, rule := range single {
		target := fmt.Sprintf("NonResourceURLs:%q", rule.NonResourceURLs)
		if len(rule.NonResourceURLs) == 0 {
			target = fmt.Sprintf("APIGroups:%q, Resources:%q", rule.APIGroups, rule.Resources)
		}
		if len(rule.ResourceNames) > 0 {
			target += fmt.Sprintf(", ResourceNames:%q", rule.ResourceNames)
		}
		verbs[target] = append(verbs[target], rule.Verbs...)
	}
	var lines []string
	for target, missing := range verbs {
		lines = append(lines, fmt.Sprintf("{%s, Verbs:%q}", target, missing))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

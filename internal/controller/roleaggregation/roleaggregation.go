// Package roleaggregation fills a ClusterRole that has an aggregation rule with the rules of
// the roles that it selects.
package roleaggregation

import (
	"encoding/json"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var aggregating = object.Query{Value: "yes", Index: &object.Index{Values: func(obj object.Object) []string {
	if obj.(*rbacv1.ClusterRole).AggregationRule == nil {
		return nil
	}
	return []string{"yes"}
}}}

// Run is the controller.
func Run(env *loop.Env) {
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		role := client.Get[*rbacv1.ClusterRole](env, key)
		if role == nil || role.AggregationRule == nil {
			return loop.Plan{}
		}
		filled := object.Shallow(role)
		if filled.Rules = gather(role, client.List[*rbacv1.ClusterRole](env, object.Query{})); object.Equal(filled.Rules, role.Rules) {
			return loop.Plan{}
		}
		return loop.Do(loop.Write(client.Update(filled)))
	})
	loop.Watch(env, client.Scope{}, func(old, role *rbacv1.ClusterRole) {
		for _, whole := range client.List[*rbacv1.ClusterRole](env, aggregating) {
			selects := func(selector metav1.LabelSelector) bool { return matches(selector, old) || matches(selector, role) }
			if whole.Name == loop.Latest(old, role).Name || slices.ContainsFunc(whole.AggregationRule.ClusterRoleSelectors, selects) {
				queue.Add(object.KeyOf(whole))
			}
		}
	})
}

func matches(selector metav1.LabelSelector, role *rbacv1.ClusterRole) bool {
	if role == nil {
		return false
	}
	if len(selector.MatchExpressions) == 0 {
		return labels.ValidatedSetSelector(selector.MatchLabels).Matches(labels.Set(role.Labels))
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	return err == nil && parsed.Matches(labels.Set(role.Labels))
}

// gather returns each rule once, in the order of the selectors and then of the roles' names.
func gather(whole *rbacv1.ClusterRole, roles []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	seen := map[string]bool{}
	for _, selector := range whole.AggregationRule.ClusterRoleSelectors {
		for _, part := range roles {
			if part.Name == whole.Name || !matches(selector, part) {
				continue
			}
			for _, rule := range part.Rules {
				spelled, _ := json.Marshal(rule) // it holds only strings
				if !seen[string(spelled)] {
					seen[string(spelled)], rules = true, append(rules, rule)
				}
			}
		}
	}
	return rules
}

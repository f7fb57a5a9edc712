package kinds

import (
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/object"
)

// Role grants verbs on resources in one namespace.
var Role = define(Info{
	Group: rbacv1.GroupName, Version: "v1", Kind: "Role", Plural: "roles", Namespaced: true, CreateOnUpdate: true,
}, Rules[*rbacv1.Role]{
	PrepareCreate:  func(role *rbacv1.Role, _ time.Time) { fill.NilIfEmpty(&role.Rules) },
	PrepareUpdate:  func(role, _ *rbacv1.Role) { fill.NilIfEmpty(&role.Rules) },
	ValidateCreate: validateRole,
	ValidateUpdate: revalidate(validateRole, nil),
	Columns:        createdColumns,
	Row:            createdRow[*rbacv1.Role],
})

// ClusterRole grants verbs on resources anywhere, or wherever it is bound.
var ClusterRole = define(Info{
	Group: rbacv1.GroupName, Version: "v1", Kind: "ClusterRole", Plural: "clusterroles", CreateOnUpdate: true,
}, Rules[*rbacv1.ClusterRole]{
	PrepareCreate:  func(role *rbacv1.ClusterRole, _ time.Time) { fill.NilIfEmpty(&role.Rules) },
	PrepareUpdate:  func(role, _ *rbacv1.ClusterRole) { fill.NilIfEmpty(&role.Rules) },
	ValidateCreate: validateClusterRole,
	ValidateUpdate: revalidate(validateClusterRole, nil),
	Columns:        createdColumns,
	Row:            createdRow[*rbacv1.ClusterRole],
})

// createdColumns and createdRow make the table of a kind that has nothing more to show.
var createdColumns = columns{nameColumn, {Name: "Created At", Type: "date", Description: ageColumn.Description}}

func createdRow[T object.Object](obj T, _ time.Time) metav1.TableRow {
	return row(obj.GetName(), obj.GetCreationTimestamp().UTC().Format(time.RFC3339))
}

func isRBACName(name string, _ bool) []string { return content.IsPathSegmentName(name) }

func validateRole(role *rbacv1.Role) field.ErrorList {
	errs := checkMeta(&role.ObjectMeta, namespaced, isRBACName)
	checkPolicyRules(&errs, role.Rules, namespaced)
	return errs.List
}

func validateClusterRole(role *rbacv1.ClusterRole) field.ErrorList {
	errs := checkMeta(&role.ObjectMeta, clusterScoped, isRBACName)
	checkPolicyRules(&errs, role.Rules, clusterScoped)
	if role.AggregationRule == nil {
		return errs.List
	}
	list, selectors := field.NewPath("aggregationRule", "clusterRoleSelectors"), role.AggregationRule.ClusterRoleSelectors
	if len(selectors) == 0 {
		errs.Required(list, "at least one clusterRoleSelector required if aggregationRule is non-nil")
	}
	for i := range selectors {
		errs.Selector(list.Index(i), &selectors[i])
		if _, err := metav1.LabelSelectorAsSelector(&selectors[i]); err != nil {
			errs.Invalid(list.Index(i), nil, "invalid label selector.")
		}
	}
	return errs.List
}

func checkPolicyRules(errs *check.Errors, rules []rbacv1.PolicyRule, inNamespace bool) {
	for i, rule := range rules {
		at := field.NewPath("rules").Index(i)
		if len(rule.Verbs) == 0 {
			errs.Required(at.Child("verbs"), "verbs must contain at least one value")
		}
		if urls := rule.NonResourceURLs; len(urls) > 0 {
			if inNamespace {
				errs.Invalid(at.Child("nonResourceURLs"), urls, "namespaced rules cannot apply to non-resource URLs")
			}
			if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
				errs.Invalid(at.Child("nonResourceURLs"), urls, "rules cannot apply to both regular resources and non-resource URLs")
			}
			continue
		}
		if len(rule.APIGroups) == 0 {
			errs.Required(at.Child("apiGroups"), "resource rules must supply at least one api group")
		}
		if len(rule.Resources) == 0 {
			errs.Required(at.Child("resources"), "resource rules must supply at least one resource")
		}
	}
}

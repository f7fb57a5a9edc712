package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// ResourceQuota bounds what a namespace uses in total.
var ResourceQuota = define(Info{
	Version: "v1", Kind: "ResourceQuota", Plural: "resourcequotas", ShortNames: []string{"quota"}, Namespaced: true, ReturnsDeleted: true,
}, Rules[*corev1.ResourceQuota]{
	Default:        func(q *corev1.ResourceQuota) { fill.Millis(q.Spec.Hard, q.Status.Hard, q.Status.Used) },
	PrepareCreate:  func(q *corev1.ResourceQuota, _ time.Time) { q.Status = corev1.ResourceQuotaStatus{} },
	PrepareUpdate:  func(q, old *corev1.ResourceQuota) { q.Status = old.Status },
	ValidateCreate: validateResourceQuota,
	ValidateUpdate: revalidate(validateResourceQuota, func(errs *check.Errors, q, old *corev1.ResourceQuota) {
		if !sets.New(q.Spec.Scopes...).Equal(sets.New(old.Spec.Scopes...)) {
			errs.Invalid(specPath.Child("scopes"), q.Spec.Scopes, apivalidation.FieldImmutableErrorMsg)
		}
	}),
	Subresources: statusSubresource(func(q, old *corev1.ResourceQuota) { q.Spec = old.Spec }, func(q, old *corev1.ResourceQuota) field.ErrorList {
		errs := checkMetaUpdate(&q.ObjectMeta, &old.ObjectMeta)
		checkQuotaAmounts(&errs, statusPath.Child("hard"), q.Status.Hard)
		checkQuotaAmounts(&errs, statusPath.Child("used"), q.Status.Used)
		return errs.List
	}),
	Columns: columns{nameColumn, column("Request", "What is used of each quota on requests."), column("Limit", "What is used of each quota on limits."), ageColumn},
	Row: func(q *corev1.ResourceQuota, now time.Time) metav1.TableRow {
		cells := map[bool][]string{}
		for _, name := range slices.Sorted(maps.Keys(q.Status.Hard)) {
			onLimits := strings.HasPrefix(string(name), "limits.")
			cells[onLimits] = append(cells[onLimits], fmt.Sprintf("%s: %s/%s", name, check.Amount(q.Status.Used[name]), check.Amount(q.Status.Hard[name])))
		}
		return row(q.Name, strings.Join(cells[false], ", "), strings.Join(cells[true], ", "), age(q.CreationTimestamp, now))
	},
})

func checkQuotaAmounts(errs *check.Errors, list *field.Path, amounts corev1.ResourceList) {
	for name, amount := range amounts {
		at := list.Key(string(name))
		errs.Add(podspec.ValidateResourceName(at, name)...)
		if !strings.Contains(string(name), "/") && !isQuotaResource(name) {
			errs.Invalid(at, name, "must be a standard resource for quota")
		}
		errs.Quantity(at, name, amount)
	}
}

func isQuotaResource(name corev1.ResourceName) bool {
	return name != corev1.ResourceStorage && !strings.Contains(string(name), "/") && len(podspec.ValidateResourceName(nil, name)) == 0
}

func validateResourceQuota(q *corev1.ResourceQuota) field.ErrorList {
	errs := checkCoreMeta(&q.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	checkQuotaAmounts(&errs, specPath.Child("hard"), q.Spec.Hard)
	at := specPath.Child("scopes")
	checkQuotaScopes(&errs, at, at, q.Spec.Scopes, q.Spec.Hard)
	if q.Spec.ScopeSelector == nil {
		return errs.List
	}
	at = specPath.Child("scopeSelector", "matchExpressions")
	var scopes []corev1.ResourceQuotaScope
	for _, match := range q.Spec.ScopeSelector.MatchExpressions {
		scopes = append(scopes, match.ScopeName)
		if valueless := []corev1.ResourceQuotaScope{
			"BestEffort", "NotBestEffort", "Terminating", "NotTerminating", "CrossNamespacePodAffinity",
		}; slices.Contains(valueless, match.ScopeName) && match.Operator != corev1.ScopeSelectorOpExists {
			errs.Invalid(at.Child("operator"), match.Operator, "must be 'Exists' when scope is any of ResourceQuotaScopeTerminating, ResourceQuotaScopeNotTerminating, "+
				"ResourceQuotaScopeBestEffort, ResourceQuotaScopeNotBestEffort or ResourceQuotaScopeCrossNamespacePodAffinity")
		}
		switch match.Operator {
		case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
			if len(match.Values) == 0 {
				errs.Required(at.Child("values"), "must be at least one value when `operator` is 'In' or 'NotIn' for scope selector")
			}
		case corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist:
			if len(match.Values) > 0 {
				errs.Invalid(at.Child("values"), match.Values, "must be no value when `operator` is 'Exist' or 'DoesNotExist' for scope selector")
			}
		default:
			errs.Invalid(at.Child("operator"), match.Operator, "not a valid selector operator")
		}
	}
	checkQuotaScopes(&errs, at, at.Child("scopeName"), scopes, q.Spec.Hard)
	return errs.List
}

func checkQuotaScopes(errs *check.Errors, at, nameAt *field.Path, scopes []corev1.ResourceQuotaScope, hard corev1.ResourceList) {
	for _, scope := range scopes {
		var counted []corev1.ResourceName
		switch scope {
		case "Terminating", "NotTerminating", "NotBestEffort", "PriorityClass", "CrossNamespacePodAffinity":
			counted = []corev1.ResourceName{"pods", "cpu", "memory", "limits.cpu", "limits.memory", "requests.cpu", "requests.memory"}
		case "BestEffort":
			counted = []corev1.ResourceName{"pods"}
		case "VolumeAttributesClass":
			counted = []corev1.ResourceName{"persistentvolumeclaims", "requests.storage"}
		default:
			errs.Invalid(nameAt, scope, "unsupported scope")
			continue
		}
		for name := range hard {
			if isQuotaResource(name) && !slices.Contains(counted, name) {
				errs.Invalid(at, scopes, "unsupported scope applied to resource")
				break
			}
		}
	}
	for _, scope := range []corev1.ResourceQuotaScope{"BestEffort", "Terminating"} {
		if slices.Contains(scopes, scope) && slices.Contains(scopes, "Not"+scope) {
			errs.Invalid(at, scopes, "conflicting scopes")
		}
	}
}

package kinds

import (
	"cmp"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// PodDisruptionBudget limits how many of some Pods may be evicted at once.
var PodDisruptionBudget = define(Info{
	Group: "policy", Version: "v1", Kind: "PodDisruptionBudget", Plural: "poddisruptionbudgets", ShortNames: []string{"pdb"}, Namespaced: true, NeedsResourceVersion: true,
}, Rules[*policyv1.PodDisruptionBudget]{
	PrepareCreate: func(b *policyv1.PodDisruptionBudget, _ time.Time) {
		b.Generation, b.Status = 1, policyv1.PodDisruptionBudgetStatus{}
	},
	PrepareUpdate: func(b, old *policyv1.PodDisruptionBudget) {
		b.Status = old.Status
		countChange(&b.ObjectMeta, &b.Spec, &old.Spec)
	},
	ValidateCreate: validateBudget,
	ValidateUpdate: revalidate(validateBudget, nil),
	Subresources: statusSubresource(func(b, old *policyv1.PodDisruptionBudget) { b.Spec = old.Spec }, func(b, old *policyv1.PodDisruptionBudget) field.ErrorList {
		errs, s := checkMetaUpdate(&b.ObjectMeta, &old.ObjectMeta), &b.Status
		errs.Conditions(statusPath.Child("conditions"), s.Conditions)
		check.NotNegative(&errs, statusPath.Child("disruptionsAllowed"), s.DisruptionsAllowed)
		check.NotNegative(&errs, statusPath.Child("currentHealthy"), s.CurrentHealthy)
		check.NotNegative(&errs, statusPath.Child("desiredHealthy"), s.DesiredHealthy)
		check.NotNegative(&errs, statusPath.Child("expectedPods"), s.ExpectedPods)
		return errs.List
	}),
	Columns: columns{
		nameColumn, column("Min Available", "How many Pods must stay available."), column("Max Unavailable", "How many Pods may be unavailable."),
		countColumn("Allowed Disruptions", "How many Pods may be evicted now."), ageColumn,
	},
	Row: func(b *policyv1.PodDisruptionBudget, now time.Time) metav1.TableRow {
		absent := new(intstr.FromString("N/A"))
		return row(b.Name, cmp.Or(b.Spec.MinAvailable, absent).String(), cmp.Or(b.Spec.MaxUnavailable, absent).String(),
			int64(b.Status.DisruptionsAllowed), age(b.CreationTimestamp, now))
	},
})

func validateBudget(b *policyv1.PodDisruptionBudget) field.ErrorList {
	errs, spec := checkMeta(&b.ObjectMeta, namespaced, isPathSegment), &b.Spec
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		errs.Invalid(specPath, spec, "minAvailable and maxUnavailable cannot be both set")
	}
	if spec.MinAvailable != nil {
		checkShareOfPods(&errs, specPath.Child("minAvailable"), *spec.MinAvailable)
	}
	if spec.MaxUnavailable != nil {
		checkShareOfPods(&errs, specPath.Child("maxUnavailable"), *spec.MaxUnavailable)
	}
	errs.Selector(specPath.Child("selector"), spec.Selector)
	check.OptionalOneOf(&errs, specPath.Child("unhealthyPodEvictionPolicy"), spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
	return errs.List
}

// SetDisruptionAllowed makes the condition agree with the status, or tell of a failure to
// work that out. The slice that the status had is left as it was.
func SetDisruptionAllowed(status *policyv1.PodDisruptionBudgetStatus, failure error, now time.Time) {
	condition := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
		ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
	}
	if failure != nil {
		condition.Reason, condition.Message = policyv1.SyncFailedReason, failure.Error()
	} else if status.DisruptionsAllowed > 0 {
		condition.Status, condition.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
	}
	status.Conditions = slices.Clone(status.Conditions)
	meta.SetStatusCondition(&status.Conditions, condition) //nolint:forbidigo // it is given the time
}

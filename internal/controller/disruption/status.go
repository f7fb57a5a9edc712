package disruption

import (
	"maps"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/kinds"
)

// patience is how long a Pod that is about to be deleted may take to show it.
const patience = 2 * time.Minute

// needsScale reports whether a budget is relative to the size that the Pods' controllers want.
func needsScale(spec *policyv1.PodDisruptionBudgetSpec) bool {
	return spec.MaxUnavailable != nil || spec.MinAvailable != nil && spec.MinAvailable.Type == intstr.String
}

// targets returns how many Pods there should be, and how many must be healthy.
func targets(spec *policyv1.PodDisruptionBudgetSpec, pods, scale int) (expected, desired int) {
	share := func(amount *intstr.IntOrString) int {
		n, _ := intstr.GetScaledValueFromIntOrPercent(amount, scale, true) // validation refuses the rest
		return n
	}
	switch {
	case spec.MaxUnavailable != nil:
		return scale, max(0, scale-share(spec.MaxUnavailable))
	case needsScale(spec):
		return scale, share(spec.MinAvailable)
	case spec.MinAvailable != nil:
		return pods, share(spec.MinAvailable)
	}
	return 0, 0
}

// statusOf also names the evicted Pods that were never deleted, and says when the next will
// be given up on.
func statusOf(budget *policyv1.PodDisruptionBudget, t *tally, scale int, now time.Time) (status policyv1.PodDisruptionBudgetStatus, stayed []string, next time.Time) {
	status = policyv1.PodDisruptionBudgetStatus{
		ObservedGeneration: budget.Generation, Conditions: budget.Status.Conditions, DisruptedPods: map[string]metav1.Time{},
	}
	healthy := t.healthy
	for _, name := range slices.Sorted(maps.Keys(budget.Status.DisruptedPods)) {
		at := budget.Status.DisruptedPods[name]
		pod, exists := t.members[name]
		switch due := at.Add(patience); {
		case !exists || pod.deleted || t.carriedOut[name].Time.Equal(at.Time):
		case !now.Before(due):
			stayed = append(stayed, name)
		default:
			if status.DisruptedPods[name] = at; pod.healthy {
				healthy--
			}
			if next.IsZero() || due.Before(next) {
				next = due
			}
		}
	}
	expected, desired := targets(&budget.Spec, len(t.members), scale)
	status.ExpectedPods, status.DesiredHealthy, status.CurrentHealthy = int32(expected), int32(desired), int32(healthy)
	if expected > 0 {
		status.DisruptionsAllowed = int32(max(0, healthy-desired))
	}
	kinds.SetDisruptionAllowed(&status, nil, now)
	return status, stayed, next
}

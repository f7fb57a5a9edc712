package jobspec

import (
	"fmt"
	"math"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// Holds reports whether a condition of a Job is true.
func Holds(status *batchv1.JobStatus, condition batchv1.JobConditionType) bool {
	return slices.ContainsFunc(status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == condition && c.Status == corev1.ConditionTrue
	})
}

// Ending returns the Complete or Failed condition of a Job that has finished, or nil.
func Ending(status *batchv1.JobStatus) *batchv1.JobCondition {
	for i := range status.Conditions {
		if c := &status.Conditions[i]; c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return c
		}
	}
	return nil
}

// CheckStatus holds every controller of Jobs to the same life cycle.
func CheckStatus(errs *check.Errors, job, previous *batchv1.Job) {
	at, s, old := field.NewPath("status"), &job.Status, &previous.Status
	check.NotNegative(errs, at.Child("active"), s.Active)
	check.NotNegative(errs, at.Child("succeeded"), s.Succeeded)
	check.NotNegative(errs, at.Child("failed"), s.Failed)
	check.NotNegativeIfSet(errs, at.Child("ready"), s.Ready)
	check.NotNegativeIfSet(errs, at.Child("terminating"), s.Terminating)
	if s.Ready != nil && *s.Ready > s.Active && (s.Active != old.Active || !ptr.Equal(s.Ready, old.Ready)) {
		errs.Invalid(at.Child("ready"), *s.Ready, "cannot set more ready pods than active")
	}
	if s.Failed < old.Failed {
		errs.Invalid(at.Child("failed"), s.Failed, "cannot decrease the failed counter")
	}
	// An elastic Job forgets the indexes that it was scaled down past.
	if elastic := IsIndexed(&job.Spec) && ptr.Equal(job.Spec.Completions, job.Spec.Parallelism); !elastic && s.Succeeded < old.Succeeded {
		errs.Invalid(at.Child("succeeded"), s.Succeeded, "cannot decrease the succeeded counter")
	}
	if old.CompletionTime != nil && !old.CompletionTime.Equal(s.CompletionTime) {
		errs.Invalid(at.Child("completionTime"), s.CompletionTime, "field is immutable")
	}
	resuming := Holds(old, batchv1.JobSuspended) && !Holds(s, batchv1.JobSuspended)
	if old.StartTime != nil && !old.StartTime.Equal(s.StartTime) && !*job.Spec.Suspend && !resuming {
		errs.Required(at.Child("startTime"), "startTime cannot be removed for unsuspended job")
	}
	checkUncounted(errs, at.Child("uncountedTerminatedPods"), s.UncountedTerminatedPods)
	if s.CompletedIndexes != old.CompletedIndexes || !ptr.Equal(s.FailedIndexes, old.FailedIndexes) {
		checkIndexLists(errs, at, job)
	}
	checkConditions(errs, at.Child("conditions"), job, old)
	checkEnding(errs, at, job)
}

func checkUncounted(errs *check.Errors, at *field.Path, pods *batchv1.UncountedTerminatedPods) {
	if pods == nil {
		return
	}
	seen := sets.Set[string]{}
	for i, uid := range slices.Concat(pods.Succeeded, pods.Failed) {
		item := at.Child("succeeded").Index(i)
		if i >= len(pods.Succeeded) {
			item = at.Child("failed").Index(i - len(pods.Succeeded))
		}
		if uid == "" {
			errs.Invalid(item, uid, "must not be empty")
		} else if check.Repeats(seen, string(uid)) {
			errs.Duplicate(item, uid)
		}
	}
}

func checkIndexLists(errs *check.Errors, at *field.Path, job *batchv1.Job) {
	parse := func(name, text string) []span {
		spans, err := parseIndexes(text, ptr.Deref(job.Spec.Completions, math.MaxInt32))
		if err != nil {
			errs.Invalid(at.Child(name), text, fmt.Sprintf("error parsing %s: %v", name, err))
		}
		return spans
	}
	completed, failed := job.Status.CompletedIndexes, ptr.Deref(job.Status.FailedIndexes, "")
	if completed != "" && !IsIndexed(&job.Spec) {
		errs.Invalid(at.Child("completedIndexes"), completed, "cannot set non-empty completedIndexes when non-indexed completion mode")
	}
	if job.Status.FailedIndexes != nil && job.Spec.BackoffLimitPerIndex == nil {
		errs.Invalid(at.Child("failedIndexes"), failed, "cannot set non-null failedIndexes when backoffLimitPerIndex is null")
	}
	if overlap(parse("completedIndexes", completed), parse("failedIndexes", failed)) {
		errs.Invalid(at.Child("failedIndexes"), failed, "failedIndexes and completedIndexes overlap")
	}
}

func checkConditions(errs *check.Errors, at *field.Path, job *batchv1.Job, old *batchv1.JobStatus) {
	const complete, failed, failing, succeeding = batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet
	s := &job.Status
	refuse := func(format string, args ...any) {
		errs.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, args...))
	}
	for _, final := range []batchv1.JobConditionType{complete, failed, failing, succeeding} {
		if Holds(old, final) && !Holds(s, final) {
			refuse("cannot disable the terminal %s=True condition", final)
		}
	}
	for _, pair := range [][2]batchv1.JobConditionType{{complete, failed}, {complete, failing}, {succeeding, failed}, {succeeding, failing}} {
		if Holds(s, pair[0]) && Holds(s, pair[1]) {
			refuse("cannot set %s=True and %s=true conditions", pair[0], pair[1])
		}
	}
	for _, pair := range [][2]batchv1.JobConditionType{{failed, failing}, {complete, succeeding}} {
		if Holds(s, pair[0]) && !Holds(s, pair[1]) {
			refuse("cannot set %s=True condition without the %s=true condition", pair[0], pair[1])
		}
	}
}

func checkEnding(errs *check.Errors, at *field.Path, job *batchv1.Job) {
	s := &job.Status
	switch complete, end := Holds(s, batchv1.JobComplete), s.CompletionTime; {
	case complete && end == nil:
		errs.Required(at.Child("completionTime"), "completionTime is required for Complete jobs")
	case !complete && end != nil:
		errs.Invalid(at.Child("completionTime"), end, "cannot set completionTime when there is no Complete=True condition")
	}
	if s.CompletionTime.Before(s.StartTime) {
		errs.Invalid(at.Child("completionTime"), s.CompletionTime, "must be equal to or after `startTime`")
	}
	if !Holds(s, batchv1.JobComplete) && !Holds(s, batchv1.JobFailed) {
		return
	}
	if s.Active > 0 {
		errs.Invalid(at.Child("active"), s.Active, "active>0 is invalid for finished job")
	}
	if ptr.Deref(s.Terminating, 0) > 0 {
		errs.Invalid(at.Child("terminating"), s.Terminating, "terminating>0 is invalid for finished job")
	}
	if neverRan := *job.Spec.Suspend && ptr.Deref(job.Spec.Completions, 1) == 0; s.StartTime == nil && !neverRan {
		errs.Required(at.Child("startTime"), "startTime is required for finished job")
	}
	if pods := s.UncountedTerminatedPods; pods != nil && len(pods.Failed)+len(pods.Succeeded) > 0 {
		errs.Invalid(at.Child("uncountedTerminatedPods"), pods, "must be empty for finished job")
	}
}

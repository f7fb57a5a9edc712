package job

import (
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds/jobspec"
	"github.com/proa-project/proa/internal/loop"
)

func (r *review) holds(condition batchv1.JobConditionType) bool {
	return jobspec.Holds(&r.status, condition)
}

// concluded reports whether the outcome is known. It never changes again.
func (r *review) concluded() bool {
	return r.holds(batchv1.JobFailureTarget) || r.holds(batchv1.JobSuccessCriteriaMet)
}

// stamp has the precision that the API keeps.
func (r *review) stamp() *metav1.Time { return &metav1.Time{Time: r.now.Truncate(time.Second)} }

func placeOf(status *batchv1.JobStatus, condition batchv1.JobConditionType) int {
	return slices.IndexFunc(status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == condition })
}

func (r *review) set(kind batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) {
	c := batchv1.JobCondition{Type: kind, Status: status, Reason: reason, Message: message, LastProbeTime: *r.stamp(), LastTransitionTime: *r.stamp()}
	if i := placeOf(&r.status, kind); i >= 0 {
		r.status.Conditions[i] = c
	} else {
		r.status.Conditions = append(r.status.Conditions, c)
	}
}

func (r *review) followSuspension() {
	switch wanted, shown := *r.spec.Suspend, r.holds(batchv1.JobSuspended); {
	case wanted && !shown:
		r.set(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended")
	case !wanted && shown:
		r.set(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed")
		r.status.StartTime = r.stamp()
	case !wanted && r.status.StartTime == nil:
		r.status.StartTime = r.stamp()
	}
}

// conclude sets the interim condition of a Job whose outcome has become known.
func (r *review) conclude() {
	if limit := r.spec.ActiveDeadlineSeconds; limit != nil && !*r.spec.Suspend {
		r.wakeAt = r.status.StartTime.Add(seconds(*limit))
	}
	if reason, message := r.whyFailed(r.wakeAt); reason != "" {
		r.set(batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message)
	} else if reason, message := r.whySucceeded(); reason != "" {
		r.set(batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, reason, message)
	} else {
		return
	}
	r.wakeAt = time.Time{}
}

func (r *review) whyFailed(deadline time.Time) (reason, message string) {
	limit, givenUp := int(*r.spec.BackoffLimit), r.givenUp.count()
	restartsInPlace := r.spec.Template.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	switch {
	case r.fatal != "":
		return batchv1.JobReasonPodFailurePolicy, r.fatal
	case !deadline.IsZero() && !r.now.Before(deadline):
		return batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline"
	case r.failed > limit || restartsInPlace && r.pods.restarts >= max(limit, 1):
		return batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit"
	case r.spec.MaxFailedIndexes != nil && givenUp > int(*r.spec.MaxFailedIndexes):
		return batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes"
	case givenUp > 0 && givenUp+r.succeeded >= r.completions:
		return batchv1.JobReasonFailedIndexes, "Job has failed indexes"
	}
	return "", ""
}

func (r *review) whySucceeded() (reason, message string) {
	if rule := metRule(r.spec.SuccessPolicy, r.completed, r.completions); rule >= 0 {
		return batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", rule)
	}
	needed := r.completions
	if r.spec.Completions == nil {
		needed = 1
	}
	if r.succeeded >= needed && len(r.pods.active) == 0 {
		return batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods"
	}
	return "", ""
}

// finish adds the terminal condition, once every Pod has stopped and been counted.
func (r *review) finish() {
	if !r.concluded() || !r.pods.empty() {
		return
	}
	if r.status.StartTime == nil {
		r.status.StartTime = r.stamp()
	}
	interim, terminal := batchv1.JobFailureTarget, batchv1.JobFailed
	if !r.holds(interim) {
		interim, terminal = batchv1.JobSuccessCriteriaMet, batchv1.JobComplete
		if r.status.CompletionTime = r.stamp(); r.status.CompletionTime.Before(r.status.StartTime) {
			r.status.CompletionTime = r.status.StartTime // the clock was set back
		}
	}
	cause := r.status.Conditions[placeOf(&r.status, interim)]
	r.set(terminal, corev1.ConditionTrue, cause.Reason, cause.Message)
}

// news returns the events that go with the new status.
func (r *review) news() (events []loop.Event) {
	if before, now := jobspec.Holds(&r.job.Status, batchv1.JobSuspended), r.holds(batchv1.JobSuspended); now && !before {
		events = append(events, loop.Normal(r.job, "Suspended", "Job suspended"))
	} else if before && !now {
		events = append(events, loop.Normal(r.job, "Resumed", "Job resumed"))
	}
	if r.holds(batchv1.JobComplete) {
		if r.spec.Completions != nil && r.status.Succeeded > *r.spec.Completions {
			events = append(events, loop.Warning(r.job, "TooManySucceededPods", "Too many succeeded pods running after completion count reached"))
		}
		events = append(events, loop.Normal(r.job, "Completed", "Job completed"))
	} else if r.holds(batchv1.JobFailed) {
		cause := r.status.Conditions[placeOf(&r.status, batchv1.JobFailed)]
		events = append(events, loop.Warning(r.job, cause.Reason, "%s", cause.Message))
	}
	return events
}

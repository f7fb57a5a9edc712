package cronjob

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds/jobspec"
	"github.com/proa-project/proa/internal/loop"
)

// marks are the latest start and success among some Jobs.
type marks struct{ scheduled, succeeded time.Time }

func (m marks) with(cronJob string, job *batchv1.Job) marks {
	m.scheduled = later(m.scheduled, scheduledAt(cronJob, job))
	if end := job.Status.CompletionTime; end != nil {
		m.succeeded = later(m.succeeded, end.Time)
	}
	return m
}

func raised(shown *metav1.Time, to time.Time) *metav1.Time {
	if to.IsZero() || shown != nil && !to.After(shown.Time) {
		return shown
	}
	return &metav1.Time{Time: to.UTC()}
}

// statusOf works the status out from the Jobs themselves, so that nothing is lost if the
// controller stops after creating one. A Job that was made by hand is never listed as active.
func statusOf(cronJob *batchv1.CronJob, jobs []*batchv1.Job, seen marks) (status batchv1.CronJobStatus, news []loop.Event) {
	unmet := slices.Clone(cronJob.Status.Active)
	for _, job := range jobs {
		seen = seen.with(cronJob.Name, job)
		i := slices.IndexFunc(unmet, func(ref corev1.ObjectReference) bool { return ref.UID == job.UID })
		switch end := jobspec.Ending(&job.Status); {
		case i >= 0 && end != nil:
			news = append(news, loop.Normal(cronJob, "SawCompletedJob", "Saw completed job: %s, condition: %s", job.Name, end.Type))
		case i >= 0:
			status.Active = append(status.Active, unmet[i])
		case end == nil && job.DeletionTimestamp == nil && !scheduledAt(cronJob.Name, job).IsZero():
			status.Active = append(status.Active, corev1.ObjectReference{
				APIVersion: "batch/v1", Kind: "Job", Namespace: job.Namespace, Name: job.Name, UID: job.UID, ResourceVersion: job.ResourceVersion,
			})
		}
		if i >= 0 {
			unmet = slices.Delete(unmet, i, i+1)
		}
	}
	status.LastScheduleTime = raised(cronJob.Status.LastScheduleTime, seen.scheduled)
	status.LastSuccessfulTime = raised(cronJob.Status.LastSuccessfulTime, seen.succeeded)
	replaced := cronJob.Spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent && status.LastScheduleTime != cronJob.Status.LastScheduleTime
	for _, ref := range unmet {
		if !replaced {
			news = append(news, loop.Normal(cronJob, "MissingJob", "Active job went missing: %s", ref.Name))
		}
	}
	return status, news
}

// pastLimit returns the oldest of the Jobs that ended one way, all but the last few.
func pastLimit(jobs []*batchv1.Job, ending batchv1.JobConditionType, keep int32) []*batchv1.Job {
	ended := slices.DeleteFunc(slices.Clone(jobs), func(job *batchv1.Job) bool {
		return job.DeletionTimestamp != nil || !jobspec.Holds(&job.Status, ending)
	})
	began := func(job *batchv1.Job) time.Time { return cmp.Or(job.Status.StartTime, &job.CreationTimestamp).Time }
	slices.SortStableFunc(ended, func(a, b *batchv1.Job) int { return began(a).Compare(began(b)) })
	return ended[:max(0, len(ended)-int(keep))]
}

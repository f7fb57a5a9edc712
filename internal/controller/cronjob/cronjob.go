// Package cronjob starts the Jobs of each CronJob on time, and trims those that have finished.
package cronjob

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/kinds/jobspec"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

type controller struct {
	env   *loop.Env
	queue *loop.Queue[object.Key]
	// seen covers the Jobs that were deleted before their CronJob's status could tell of them.
	seen         map[types.UID]marks
	skippedUntil map[types.UID]time.Time
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, seen: map[types.UID]marks{}, skippedUntil: map[types.UID]time.Time{}}
	c.queue = loop.NewQueue(env, c.decide)
	loop.Watch(env, client.Scope{}, func(old, cronJob *batchv1.CronJob) {
		if cronJob == nil {
			delete(c.seen, old.UID)
			delete(c.skippedUntil, old.UID)
		}
		c.queue.Add(object.KeyOf(loop.Latest(old, cronJob)))
	})
	loop.Watch(env, client.Scope{}, c.jobChanged)
}

func (c *controller) jobChanged(old, job *batchv1.Job) {
	for _, version := range [...]*batchv1.Job{old, job} {
		cronJob := c.ownerOf(version)
		if cronJob == nil {
			continue
		}
		c.seen[cronJob.UID] = c.seen[cronJob.UID].with(cronJob.Name, version)
		c.queue.Add(object.KeyOf(cronJob))
		if old == nil && jobspec.Ending(&job.Status) == nil && scheduledAt(cronJob.Name, job).IsZero() {
			c.env.Record(loop.Warning(cronJob, "UnexpectedJob", "Saw a job that the controller did not create or forgot: %s", job.Name))
		}
	}
}

func (c *controller) ownerOf(job *batchv1.Job) *batchv1.CronJob {
	if job == nil {
		return nil
	}
	if ref := metav1.GetControllerOfNoCopy(job); ref != nil && ref.Kind == "CronJob" {
		if cronJob := client.Get[*batchv1.CronJob](c.env, object.Key{Namespace: job.Namespace, Name: ref.Name}); cronJob != nil && cronJob.UID == ref.UID {
			return cronJob
		}
	}
	return nil
}

func (c *controller) decide(key object.Key) loop.Plan {
	cronJob := client.Get[*batchv1.CronJob](c.env, key)
	if cronJob == nil || cronJob.DeletionTimestamp != nil {
		return loop.Plan{}
	}
	jobs := slices.DeleteFunc(client.List[*batchv1.Job](c.env, client.Owned(cronJob)), func(job *batchv1.Job) bool {
		return !metav1.IsControlledBy(job, cronJob)
	})
	// The status comes first, so that no Job is trimmed before it shows there.
	if status, news := statusOf(cronJob, jobs, c.seen[cronJob.UID]); !object.Equal(&status, &cronJob.Status) {
		updated := object.Shallow(cronJob)
		updated.Status = status
		var events []loop.Step
		for _, event := range news {
			events = append(events, loop.Record(event))
		}
		return loop.Do(loop.Write(client.UpdateStatus(updated))).Then(events...)
	}
	delete(c.seen, cronJob.UID)
	trim := c.delete(cronJob, slices.Concat(
		pastLimit(jobs, batchv1.JobComplete, *cronJob.Spec.SuccessfulJobsHistoryLimit),
		pastLimit(jobs, batchv1.JobFailed, *cronJob.Spec.FailedJobsHistoryLimit),
	))
	// Trimming shares the first stage, so that neither it nor a new Job waits for the other.
	plan := c.start(cronJob, jobs)
	if len(plan.Stages) == 0 {
		return plan.Then(trim...)
	}
	plan.Stages[0] = append(plan.Stages[0], trim...)
	return plan
}

func (c *controller) start(cronJob *batchv1.CronJob, jobs []*batchv1.Job) loop.Plan {
	if *cronJob.Spec.Suspend {
		return loop.Plan{}
	}
	times, err := consult(cronJob, c.skippedUntil[cronJob.UID], c.env.Now())
	if err != nil {
		return loop.Do(loop.Record(loop.Warning(cronJob, "InvalidSchedule", "invalid schedule: %s : %v", cronJob.Spec.Schedule, err)))
	}
	if !times.skippedUntil.IsZero() {
		c.skippedUntil[cronJob.UID] = times.skippedUntil
		c.env.Record(loop.Warning(cronJob, "TooManyMissedTimes",
			"too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew"))
	}
	plan, name := loop.Plan{WakeAt: times.next}, jobName(cronJob.Name, times.due)
	// A schedule such as "@every 10s" has several starts to a name, of which one is made.
	if times.due.IsZero() || slices.ContainsFunc(jobs, func(job *batchv1.Job) bool { return job.Name == name }) {
		return plan
	}
	active := slices.DeleteFunc(slices.Clone(jobs), func(job *batchv1.Job) bool {
		return !slices.ContainsFunc(cronJob.Status.Active, func(ref corev1.ObjectReference) bool { return ref.UID == job.UID })
	})
	switch policy := cronJob.Spec.ConcurrencyPolicy; {
	case policy == batchv1.ForbidConcurrent && len(active) > 0:
		return plan.Then(loop.Record(loop.Normal(cronJob, "JobAlreadyActive",
			"Not starting job because prior execution is running and concurrency policy is Forbid")))
	case policy == batchv1.ReplaceConcurrent:
		plan = plan.Then(c.delete(cronJob, active)...)
	}
	return plan.Then(c.create(cronJob, times.due))
}

func (c *controller) create(cronJob *batchv1.CronJob, start time.Time) loop.Step {
	template := &cronJob.Spec.JobTemplate
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cronJob.Namespace, Name: jobName(cronJob.Name, start), Labels: template.Labels,
			Annotations:     labels.Merge(template.Annotations, labels.Set{batchv1.CronJobScheduledTimestampAnnotation: start.Format(time.RFC3339)}),
			OwnerReferences: []metav1.OwnerReference{adoption.Reference(cronJob)},
		},
		Spec: template.Spec,
	}
	return loop.Write(client.Create(job)).Done(func(result client.Result) {
		if result.Err == nil {
			c.env.Record(loop.Normal(cronJob, "SuccessfulCreate", "Created job %s", job.Name))
		} else if workload.Refused(result.Err) {
			c.env.Record(loop.Warning(cronJob, "FailedCreate", "Error creating job: %v", result.Err))
		}
	})
}

func (c *controller) delete(cronJob *batchv1.CronJob, jobs []*batchv1.Job) (steps []loop.Step) {
	for _, job := range jobs {
		write := client.DeleteWith(job, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
		steps = append(steps, loop.Write(write).Done(func(result client.Result) {
			if result.Err == nil {
				c.env.Record(loop.Normal(cronJob, "SuccessfulDelete", "Deleted job %s", job.Name))
			} else if workload.Refused(result.Err) {
				c.env.Record(loop.Warning(cronJob, "FailedDelete", "Deleted job: %v", result.Err))
			}
		}))
	}
	return steps
}

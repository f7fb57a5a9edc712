package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
)

func (q *inquiry) job(job *batchv1.Job) []Problem {
	all := q.ownedPods(job.UID, job.Namespace)
	failed := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed })
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobSuccessCriteriaMet:
			return nil
		case condition.Type == batchv1.JobSuspended:
			return via(job, "suspended", q.stopped(job, fmt.Sprintf("%v is suspended.", refTo(job)), patch(job, false, "spec", "suspend")))
		case condition.Type == batchv1.JobFailed && condition.Reason == batchv1.JobReasonDeadlineExceeded:
			more := tree{"activeDeadlineSeconds": 2 * ptr.Deref(job.Spec.ActiveDeadlineSeconds, 0)}
			problem := Problem{
				Cause: JobDeadline, Summary: fmt.Sprintf("The Job was stopped after its activeDeadlineSeconds of %d.", ptr.Deref(job.Spec.ActiveDeadlineSeconds, 0)),
				Fixes: []Fix{fix("Run it again with twice the time.", remakeJob(job, more)...)},
			}
			if problem.Evidence = q.neverStarted(job); problem.Evidence != nil {
				problem.Cause, problem.Summary = NotStarting, problem.Summary+" Its Pod had not even started."
				problem.Fixes = []Fix{fix("Mend what the event names, and then run it again.", remakeJob(job, tree{})...)}
			}
			return at(job, "failed", problem)
		case condition.Type == batchv1.JobFailed:
			if problems := q.pods(failed); problems != nil {
				return via(job, "failed: "+condition.Reason, alsoFixed(problems, fix("If the fault has passed, run the Job again.", remakeJob(job, tree{})...)))
			}
			return at(job, "failed", Problem{
				Cause: JobFailed, Summary: "The Job has failed, and the Pods that could tell why are gone.", Evidence: nonEmpty(condition.Reason + ": " + condition.Message),
				Fixes: []Fix{fix("Run it again, with restartPolicy Never, so that failed Pods stay.", remakeJob(job, nested(corev1.RestartPolicyNever, "template", "spec", "restartPolicy"))...)},
			})
		}
	}
	problems := q.members(job)
	switch {
	case problems != nil || job.Status.Active > 0:
	case len(failed) > 1 && job.Status.Succeeded == 0:
		problems = q.pods(failed)
	default:
		if problems = q.uncreated(job, 1); problems == nil && job.Status.StartTime == nil && q.longSince(lastChange(job)) {
			problems = unattended(job)
		}
	}
	return via(job, fmt.Sprintf("%d succeeded, %d failed", job.Status.Succeeded, job.Status.Failed), problems)
}

// neverStarted returns what held up a Job's last Pod, which is gone, if that started no container.
func (q *inquiry) neverStarted(job *batchv1.Job) []string {
	created := q.event(job, "", "SuccessfulCreate")
	if created == nil {
		return q.quote(q.event(job, "", "FailedCreate"))
	}
	events := q.eventsAbout(Ref{Kind: "Pod", Namespace: job.Namespace, Name: created.Message[strings.LastIndex(created.Message, " ")+1:]})
	if slices.ContainsFunc(events, func(event *corev1.Event) bool { return event.Reason == "Started" }) {
		return nil
	}
	// Of those about a pull, the fullest has the cause.
	if warnings := slices.DeleteFunc(events, func(event *corev1.Event) bool { return event.Type != corev1.EventTypeWarning }); len(warnings) > 0 {
		return q.quote(slices.MaxFunc(warnings, func(a, b *corev1.Event) int { return cmp.Compare(len(a.Message), len(b.Message)) }))
	}
	return nil
}

func (q *inquiry) cronJob(cronJob *batchv1.CronJob) []Problem {
	if ptr.Deref(cronJob.Spec.Suspend, false) {
		return via(cronJob, "suspended", q.stopped(cronJob, fmt.Sprintf("%v is suspended.", refTo(cronJob)), patch(cronJob, false, "spec", "suspend")))
	}
	var problems []Problem
	jobs := client.List[*batchv1.Job](q, client.Owned(cronJob))
	slices.SortStableFunc(jobs, func(a, b *batchv1.Job) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for i, job := range jobs {
		if i == 0 || job.Status.Active > 0 {
			problems = append(problems, q.explain(job)...)
		}
	}
	last := ptr.Deref(cronJob.Status.LastScheduleTime, cronJob.CreationTimestamp).Time
	if event := q.event(cronJob, "", "FailedCreate"); event != nil && !lastSeen(event).Before(last) && problems == nil {
		problems = q.refused(cronJob, event.Message, 1)
	}
	if len(cronJob.Status.Active) > 0 && cronJob.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent {
		q.note("%v starts no Job while %s runs.", refTo(cronJob), cronJob.Status.Active[0].Name)
	}
	return via(cronJob, "last started "+q.since(last)+" ago", problems)
}

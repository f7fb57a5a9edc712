package cronjob

import (
	"fmt"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

// mostMisses is how many starts may have been missed for the last to be made up.
const mostMisses = 100

// timetable is where a CronJob stands in its schedule. Its times are in the schedule's zone.
type timetable struct {
	// due is the start to make now, and next the first to come. Each is zero if there is none.
	due, next time.Time
	// skippedUntil is set if too many starts were missed: none up to then is to be made up.
	skippedUntil time.Time
}

// consult looks at the starts that come after the last one, and after skippedUntil.
func consult(cronJob *batchv1.CronJob, skippedUntil, now time.Time) (timetable, error) {
	zone, err := time.LoadLocation(ptr.Deref(cronJob.Spec.TimeZone, "UTC")) // package kinds links the database
	if err != nil {
		return timetable{}, err
	}
	schedule, err := cron.ParseStandard(cronJob.Spec.Schedule)
	if err != nil {
		return timetable{}, err
	}
	since := later(ptr.Deref(cronJob.Status.LastScheduleTime, cronJob.CreationTimestamp).Time, skippedUntil)
	if deadline := cronJob.Spec.StartingDeadlineSeconds; deadline != nil && float64(*deadline) < now.Sub(since).Seconds() {
		since = now.Add(-time.Duration(*deadline) * time.Second)
	}
	t := timetable{next: schedule.Next(since.In(zone))}
	for missed := 0; !t.next.IsZero() && !t.next.After(now); missed++ {
		if missed == mostMisses {
			// A start of this very second has not been missed.
			t.due, t.skippedUntil = time.Time{}, now.Add(-time.Second)
			t.next = schedule.Next(t.skippedUntil.In(zone))
		} else {
			t.due, t.next = t.next, schedule.Next(t.next)
		}
	}
	if t.next.IsZero() && t.due.IsZero() {
		return t, fmt.Errorf("it names no time in the five years after %s", since.UTC().Format(time.DateOnly))
	}
	return t, nil
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// jobName is the same for every attempt at one start, so that only one can succeed.
func jobName(cronJob string, start time.Time) string {
	return fmt.Sprintf("%s-%d", cronJob, start.Unix()/60)
}

// scheduledAt is zero for a Job that was not started by the CronJob's schedule.
func scheduledAt(cronJob string, job *batchv1.Job) time.Time {
	start, err := time.Parse(time.RFC3339, job.Annotations[batchv1.CronJobScheduledTimestampAnnotation])
	if err != nil || job.Name != jobName(cronJob, start) {
		return time.Time{}
	}
	return start
}

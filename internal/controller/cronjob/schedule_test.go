package cronjob

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestConsult(t *testing.T) {
	const layout, berlin = "01-02 15:04", "Europe/Berlin"
	at := func(text string) time.Time {
		parsed, err := time.Parse("2006-"+layout, "2030-"+text)
		if err != nil {
			t.Fatal(err)
		}
		return parsed
	}
	shown := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(layout)
	}
	for _, c := range []struct {
		name, schedule, zone string
		deadline             int64
		last, now, due, next string
	}{
		{"not yet", "0 * * * *", "UTC", 0, "01-01 00:00", "01-01 00:59", "", "01-01 01:00"},
		{"the latest miss", "0 * * * *", "UTC", 0, "01-01 00:00", "01-01 05:30", "01-01 05:00", "01-01 06:00"},
		{"past the deadline", "0 * * * *", "UTC", 600, "01-01 00:00", "01-01 05:30", "", "01-01 06:00"},
		{"a deadline of centuries", "0 * * * *", "UTC", 1 << 62, "01-01 00:00", "01-01 05:30", "01-01 05:00", "01-01 06:00"},
		{"100 misses", "0 * * * *", "UTC", 0, "01-01 00:00", "01-05 04:30", "01-05 04:00", "01-05 05:00"},
		{"101 misses", "0 * * * *", "UTC", 0, "01-01 00:00", "01-05 05:30", "", "01-05 06:00"},
		{"on time after many", "0 * * * *", "UTC", 0, "01-01 00:00", "02-01 00:00", "02-01 00:00", "02-01 01:00"},
		{"few within the deadline", "0 * * * *", "UTC", 3600, "01-01 00:00", "02-01 00:30", "02-01 00:00", "02-01 01:00"},
		{"into summer time", "0 9 * * *", berlin, 0, "03-29 08:00", "03-30 08:00", "03-30 08:00", "03-31 07:00"},
		{"an hour that is left out", "30 2 * * *", berlin, 0, "03-30 01:30", "03-31 12:00", "", "04-01 00:30"},
		{"an hour that comes twice", "30 2 * * *", berlin, 0, "10-26 00:30", "10-27 00:30", "10-27 00:30", "10-27 01:30"},
		{"an interval", "@every 90m", "UTC", 0, "01-01 00:10", "01-01 02:00", "01-01 01:40", "01-01 03:10"},
		{"never", "0 0 31 2 *", "UTC", 0, "01-01 00:00", "01-01 00:00", "", ""},
	} {
		cronJob := &batchv1.CronJob{
			Spec: batchv1.CronJobSpec{Schedule: c.schedule, TimeZone: &c.zone}, Status: batchv1.CronJobStatus{LastScheduleTime: &metav1.Time{Time: at(c.last)}},
		}
		if c.deadline > 0 {
			cronJob.Spec.StartingDeadlineSeconds = &c.deadline
		}
		got, err := consult(cronJob, time.Time{}, at(c.now))
		if shown(got.due) != c.due || shown(got.next) != c.next || (err != nil) != (c.next == "") {
			t.Errorf("%s: due %q, next %q, error %v", c.name, shown(got.due), shown(got.next), err)
		}
	}
}

package kinds

import (
	"path"
	"strings"
	"time"
	_ "time/tzdata" // which zones exist must not depend on the host

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/jobspec"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// CronJob starts Jobs on a schedule.
var CronJob = define(Info{
	Group: "batch", Version: "v1", Kind: "CronJob", Plural: "cronjobs", ShortNames: []string{"cj"}, Categories: []string{"all"}, Namespaced: true,
}, Rules[*batchv1.CronJob]{
	Default: func(c *batchv1.CronJob) {
		fill.Zero(&c.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		fill.Nil(&c.Spec.Suspend, false)
		fill.Nil(&c.Spec.SuccessfulJobsHistoryLimit, 3)
		fill.Nil(&c.Spec.FailedJobsHistoryLimit, 1)
		jobspec.DefaultTemplate(&c.Spec.JobTemplate.Spec)
	},
	PrepareCreate: func(c *batchv1.CronJob, _ time.Time) {
		c.Generation, c.Status = 1, batchv1.CronJobStatus{}
		podspec.DropDisabled(&c.Spec.JobTemplate.Spec.Template.Spec)
	},
	PrepareUpdate: func(c, old *batchv1.CronJob) {
		c.Status = old.Status
		podspec.DropDisabled(&c.Spec.JobTemplate.Spec.Template.Spec)
		countChange(&c.ObjectMeta, &c.Spec, &old.Spec)
	},
	ValidateCreate: validateCronJob,
	ValidateUpdate: revalidate(validateCronJob, nil),
	Warnings: func(c, old *batchv1.CronJob) (warnings []string) {
		if old == nil {
			warnings = hostnameWarnings(c.Name, "Pod names and hostnames")
		}
		if specIsNew(c, old) {
			warnings = append(warnings, jobspec.Warnings(specPath.Child("jobTemplate", "spec"), &c.Spec.JobTemplate.Spec)...)
		}
		return warnings
	},
	Subresources: statusSubresource(func(c, old *batchv1.CronJob) { c.Spec = old.Spec }, func(c, old *batchv1.CronJob) field.ErrorList {
		return checkMetaUpdate(&c.ObjectMeta, &old.ObjectMeta).List
	}),
	Columns: append(columns{
		nameColumn, column("Schedule", "When Jobs start."), column("Timezone", "The time zone of the schedule."),
		flagColumn("Suspend", "Whether new Jobs are held back."), countColumn("Active", "How many Jobs are running."),
		column("Last Schedule", "When a Job last started."), ageColumn,
	}, templateColumns...),
	Row: func(c *batchv1.CronJob, now time.Time) metav1.TableRow {
		job, last, suspended := &c.Spec.JobTemplate.Spec, none, "False"
		if c.Status.LastScheduleTime != nil {
			last = age(*c.Status.LastScheduleTime, now)
		}
		if *c.Spec.Suspend {
			suspended = "True"
		}
		return workloadRow(&job.Template, job.Selector,
			c.Name, c.Spec.Schedule, ptr.Deref(c.Spec.TimeZone, none), suspended, int64(len(c.Status.Active)), last, age(c.CreationTimestamp, now))
	},
})

func validateCronJob(c *batchv1.CronJob) field.ErrorList {
	errs, spec := checkCoreMeta(&c.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain), &c.Spec
	if len(c.Name) > 52 { // the names of its Jobs are eleven longer, and are label values
		errs.Invalid(metadataPath.Child("name"), c.Name, "must be no more than 52 characters")
	}
	errs.RequiredText(specPath.Child("schedule"), spec.Schedule, isSchedule)
	if spec.TimeZone != nil {
		errs.Text(specPath.Child("timeZone"), *spec.TimeZone, isTimeZone)
	}
	check.OneOf(&errs, specPath.Child("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	check.NotNegativeIfSet(&errs, specPath.Child("startingDeadlineSeconds"), spec.StartingDeadlineSeconds)
	check.NotNegativeIfSet(&errs, specPath.Child("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit)
	check.NotNegativeIfSet(&errs, specPath.Child("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit)
	at, job := specPath.Child("jobTemplate", "spec"), &spec.JobTemplate.Spec
	jobspec.Check(&errs, at, job)
	if job.Selector != nil {
		errs.Invalid(at.Child("selector"), job.Selector, "`selector` will be auto-generated")
	}
	if ptr.Deref(job.ManualSelector, false) {
		errs.Add(field.NotSupported(at.Child("manualSelector"), true, []string{"nil", "false"}))
	}
	return errs.List
}

func isSchedule(schedule string) []string {
	// This comes first because the parser panics on a zone with nothing after it.
	if strings.Contains(schedule, "TZ") {
		return []string{"cannot use TZ or CRON_TZ in schedule, use timeZone field instead"}
	}
	if _, err := cron.ParseStandard(schedule); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func isTimeZone(name string) []string {
	switch {
	case name == "":
		return []string{"timeZone must be nil or non-empty string"}
	case strings.EqualFold(name, "Local"):
		return []string{"timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"}
	}
	if _, err := time.LoadLocation(name); err != nil || path.Clean(name) != name {
		return []string{"unknown time zone " + name}
	}
	return nil
}

package kinds

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/jobspec"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// Job runs Pods until enough of them succeed.
var Job = define(Info{
	Group: "batch", Version: "v1", Kind: "Job", Plural: "jobs", Categories: []string{"all"}, Namespaced: true, OrphansByDefault: true,
}, Rules[*batchv1.Job]{
	Default: func(job *batchv1.Job) {
		jobspec.Default(&job.Spec)
		if len(job.Labels) == 0 && len(job.Spec.Template.Labels) > 0 {
			job.Labels = job.Spec.Template.Labels // the same map, which generateJobSelector looks for
		}
	},
	PrepareCreate: func(job *batchv1.Job, _ time.Time) {
		job.Generation, job.Status = 1, batchv1.JobStatus{}
		podspec.DropDisabled(&job.Spec.Template.Spec)
		if !*job.Spec.ManualSelector {
			generateJobSelector(job)
		}
	},
	PrepareUpdate: func(job, old *batchv1.Job) {
		job.Status = old.Status
		podspec.DropDisabled(&job.Spec.Template.Spec)
		countChange(&job.ObjectMeta, &job.Spec, &old.Spec)
	},
	ValidateCreate: validateNewJob,
	ValidateUpdate: revalidate(validateJob, func(errs *check.Errors, job, old *batchv1.Job) {
		checkGeneratedLabels(errs, job, old)
		jobspec.CheckUpdate(errs, job, old)
	}),
	Warnings: func(job, old *batchv1.Job) (warnings []string) {
		if old == nil {
			warnings = hostnameWarnings(job.Name, "Pod names and hostnames")
		}
		if specIsNew(job, old) {
			warnings = append(warnings, jobspec.Warnings(specPath, &job.Spec)...)
		}
		return warnings
	},
	Subresources: statusSubresource(func(job, old *batchv1.Job) { job.Spec = old.Spec }, func(job, old *batchv1.Job) field.ErrorList {
		errs := checkMetaUpdate(&job.ObjectMeta, &old.ObjectMeta)
		jobspec.CheckStatus(&errs, job, old)
		return errs.List
	}),
	Columns: append(columns{
		nameColumn, column("Status", "How the Job stands."), column("Completions", "How many of the wanted Pods have succeeded."),
		column("Duration", "How long the Job has run."), ageColumn,
	}, templateColumns...),
	Row: jobRow,
	Fields: map[string]func(*batchv1.Job) string{
		"status.successful": func(job *batchv1.Job) string { return strconv.Itoa(int(job.Status.Succeeded)) },
	},
})

// generatedJobLabels tie Pods to their Job, under the present keys and the original ones.
func generatedJobLabels(job *batchv1.Job) labels.Set {
	uid := string(job.UID)
	return labels.Set{"controller-uid": uid, "job-name": job.Name, batchv1.ControllerUidLabel: uid, batchv1.JobNameLabel: job.Name}
}

func generateJobSelector(job *batchv1.Job) {
	template, generated := &job.Spec.Template, generatedJobLabels(job)
	// A Job that has no labels of its own follows its template's.
	follows := len(job.Labels) == 0 || reflect.ValueOf(job.Labels).UnsafePointer() == reflect.ValueOf(template.Labels).UnsafePointer()
	template.Labels = labels.Merge(generated, template.Labels)
	if follows {
		job.Labels = maps.Clone(template.Labels)
	}
	fill.Nil(&job.Spec.Selector, metav1.LabelSelector{})
	job.Spec.Selector.MatchLabels = labels.Merge(labels.Set{batchv1.ControllerUidLabel: string(job.UID)}, job.Spec.Selector.MatchLabels)
}

func validateJob(job *batchv1.Job) field.ErrorList {
	meta, generated := job.ObjectMeta, generatedJobLabels(job)
	if maps.Equal(meta.Labels, generated) {
		meta.Labels = nil // the writer gave none, and the template's are checked below
	}
	errs, spec := checkCoreMeta(&meta, namespaced, apivalidation.NameIsDNSSubdomain), &job.Spec
	jobspec.Check(&errs, specPath, spec)
	at, labelsAt := specPath.Child("selector"), specPath.Child("template", "metadata", "labels")
	if spec.Selector == nil {
		errs.Required(at, "")
	}
	errs.Selector(at, spec.Selector)
	selector, err := metav1.LabelSelectorAsSelector(spec.Selector)
	if err == nil && !selector.Matches(labels.Set(spec.Template.Labels)) {
		errs.Invalid(labelsAt, spec.Template.Labels, "`selector` does not match template `labels`")
	}
	if err == nil && spec.Selector != nil && !*spec.ManualSelector && !selector.Matches(generated) {
		errs.Invalid(at, spec.Selector, "`selector` not auto-generated")
	}
	return errs.List
}

// checkGeneratedLabels asks for the present keys only if the Job is new or has had them.
func checkGeneratedLabels(errs *check.Errors, job, old *batchv1.Job) {
	spec, generated := &job.Spec, generatedJobLabels(job)
	if *spec.ManualSelector || spec.Selector == nil {
		return
	}
	if old != nil && !labels.Set(old.Spec.Template.Labels).Has(batchv1.ControllerUidLabel) {
		delete(generated, batchv1.ControllerUidLabel)
		delete(generated, batchv1.JobNameLabel)
	}
	for _, key := range slices.Sorted(maps.Keys(generated)) {
		at, detail := specPath.Child("template", "metadata", "labels").Key(key), fmt.Sprintf("must be '%s'", generated[key])
		if value, set := spec.Template.Labels[key]; !set {
			errs.Required(at, detail)
		} else if value != generated[key] {
			errs.Invalid(at, spec.Template.Labels, detail)
		}
	}
}

func validateNewJob(job *batchv1.Job) field.ErrorList {
	errs, spec := check.Errors{List: validateJob(job)}, &job.Spec
	checkGeneratedLabels(&errs, job, nil)
	if completions := ptr.Deref(spec.Completions, 0); jobspec.IsIndexed(spec) && completions > 0 {
		if last := fmt.Sprintf("%s-%d", job.Name, completions-1); len(content.IsDNS1123Label(last)) > 0 {
			errs.Invalid(metadataPath.Child("name"), job.Name, "will not able to create pod with invalid DNS label: "+last)
		}
	}
	return errs.List
}

func jobRow(job *batchv1.Job, now time.Time) metav1.TableRow {
	s, state := &job.Status, "Running"
	for _, condition := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget, batchv1.JobSuspended, batchv1.JobFailed, batchv1.JobComplete} {
		if jobspec.Holds(s, condition) {
			state = string(condition)
		}
	}
	if job.DeletionTimestamp != nil && !jobspec.Holds(s, batchv1.JobComplete) && !jobspec.Holds(s, batchv1.JobFailed) {
		state = "Terminating"
	}
	completions := fmt.Sprintf("%d/%d", s.Succeeded, ptr.Deref(job.Spec.Completions, 1))
	if job.Spec.Completions == nil && *job.Spec.Parallelism > 1 {
		completions += fmt.Sprintf(" of %d", *job.Spec.Parallelism)
	}
	var took string
	if s.StartTime != nil {
		took = age(*s.StartTime, ptr.Deref(s.CompletionTime, metav1.NewTime(now)).Time)
	}
	return workloadRow(&job.Spec.Template, job.Spec.Selector, job.Name, state, completions, took, age(job.CreationTimestamp, now))
}

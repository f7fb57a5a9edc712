package kinds

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
)

const templateLabels = "spec.template.metadata.labels"

// newJob prepares a Job that has no labels or selector but those in the patch.
func newJob(t *testing.T, patch string) object.Object {
	t.Helper()
	job := patched(t, Job, &batchv1.Job{},
		`{metadata: {name: j, uid: u}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: x}]}}}}`)
	job = patched(t, Job, job, patch)
	Job.PrepareCreate(job, time.Time{})
	return job
}

func faultyFields(faults field.ErrorList) sets.Set[string] {
	fields := sets.New[string]()
	for _, fault := range faults {
		fields.Insert(fault.Field)
	}
	return fields
}

func TestBadJobNameIsNotBlamedOnLabelsThatNobodyWrote(t *testing.T) {
	faults := Job.ValidateCreate(newJob(t, `{metadata: {name: Bad_Name!}}`))
	expectSet(t, "fields", faultyFields(faults), []string{"metadata.name", "spec.template.labels"})
}

func TestJobKeepsItsOwnLabels(t *testing.T) {
	job := newJob(t, `{metadata: {labels: {a: b}}, spec: {template: {metadata: {labels: {a: b}}}}}`)
	if got := encode(t, job.GetLabels()); got != `{"a":"b"}` {
		t.Errorf("labels %s", got)
	}
}

func TestJobUpdateNeedsGeneratedLabels(t *testing.T) {
	update := func(old object.Object, patch string) sets.Set[string] {
		old.SetResourceVersion("1")
		return faultyFields(Job.ValidateUpdate(patched(t, Job, old, patch), old))
	}
	original := []string{templateLabels + "[controller-uid]", templateLabels + "[job-name]"}

	manual := newJob(t, `{spec: {manualSelector: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}}`)
	expectSet(t, "no longer manual", update(manual, `{spec: {manualSelector: false}}`), append(original, "spec.selector"))

	expectSet(t, "labels removed", update(newJob(t, `{}`), `{spec: {template: {metadata: {labels: null}}}}`), append(original,
		"spec.template", templateLabels, templateLabels+"["+batchv1.ControllerUidLabel+"]", templateLabels+"["+batchv1.JobNameLabel+"]"))
}

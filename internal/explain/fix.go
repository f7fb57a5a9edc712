package explain

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
)

func fix(summary string, commands ...Command) Fix {
	const warning = " This deletes the object, and makes it anew."
	if slices.ContainsFunc(commands, func(c Command) bool { return c.Piped && slices.Contains(c.Args, "--force") }) && !strings.HasSuffix(summary, warning) {
		summary += warning
	}
	f := Fix{Summary: summary, Commands: commands, Script: script(commands)}
	f.Blanks = slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`<[A-Z_]+>`).FindAllString(f.Script, -1))))
	return f
}

// templateOf returns the spec that a workload gives its Pods, or nil for another kind.
func templateOf(obj object.Object) *corev1.PodTemplateSpec {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return &obj.Spec.Template
	case *appsv1.ReplicaSet:
		return &obj.Spec.Template
	case *appsv1.StatefulSet:
		return &obj.Spec.Template
	case *appsv1.DaemonSet:
		return &obj.Spec.Template
	case *corev1.ReplicationController:
		return obj.Spec.Template
	case *batchv1.Job:
		return &obj.Spec.Template
	case *batchv1.CronJob:
		return &obj.Spec.JobTemplate.Spec.Template
	}
	return nil
}

// workloadOf returns the topmost of an object and its owners that has a template, or else the object.
func (q *inquiry) workloadOf(obj object.Object) object.Object {
	const deepest = 4 // owners can form a ring
	for range deepest {
		owner := q.controllerOf(obj)
		if templateOf(owner) == nil {
			break
		}
		obj = owner
	}
	return obj
}

// edit changes a Pod's spec, or a template's.
type edit func(spec *corev1.PodSpec)

func containerIn(spec *corev1.PodSpec, name string) *corev1.Container {
	for _, c := range containersOf(spec) {
		if c.Name == name {
			return c
		}
	}
	return &corev1.Container{} // admission added it, and so no template has it
}

func containersOf(spec *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// change returns the fix that edits the spec of a Pod, or of a workload's Pods, where it lasts.
func (q *inquiry) change(obj object.Object, summary string, apply edit) Fix {
	target := q.workloadOf(obj)
	var before corev1.PodSpec
	if template := templateOf(target); template != nil {
		before = template.Spec
	} else if metav1.GetControllerOf(target) == nil {
		before = target.(*corev1.Pod).Spec
	}
	after := before.DeepCopy()
	apply(after)
	difference, err := strategicpatch.CreateTwoWayMergeMapPatch(asTree(&before), asTree(after), corev1.PodSpec{})
	if owner := metav1.GetControllerOf(target); owner != nil {
		summary += fmt.Sprintf(" Make the change in %s/%s, which owns %v.", strings.ToLower(owner.Kind), owner.Name, refTo(target))
	}
	if err != nil || len(difference) == 0 || len(before.Containers) == 0 {
		return fix(summary)
	}
	spec := withoutOrder(tree(difference))
	inTemplate := on(target, "patch", "-p", compact(nested(spec, "spec", "template", "spec")))
	switch target := target.(type) {
	case *corev1.Pod:
		for i, c := range containersOf(after) {
			if was := containersOf(&before); i < len(was) {
				c.Image = was[i].Image
			}
		}
		if object.Equal(&before, after) { // only images, which can change in place
			return fix(summary, on(target, "patch", "-p", compact(tree{"spec": spec})))
		}
		return fix(summary, remakePod(target, tree(difference))...)
	case *batchv1.Job:
		return fix(summary, remakeJob(target, tree{"template": tree{"spec": spec}})...)
	case *batchv1.CronJob:
		next := on(target, "patch", "-p", compact(nested(spec, "spec", "jobTemplate", "spec", "template", "spec")))
		if job, is := q.controllerOf(obj).(*batchv1.Job); is && job.Status.Active > 0 {
			return fix(summary+" It takes effect with the next Job, so this deletes the one that is stuck.", next, on(job, "delete", "--wait=false"))
		}
		return fix(summary+" It takes effect with the next Job.", next)
	case *appsv1.Deployment:
		if target.Spec.Paused {
			return fix(summary+" The rollout is paused, so this resumes it.", inTemplate, on(target, "rollout resume"))
		}
	default:
		// The others do not replace a Pod that is not ready, or not always.
		if pod, is := obj.(*corev1.Pod); is && pod.Name != "" {
			return fix(summary+" This deletes the Pod too.", inTemplate, on(pod, "delete", "--ignore-not-found", "--wait=false"))
		}
	}
	return fix(summary, inTemplate)
}

// remakePod also drops what no new Pod may have, and a node that the scheduler chose.
func remakePod(pod *corev1.Pod, spec tree) []Command {
	if len(pod.Spec.EphemeralContainers) > 0 {
		spec["ephemeralContainers"] = nil
	}
	if pod.Spec.NodeName != "" && len(pod.ManagedFields) > 0 && len(managersOf(pod, "f:nodeName")) == 0 {
		spec["nodeName"] = nil
	}
	return remake(pod, tree{"spec": spec})
}

// managersOf returns who has set a field, which is spelt as in managedFields.
func managersOf(obj object.Object, field string) (managers []string) {
	for _, entry := range obj.GetManagedFields() {
		if entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(strconv.Quote(field))) {
			managers = append(managers, entry.Manager)
		}
	}
	return managers
}

// remakeJob also drops what ties a Job to its old UID.
func remakeJob(job *batchv1.Job, spec tree) []Command {
	if !ptr.Deref(job.Spec.ManualSelector, false) {
		template, _ := spec["template"].(tree)
		spec["selector"], spec["template"] = nil, tree{"metadata": nested(tree{"controller-uid": nil, batchv1.ControllerUidLabel: nil}, "labels")}
		maps.Copy(spec["template"].(tree), template)
	}
	return remake(job, tree{"spec": spec})
}

func asTree(value any) (t tree) {
	_ = json.Unmarshal([]byte(compact(value)), &t) // it has just been encoded
	return t
}

// withoutOrder drops the directives that only keep lists in the order that they have.
func withoutOrder(value any) any {
	switch value := value.(type) {
	case tree:
		maps.DeleteFunc(value, func(name string, _ any) bool { return strings.HasPrefix(name, "$setElementOrder/") })
		for _, inner := range value {
			withoutOrder(inner)
		}
	case []any:
		for _, inner := range value {
			withoutOrder(inner)
		}
	}
	return value
}

// replicasOf returns how many a workload wants, if it is one that can be scaled.
func replicasOf(obj object.Object) (replicas int32, scales bool) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return *obj.Spec.Replicas, true
	case *appsv1.StatefulSet:
		return *obj.Spec.Replicas, true
	case *appsv1.ReplicaSet:
		return *obj.Spec.Replicas, true
	case *corev1.ReplicationController:
		return *obj.Spec.Replicas, true
	}
	return 0, false
}

// stop returns the command that ends a Pod for good, or deletes another object.
func (q *inquiry) stop(obj object.Object) Command {
	workload := q.workloadOf(obj)
	if _, scales := replicasOf(workload); scales {
		return scale(workload, 0)
	}
	return on(workload, "delete", "--wait=false")
}

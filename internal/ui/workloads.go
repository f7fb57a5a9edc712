package ui

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
)

const revisionAnnotation = "deployment.kubernetes.io/revision"

// workload fills the row in, if the object is one.
func (r *row) workload(obj object.Object) bool {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		r.deployment(obj)
	case *appsv1.ReplicaSet:
		r.Revision = obj.Annotations[revisionAnnotation]
		r.replicas(&obj.Spec.Template, ptr.Deref(obj.Spec.Replicas, 1), obj.Status.ReadyReplicas, 0)
	case *appsv1.StatefulSet:
		r.replicas(&obj.Spec.Template, ptr.Deref(obj.Spec.Replicas, 1), obj.Status.ReadyReplicas, obj.Status.Replicas-obj.Status.UpdatedReplicas)
	case *appsv1.DaemonSet:
		r.replicas(&obj.Spec.Template, obj.Status.DesiredNumberScheduled, obj.Status.NumberReady, obj.Status.CurrentNumberScheduled-obj.Status.UpdatedNumberScheduled)
	case *batchv1.Job:
		r.job(obj)
	case *batchv1.CronJob:
		r.Images, r.Schedule = imagesOf(&obj.Spec.JobTemplate.Spec.Template), obj.Spec.Schedule
		if r.is(good, "Scheduled"); ptr.Deref(obj.Spec.Suspend, false) {
			r.is(idle, "Suspended")
		}
	default:
		return false
	}
	return true
}

func (r *row) replicas(template *corev1.PodTemplateSpec, wanted, ready, outdated int32) {
	r.Images, r.Wanted, r.Ready, r.Outdated = imagesOf(template), wanted, ready, max(outdated, 0)
	switch {
	case wanted == 0:
		r.is(idle, "Scaled to zero")
	case ready == 0:
		r.is(bad, "Unavailable")
	case outdated > 0:
		r.is(busy, "Rolling out")
	case ready < wanted:
		r.is(busy, "Partly ready")
	default:
		r.is(good, "Available")
	}
}

func (r *row) deployment(d *appsv1.Deployment) {
	r.Revision = d.Annotations[revisionAnnotation]
	r.replicas(&d.Spec.Template, ptr.Deref(d.Spec.Replicas, 1), d.Status.ReadyReplicas, d.Status.Replicas-d.Status.UpdatedReplicas)
	if d.Spec.Paused && r.Health != bad {
		r.is(idle, "Paused")
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			r.is(bad, c.Reason)
			return
		} else if c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse {
			r.is(bad, "Stalled")
		}
	}
}

func (r *row) job(job *batchv1.Job) {
	r.Images, r.Wanted, r.Ready = imagesOf(&job.Spec.Template), ptr.Deref(job.Spec.Completions, 0), job.Status.Succeeded
	if r.is(busy, "Pending"); ptr.Deref(job.Status.Ready, 0) > 0 {
		r.is(good, "Running")
	}
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobFailed:
			r.is(bad, "Failed")
		case c.Type == batchv1.JobComplete, c.Type == batchv1.JobSuspended:
			r.is(idle, string(c.Type))
		}
	}
}

func imagesOf(template *corev1.PodTemplateSpec) string {
	var images []string
	for _, container := range template.Spec.Containers {
		images = append(images, container.Image)
	}
	return strings.Join(images, ", ")
}

// selectorOf returns that of a workload's Pods, or nil.
func selectorOf(obj object.Object) *metav1.LabelSelector {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return obj.Spec.Selector
	case *appsv1.ReplicaSet:
		return obj.Spec.Selector
	case *appsv1.StatefulSet:
		return obj.Spec.Selector
	case *appsv1.DaemonSet:
		return obj.Spec.Selector
	case *batchv1.Job:
		return obj.Spec.Selector
	}
	return nil
}

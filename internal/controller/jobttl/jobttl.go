// Package jobttl deletes finished Jobs, with their Pods, after ttlSecondsAfterFinished.
package jobttl

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds/jobspec"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Run is the controller as a component.
func Run(env *loop.Env) {
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		job := client.Get[*batchv1.Job](env, key)
		if due := expiry(job); due.IsZero() || env.Now().Before(due) {
			return loop.Plan{WakeAt: due}
		}
		return loop.Do(loop.Write(client.DeleteWith(job, metav1.DeleteOptions{
			PropagationPolicy: new(metav1.DeletePropagationForeground),
			// A Job that has just been given longer to live must stay.
			Preconditions: &metav1.Preconditions{UID: &job.UID, ResourceVersion: &job.ResourceVersion},
		})))
	})
	loop.Watch(env, client.Scope{}, func(old, job *batchv1.Job) {
		if !expiry(old).IsZero() || !expiry(job).IsZero() {
			queue.Add(object.KeyOf(loop.Latest(old, job)))
		}
	})
}

// expiry is zero for a Job that is not, or not yet, to be deleted.
func expiry(job *batchv1.Job) time.Time {
	if job == nil || job.Spec.TTLSecondsAfterFinished == nil || job.DeletionTimestamp != nil {
		return time.Time{}
	}
	end := jobspec.Ending(&job.Status)
	if end == nil || end.LastTransitionTime.IsZero() {
		return time.Time{}
	}
	return end.LastTransitionTime.Add(time.Duration(*job.Spec.TTLSecondsAfterFinished) * time.Second)
}

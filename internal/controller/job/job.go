// Package job runs the Pods of each Job until enough have succeeded or too many have failed.
package job

import (
	"maps"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/kinds/jobspec"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var ownsPods = adoption.NewRelation[*batchv1.Job, *corev1.Pod](func(job *batchv1.Job) *metav1.LabelSelector { return job.Spec.Selector })

// owner names a Job, which may be gone. With a namespace alone it stands for nobody, who
// owns the Pods that have the finalizer and no controller.
type owner struct {
	object.Key
	uid types.UID
}

func ownerOf(pod *corev1.Pod) (o owner, concerned bool) {
	if pod == nil {
		return owner{}, false
	}
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return owner{Key: object.Key{Namespace: pod.Namespace}}, tracked(pod)
	}
	return owner{object.Key{Namespace: pod.Namespace, Name: ref.Name}, ref.UID}, ref.Kind == "Job" && strings.HasPrefix(ref.APIVersion, "batch/")
}

type controller struct {
	env   *loop.Env
	queue *loop.Queue[owner]
	pods  map[owner]*census
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, pods: map[owner]*census{}}
	c.queue = loop.NewQueue(env, c.decide)
	c.queue.MaxBackOff = time.Minute
	loop.Watch(env, client.Scope{}, func(old, job *batchv1.Job) {
		for _, version := range [...]*batchv1.Job{old, job} {
			if version != nil {
				c.queue.Add(owner{object.KeyOf(version), version.UID})
			}
		}
	})
	loop.Watch(env, client.Scope{}, c.podChanged)
}

func (c *controller) podChanged(old, pod *corev1.Pod) {
	before, was := ownerOf(old)
	after, is := ownerOf(pod)
	if was && is && before == after && old.UID == pod.UID {
		c.censusOf(after).change(old, pod)
	} else {
		if was {
			c.censusOf(before).change(old, nil)
		}
		if is {
			c.censusOf(after).change(nil, pod)
		}
	}
	if was {
		c.queue.Add(before)
	}
	if is {
		c.queue.Add(after)
	}
	if pod != nil && after.uid == "" && (old == nil || before.uid != "" || !maps.Equal(old.Labels, pod.Labels)) {
		ownsPods.Wake(c.env, pod, func(key object.Key) {
			if job := client.Get[*batchv1.Job](c.env, key); job != nil {
				c.queue.Add(owner{key, job.UID})
			}
		})
	}
}

func (c *controller) censusOf(o owner) *census {
	if c.pods[o] == nil {
		c.pods[o] = newCensus()
	}
	return c.pods[o]
}

func (c *controller) decide(o owner) loop.Plan {
	job, pods := client.Get[*batchv1.Job](c.env, o.Key), c.censusOf(o)
	exists := job != nil && job.UID == o.uid
	ours := !exists || ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) == batchv1.JobControllerName
	if !exists || !ours || job.DeletionTimestamp != nil || jobspec.Ending(&job.Status) != nil {
		if pods.empty() {
			delete(c.pods, o)
		}
		if !ours {
			return loop.Plan{}
		}
		held := pods.allTracked()
		return loop.Do(setFinalizers(held[:min(len(held), burst)], withoutTracking)...)
	}
	if claims := c.claim(job, pods); len(claims) > 0 {
		return loop.Do(claims...)
	}
	return c.planOf(decide(job, pods, c.env.Now()))
}

// claim adopts the Pods that match and have no controller, and lets go of those that do not match.
func (c *controller) claim(job *batchv1.Job, pods *census) (steps []loop.Step) {
	for _, pod := range ownsPods.Orphans(c.env, job) {
		adopt := reassign(pod, append(ownersBut(job, pod), adoption.Reference(job)), withTracking(pod.Finalizers))
		steps = append(steps, loop.Write(adopt).Done(func(client.Result) {
			// Most changes to a Pod that is nobody's wake no Job.
			if client.Get[*corev1.Pod](c.env, object.KeyOf(pod)) != pod {
				c.queue.Add(owner{object.KeyOf(job), job.UID})
			}
		}))
	}
	if len(pods.relabelled) == 0 {
		return steps
	}
	selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector)
	for _, pod := range byName(pods.relabelled) {
		if err != nil || selector.Matches(labels.Set(pod.Labels)) { // validation stores no bad selector
			delete(pods.relabelled, pod.UID)
		} else {
			steps = append(steps, loop.Write(reassign(pod, ownersBut(job, pod), withoutTracking(pod.Finalizers))))
		}
	}
	return steps
}

func (c *controller) planOf(r *review) loop.Plan {
	plan := loop.Plan{WakeAt: r.wakeAt}
	if !object.Equal(&r.status, &r.job.Status) {
		updated := object.Shallow(r.job)
		updated.Status = r.status
		plan = plan.Then(loop.Write(client.UpdateStatus(updated)))
	}
	steps := append(setFinalizers(r.release, withoutTracking), setFinalizers(r.track, withTracking)...)
	for _, event := range r.news() {
		steps = append(steps, loop.Record(event))
	}
	pods := workload.Pods{Env: c.env, Owner: r.job}
	for _, pod := range r.remove {
		steps = append(steps, pods.Delete(pod))
	}
	for _, index := range r.create {
		steps = append(steps, pods.Create(r.newPod(index)))
	}
	return plan.Then(steps...)
}

func setFinalizers(pods []*corev1.Pod, edit func([]string) []string) (steps []loop.Step) {
	for _, pod := range pods {
		steps = append(steps, loop.Write(client.PatchMetadata(pod, "finalizers", edit(pod.Finalizers))))
	}
	return steps
}

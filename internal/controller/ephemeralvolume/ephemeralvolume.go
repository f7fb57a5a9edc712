// Package ephemeralvolume makes the claims that a Pod describes for itself. They go when it does.
package ephemeralvolume

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// Run is the controller as a component.
func Run(env *loop.Env) {
	env.SetEventSource(corev1.EventSource{Component: "ephemeral_volume"})
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan { return decide(env, client.Get[*corev1.Pod](env, key)) })
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if pod != nil && (old == nil || old.UID != pod.UID) && len(storage.PodsByClaim.Values(pod)) > 0 {
			queue.Add(object.KeyOf(pod))
		}
	})
	loop.Watch(env, client.Scope{}, func(old, claim *corev1.PersistentVolumeClaim) {
		if claim == nil {
			for _, pod := range client.List[*corev1.Pod](env, storage.Users(object.KeyOf(old))) {
				queue.Add(object.KeyOf(pod))
			}
		}
	})
}

func decide(env *loop.Env, pod *corev1.Pod) loop.Plan {
	if pod == nil || pod.DeletionTimestamp != nil {
		return loop.Plan{}
	}
	var steps []loop.Step
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if v.Ephemeral == nil {
			continue
		}
		key, template := object.Key{Namespace: pod.Namespace, Name: storage.ClaimName(pod, v)}, v.Ephemeral.VolumeClaimTemplate
		if claim := client.Get[*corev1.PersistentVolumeClaim](env, key); claim != nil {
			if err := ephemeral.VolumeIsForPod(pod, claim); err != nil {
				steps = append(steps, loop.Record(loop.Warning(pod, "FailedBinding", "ephemeral volume %s: %v", v.Name, err)))
			}
			continue
		}
		steps = append(steps, loop.Write(client.Create(&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: key.Namespace, Name: key.Name, Labels: template.Labels, Annotations: template.Annotations,
				OwnerReferences: []metav1.OwnerReference{adoption.Reference(pod)},
			},
			Spec: template.Spec,
		})).Done(func(result client.Result) {
			if result.Err != nil && workload.Refused(result.Err) {
				env.Record(loop.Warning(pod, "FailedBinding", "ephemeral volume %s: create PVC %s: %v", v.Name, key.Name, result.Err))
			}
		}))
	}
	return loop.Do(steps...)
}

// Package storageprotection holds three controllers. Each lets a deleted storage object go once
// nothing uses it.
package storageprotection

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/quota"
	"github.com/proa-project/proa/internal/storage"
)

// Volumes keeps a PersistentVolume while it is bound.
func Volumes(env *loop.Env) {
	protect(env, func(volume *corev1.PersistentVolume) bool { return volume.Status.Phase == corev1.VolumeBound })
}

// Claims keeps a PersistentVolumeClaim while a Pod on a node names it.
func Claims(env *loop.Env) {
	inUse := func(claim *corev1.PersistentVolumeClaim) bool {
		users := client.List[*corev1.Pod](env, storage.Users(object.KeyOf(claim)))
		return slices.ContainsFunc(users, func(pod *corev1.Pod) bool { return holds(pod, claim) })
	}
	follow[*corev1.Pod](env, protect(env, inUse), storage.PodsByClaim, true)
}

// AttributesClasses keeps a VolumeAttributesClass while a volume or a claim names it.
func AttributesClasses(env *loop.Env) {
	inUse := func(class *storagev1.VolumeAttributesClass) bool {
		naming := object.Query{Index: byAttributesClass, Value: class.Name}
		return len(client.List[*corev1.PersistentVolume](env, naming))+len(client.List[*corev1.PersistentVolumeClaim](env, naming)) > 0
	}
	queue := protect(env, inUse)
	follow[*corev1.PersistentVolume](env, queue, byAttributesClass, false)
	follow[*corev1.PersistentVolumeClaim](env, queue, byAttributesClass, false)
}

// protect keeps the finalizer on each T, until that is deleted and unused.
func protect[T object.Object](env *loop.Env, inUse func(T) bool) *loop.Queue[object.Key] {
	resource := client.ResourceOf[T]()
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		obj, exists := env.Get(resource, key).(T)
		if !exists {
			return loop.Plan{}
		}
		finalizer, finalizers := kinds.ProtectionFinalizer(obj), slices.Clone(obj.GetFinalizers())
		switch i := slices.Index(finalizers, finalizer); {
		case i < 0 && obj.GetDeletionTimestamp() == nil:
			finalizers = append(finalizers, finalizer)
		case i >= 0 && obj.GetDeletionTimestamp() != nil && !inUse(obj):
			finalizers = slices.Delete(finalizers, i, i+1)
		default:
			return loop.Plan{}
		}
		changed := object.Shallow(obj)
		changed.SetFinalizers(finalizers)
		return loop.Do(loop.Write(client.Update(changed)))
	})
	env.Watch(resource, client.Scope{}, func(_, obj object.Object) {
		if obj != nil {
			queue.Add(object.KeyOf(obj))
		}
	})
	return queue
}

// follow looks again at whatever a T named before it changed.
func follow[T object.Object](env *loop.Env, queue *loop.Queue[object.Key], names *object.Index, namespaced bool) {
	env.Watch(client.ResourceOf[T](), client.Scope{}, func(old, _ object.Object) {
		if old == nil {
			return
		}
		for _, name := range names.Values(old) {
			key := object.Key{Name: name}
			if namespaced {
				key.Namespace = old.GetNamespace()
			}
			queue.Add(key)
		}
	})
}

// holds takes a Pod that names the claim. One that has stopped for good lets its ephemeral
// claims go, since it may be waiting for them.
func holds(pod *corev1.Pod, claim *corev1.PersistentVolumeClaim) bool {
	stopped := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return pod.Spec.NodeName != "" && (!stopped && ephemeral.VolumeIsForPod(pod, claim) == nil || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
	}))
}

var byAttributesClass = &object.Index{Values: func(obj object.Object) []string {
	if claim, is := obj.(*corev1.PersistentVolumeClaim); is {
		return quota.AttributesClasses(claim)
	}
	if class := obj.(*corev1.PersistentVolume).Spec.VolumeAttributesClassName; class != nil {
		return []string{*class}
	}
	return nil
}}

// Package volumebinder binds claims to volumes, asks provisioners for those that are missing,
// and releases a volume when its claim goes.
//
// A volume's claimRef decides a binding. All else follows from it, so any step can be the last
// before a crash.
package volumebinder

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

type binder struct {
	env             *loop.Env
	claims, volumes *loop.Queue[object.Key]
	// taking holds the volumes whose binding is being written, so that claims do not race for one.
	taking map[string]bool
	// news is by the key of a claim or a volume.
	news loop.News[object.Key]
}

// awaiting gives what an unbound claim waits for: a volume by name, or any of a class.
var awaiting = object.IndexBy(func(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.VolumeName != "" {
		return claim.Spec.VolumeName
	}
	return "=" + kinds.ClassOfClaim(claim)
})

// Run is the controller as a component.
func Run(env *loop.Env) {
	env.SetEventSource(corev1.EventSource{Component: "persistentvolume-controller"})
	b := &binder{env: env, taking: map[string]bool{}, news: loop.News[object.Key]{}}
	b.claims, b.volumes = loop.NewQueue(env, b.decideClaim), loop.NewQueue(env, b.decideVolume)

	loop.Watch(env, client.Scope{}, func(old, claim *corev1.PersistentVolumeClaim) {
		key := object.KeyOf(loop.Latest(old, claim))
		b.claims.Add(key)
		for _, volume := range client.List[*corev1.PersistentVolume](env, storage.Naming(key)) {
			b.volumes.Add(object.KeyOf(volume))
		}
	})
	loop.Watch(env, client.Scope{}, func(old, volume *corev1.PersistentVolume) {
		latest := loop.Latest(old, volume)
		b.volumes.Add(object.KeyOf(latest))
		if b.wake(latest.Name); latest.Spec.ClaimRef != nil {
			b.claims.Add(storage.ClaimKey(latest))
		} else if volume != nil && storage.Free(volume) {
			b.wake("=" + storage.ClassOfVolume(volume))
		}
	})
	loop.Watch(env, client.Scope{}, func(old, class *storagev1.StorageClass) {
		b.wake("=" + loop.Latest(old, class).Name)
		b.wake("=") // it may be the new default
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if old == nil {
			for _, name := range storage.PodsByClaim.Values(pod) {
				b.claims.Add(object.Key{Namespace: pod.Namespace, Name: name})
			}
		}
	})
}

func (b *binder) wake(awaited string) {
	for _, claim := range client.List[*corev1.PersistentVolumeClaim](b.env, object.Where(awaiting, awaited)) {
		b.claims.Add(object.KeyOf(claim))
	}
}

func (b *binder) tell(event loop.Event) loop.Plan {
	return b.news.Tell(object.KeyOf(event.Object), event)
}

package volumebinder

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// RunExpander hands a claim that asks for more than its volume has to the volume's driver.
func RunExpander(env *loop.Env) {
	env.SetEventSource(corev1.EventSource{Component: "volume_expand"})
	news := loop.News[object.Key]{}
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		claim := client.Get[*corev1.PersistentVolumeClaim](env, key)
		volume := storage.VolumeOf(env, claim)
		if volume == nil || storage.Size(claim.Spec.Resources.Requests) <= storage.Size(volume.Spec.Capacity) {
			delete(news, key)
			return loop.Plan{}
		}
		if migrated, err := storage.Migrate(volume); err == nil && migrated != volume && claim.Annotations[storage.Resizer] != migrated.Spec.CSI.Driver {
			return loop.Do(loop.Write(client.UpdateStatus(object.Annotated(claim, storage.Resizer, migrated.Spec.CSI.Driver))))
		}
		return news.Tell(key, loop.Normal(claim, "ExternalExpanding", "waiting for an external controller to expand this PVC"))
	})
	loop.Watch(env, client.Scope{}, func(_, _ *corev1.PersistentVolume) {})
	loop.Watch(env, client.Scope{}, func(old, claim *corev1.PersistentVolumeClaim) {
		queue.Add(object.KeyOf(loop.Latest(old, claim)))
	})
}

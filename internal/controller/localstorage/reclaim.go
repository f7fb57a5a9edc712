package localstorage

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// dataFinalizer keeps a volume whose policy is Delete until its data has gone.
const dataFinalizer = "external-provisioner.volume.kubernetes.io/finalizer"

// decideVolume deletes the object before the data. That write fails if the policy has changed
// meanwhile, and once it stands no claim can take the volume.
func (c *controller) decideVolume(key object.Key) loop.Plan {
	volume := client.Get[*corev1.PersistentVolume](c.env, key)
	if volume == nil || !isOurs(volume) || volume.Annotations[storage.ProvisionedBy] != disks.Driver {
		delete(c.news, key)
		return loop.Plan{}
	}
	keep := func(wanted bool) (steps []loop.Step) {
		next := object.Shallow(volume)
		if finalizers, changed := object.Finalizers(volume, dataFinalizer, wanted); changed {
			next.Finalizers = finalizers
			steps = append(steps, loop.Write(client.Update(next)))
		}
		return steps
	}
	deleted, claimed := volume.DeletionTimestamp != nil, volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID != ""
	switch {
	case volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete, deleted && !claimed:
		return loop.Do(keep(false)...)
	case !deleted && len(keep(true)) > 0:
		return loop.Do(keep(true)...)
	case !claimed || !c.released(volume) || len(storage.Attachments(c.env, volume.Spec.CSI)) > 0:
		return loop.Plan{}
	case !deleted:
		return loop.Do(loop.Write(client.DeleteWith(volume, *metav1.NewRVDeletionPrecondition(volume.ResourceVersion))))
	case len(keep(false)) == 0:
		return loop.Plan{}
	}
	remove := c.order(disks.ParseHandle(volume.Spec.CSI.VolumeHandle), disks.Order{Remove: true}, func(err error) { c.warn(volume, "VolumeFailedDelete", err) })
	return loop.Do(remove).Then(keep(false)...)
}

// released looks at the claim too, since the phase lags behind an edit of claimRef.
func (c *controller) released(volume *corev1.PersistentVolume) bool {
	claim := client.Get[*corev1.PersistentVolumeClaim](c.env, storage.ClaimKey(volume))
	stands := claim != nil && claim.UID == volume.Spec.ClaimRef.UID && (claim.Spec.VolumeName == "" || claim.Spec.VolumeName == volume.Name)
	return volume.Status.Phase == corev1.VolumeReleased && !stands
}

package volumebinder

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

func (b *binder) decideVolume(key object.Key) loop.Plan {
	volume := client.Get[*corev1.PersistentVolume](b.env, key)
	if volume == nil {
		delete(b.news, key)
		return loop.Plan{}
	}
	// This is how a driver knows the volumes that it has inherited.
	if driver := storage.DriverFor(volume.Annotations[storage.ProvisionedBy]); driver != "" && volume.Annotations[storage.MigratedTo] != driver {
		return loop.Do(loop.Write(client.Update(object.Annotated(volume, storage.MigratedTo, driver))))
	}
	if volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "" {
		return enter(volume, corev1.VolumeAvailable, "")
	}
	claim := client.Get[*corev1.PersistentVolumeClaim](b.env, storage.ClaimKey(volume))
	switch {
	case claim == nil || claim.UID != volume.Spec.ClaimRef.UID:
		return release(volume)
	case claim.Spec.VolumeName == volume.Name:
		return enter(volume, corev1.VolumeBound, "")
	case claim.Spec.VolumeName == "" && *claim.Spec.VolumeMode != *volume.Spec.VolumeMode:
		return b.tell(loop.Warning(volume, "VolumeMismatch", "Cannot bind PersistentVolume to requested PersistentVolumeClaim %q due to incompatible volumeMode.", claim.Name))
	case claim.Spec.VolumeName == "":
		return loop.Plan{}
	case volume.Annotations[storage.ProvisionedBy] != "" && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete:
		return release(volume) // it was made for a claim that has found another
	}
	freed := object.Annotated(volume, storage.BoundByController, "")
	if freed.Spec.ClaimRef = nil; volume.Annotations[storage.BoundByController] == "" {
		freed.Spec.ClaimRef = new(*volume.Spec.ClaimRef) // a user's promise stands
		freed.Spec.ClaimRef.UID = ""
	}
	return loop.Do(loop.Write(client.Update(freed)))
}

func enter(volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase, message string) loop.Plan {
	if volume.Status.Phase == phase {
		return loop.Plan{}
	}
	moved := object.Shallow(volume)
	moved.Status = corev1.PersistentVolumeStatus{Phase: phase, Message: message}
	return loop.Do(loop.Write(client.UpdateStatus(moved)))
}

// release leaves a volume to whoever made it. The binder itself never touches data.
func release(volume *corev1.PersistentVolume) loop.Plan {
	if volume.Status.Phase == corev1.VolumeFailed {
		return loop.Plan{}
	}
	maker := volume.Annotations[storage.ProvisionedBy]
	hasDeleter := volume.Spec.CSI != nil || storage.DriverFor(maker) != "" || maker != "" && !strings.HasPrefix(maker, "kubernetes.io/")
	var reason, message string
	switch policy := volume.Spec.PersistentVolumeReclaimPolicy; {
	case policy == corev1.PersistentVolumeReclaimRecycle:
		reason, message = "VolumeFailedRecycle", "No recycler plugin found for the volume!"
	case policy == corev1.PersistentVolumeReclaimDelete && !hasDeleter:
		reason, message = "VolumeFailedDelete", fmt.Sprintf("error getting deleter volume plugin for volume %q: no deletable volume plugin matched", volume.Name)
	default:
		return enter(volume, corev1.VolumeReleased, "")
	}
	return enter(volume, corev1.VolumeFailed, message).Then(loop.Record(loop.Warning(volume, reason, "%s", message)))
}

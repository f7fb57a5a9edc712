package localstorage

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
	"github.com/proa-project/proa/internal/storage/snapshots"
)

var errPopulated = errors.New("its source is of another controller's kind")

// origin is what a new volume is to be a copy of.
type origin struct {
	handle string
	bytes  int64
	mode   corev1.PersistentVolumeMode
}

// sourceOf returns the zero value for a claim that starts empty.
func (c *controller) sourceOf(claim *corev1.PersistentVolumeClaim) (_ disks.Handle, err error) {
	var from origin
	switch source := claim.Spec.DataSource; {
	case source == nil:
		return disks.Handle{}, nil
	case snapshots.Source(claim) != "":
		from, err = c.snapshotOrigin(object.Key{Namespace: claim.Namespace, Name: source.Name}, *claim.Spec.VolumeMode)
	case source.Kind == "PersistentVolumeClaim" && ptr.Deref(source.APIGroup, "") == "":
		from, err = c.claimOrigin(object.Key{Namespace: claim.Namespace, Name: source.Name})
	default:
		err = errPopulated
	}
	switch {
	case err != nil:
	case storage.Size(claim.Spec.Resources.Requests) < from.bytes:
		err = fmt.Errorf("its source needs a request of at least %v", resource.NewQuantity(from.bytes, resource.BinarySI))
	case from.mode != *claim.Spec.VolumeMode:
		err = fmt.Errorf("its source has volumeMode %s", from.mode)
	}
	return disks.ParseHandle(from.handle), err
}

func (c *controller) claimOrigin(key object.Key) (origin, error) {
	claim := client.Get[*corev1.PersistentVolumeClaim](c.env, key)
	switch volume := storage.VolumeOf(c.env, claim); {
	case claim == nil:
		return origin{}, fmt.Errorf("its source, persistentvolumeclaim %q, is not found", key.Name)
	case volume == nil:
		return origin{}, fmt.Errorf("its source, persistentvolumeclaim %q, is not bound", key.Name)
	case !isOurs(volume):
		return origin{}, fmt.Errorf("its source, persistentvolumeclaim %q, is not a volume of %s", key.Name, disks.Driver)
	default:
		return origin{volume.Spec.CSI.VolumeHandle, storage.Size(volume.Spec.Capacity), *volume.Spec.VolumeMode}, nil
	}
}

// snapshotOrigin takes a snapshot that does not state its mode to have the one that is wanted.
func (c *controller) snapshotOrigin(key object.Key, wanted corev1.PersistentVolumeMode) (origin, error) {
	snapshot := c.view.Snapshot(key)
	switch {
	case !c.view.Defined(snapshots.Snapshots):
		return origin{}, errors.New("the cluster has no VolumeSnapshots: run `proa install snapshots`")
	case snapshot == nil:
		return origin{}, fmt.Errorf("its source, volumesnapshot %q, is not found", key.Name)
	}
	// Whoever writes a snapshot can name any content, so it is the content that is believed.
	switch content := c.view.Content(snapshots.ContentName(snapshot)); {
	case !snapshots.Ready(content) || content.Spec.VolumeSnapshotRef.UID != snapshot.UID:
		return origin{}, fmt.Errorf("its source, volumesnapshot %q, is not ready", key.Name)
	case content.Spec.Driver != disks.Driver:
		return origin{}, fmt.Errorf("its source, volumesnapshot %q, is of the driver %s", key.Name, content.Spec.Driver)
	default:
		return origin{*content.Status.SnapshotHandle, ptr.Deref(content.Status.RestoreSize, 0), ptr.Deref(content.Spec.SourceVolumeMode, wanted)}, nil
	}
}

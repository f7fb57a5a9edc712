package localstorage

import (
	"strings"

	v1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
	"github.com/proa-project/proa/internal/storage/snapshots"
)

const snapshotPrefix = "snapshot-"

var volumesByHandle = object.IndexBy(func(volume *corev1.PersistentVolume) string {
	if !isOurs(volume) {
		return ""
	}
	return volume.Spec.CSI.VolumeHandle
})

// copyOf returns the disk that holds a content. It follows from the spec, so that one which was
// made just before a crash is found again.
func copyOf(content *v1.VolumeSnapshotContent) disks.Handle {
	if given := content.Spec.Source.SnapshotHandle; given != nil {
		return disks.ParseHandle(*given)
	}
	return disks.Handle{Name: snapshotPrefix + string(content.UID), Node: disks.ParseHandle(ptr.Deref(content.Spec.Source.VolumeHandle, "")).Node}
}

func (c *controller) decideContent(key object.Key) loop.Plan {
	content := c.view.Content(key.Name)
	if content == nil || content.Spec.Driver != disks.Driver {
		delete(c.news, key)
		delete(c.failures, key)
		return loop.Plan{}
	}
	disk := copyOf(content)
	report := func(status snapshots.Fields) loop.Step {
		return loop.Write(snapshots.Patch(snapshots.Contents, content, "status", status))
	}
	switch given := content.Spec.Source.SnapshotHandle != nil; {
	case content.DeletionTimestamp != nil:
		return c.dropContent(content, disk)
	case snapshots.Ready(content):
		return loop.Plan{}
	case given && !strings.HasPrefix(disk.Name, snapshotPrefix):
		c.failures[key] = "the handle of a snapshot begins with " + snapshotPrefix
	}
	if failure, known := c.failures[key], ptr.Deref(content.Status, v1.VolumeSnapshotContentStatus{}).Error; failure != "" &&
		(known == nil || ptr.Deref(known.Message, "") != failure) {
		return loop.Do(report(snapshots.Fields{"readyToUse": false, "error": v1.VolumeSnapshotError{Message: &failure, Time: new(metav1.NewTime(c.env.Now()))}}))
	}
	source := content.Spec.Source.VolumeHandle
	if source == nil && strings.HasPrefix(disk.Name, snapshotPrefix) {
		return loop.Do(c.order(disk, disks.Order{Find: true}, func(err error) {
			c.failures[key] = "Failed to check and update snapshot content: " + err.Error()
			c.warn(content, "SnapshotContentCheckandUpdateFailed", err)
		})).Then(report(snapshots.Fields{"readyToUse": true, "snapshotHandle": disk.String(), "error": nil}))
	} else if source == nil {
		return loop.Plan{}
	}
	status := snapshots.Fields{"readyToUse": true, "snapshotHandle": disk.String(), "creationTime": c.env.Now().UnixNano(), "error": nil}
	for _, volume := range client.List[*corev1.PersistentVolume](c.env, object.Where(volumesByHandle, *source)) {
		status["restoreSize"] = storage.Size(volume.Spec.Capacity)
	}
	return loop.Do(c.order(disk, disks.Order{From: disks.ParseHandle(*source).Name}, func(err error) {
		c.failures[key] = "Failed to create snapshot: " + err.Error()
		c.warn(content, "SnapshotCreationFailed", err)
	})).Then(report(status))
}

// dropContent lets a deleted content go once no snapshot stands for it.
func (c *controller) dropContent(content *v1.VolumeSnapshotContent, disk disks.Handle) loop.Plan {
	finalizers, held := object.Finalizers(content, snapshots.ContentFinalizer, false)
	snapshot := c.view.Snapshot(snapshots.SnapshotKey(content))
	if !held || snapshot != nil && snapshot.UID == content.Spec.VolumeSnapshotRef.UID && !metav1.HasAnnotation(content.ObjectMeta, snapshots.BeingDeleted) {
		return loop.Plan{}
	}
	var plan loop.Plan
	if content.Spec.DeletionPolicy == v1.VolumeSnapshotContentDelete && strings.HasPrefix(disk.Name, snapshotPrefix) {
		plan = loop.Do(c.order(disk, disks.Order{Remove: true}, func(err error) { c.warn(content, "SnapshotDeleteError", err) }))
	}
	return plan.Then(loop.Write(snapshots.Patch(snapshots.Contents, content, "metadata", snapshots.Fields{"finalizers": finalizers})))
}

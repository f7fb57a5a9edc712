package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	v1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage/snapshots"
)

func isReady(status *v1.VolumeSnapshotStatus) bool {
	return status != nil && ptr.Deref(status.ReadyToUse, false)
}

func (c *controller) decideSnapshot(key object.Key) loop.Plan {
	snapshot := c.view.Snapshot(key)
	if snapshot == nil {
		return loop.Plan{}
	}
	content := c.view.Content(snapshots.ContentName(snapshot))
	own := content != nil && snapshots.SnapshotKey(content) == key && cmp.Or(content.Spec.VolumeSnapshotRef.UID, snapshot.UID) == snapshot.UID
	if snapshot.DeletionTimestamp != nil {
		if !own || content.Spec.VolumeSnapshotRef.UID == "" {
			content = nil
		}
		return c.dismiss(snapshot, content)
	}

	finalizers := slices.Clone(snapshot.Finalizers)
	for _, finalizer := range []string{sourceFinalizer, boundFinalizer} {
		if !slices.Contains(finalizers, finalizer) {
			finalizers = append(finalizers, finalizer)
		}
	}
	wasBound := snapshot.Status != nil && snapshot.Status.BoundVolumeSnapshotContentName != nil
	switch given := snapshot.Spec.Source.VolumeSnapshotContentName != nil; {
	case len(finalizers) > len(snapshot.Finalizers):
		return patch(snapshots.Snapshots, snapshot, "metadata", snapshots.Fields{"finalizers": finalizers})
	case content == nil && (given || wasBound):
		return c.fail(snapshot, "SnapshotContentMissing", "VolumeSnapshotContent is missing")
	case content == nil:
		return c.request(snapshot)
	case !own:
		return c.fail(snapshot, "SnapshotContentMisbound", fmt.Sprintf("VolumeSnapshotContent [%s] is bound to a different snapshot", content.Name))
	case given && content.Spec.Source.SnapshotHandle == nil:
		return c.fail(snapshot, "SnapshotContentMismatch", "VolumeSnapshotContent is dynamically provisioned while expecting a pre-provisioned one")
	case content.Spec.VolumeSnapshotRef.UID == "":
		return patch(snapshots.Contents, content, "spec", snapshots.Fields{"volumeSnapshotRef": snapshots.Fields{"uid": snapshot.UID}})
	}
	return c.report(snapshot, content)
}

// report gives a snapshot the status of its content.
func (c *controller) report(snapshot *v1.VolumeSnapshot, content *v1.VolumeSnapshotContent) loop.Plan {
	before, known := ptr.Deref(snapshot.Status, v1.VolumeSnapshotStatus{}), ptr.Deref(content.Status, v1.VolumeSnapshotContentStatus{})
	status := v1.VolumeSnapshotStatus{
		BoundVolumeSnapshotContentName: &content.Name, ReadyToUse: new(ptr.Deref(known.ReadyToUse, false)), Error: known.Error,
		VolumeGroupSnapshotName: before.VolumeGroupSnapshotName,
	}
	if known.CreationTime != nil {
		status.CreationTime = new(metav1.NewTime(time.Unix(0, *known.CreationTime)).Rfc3339Copy())
	}
	if known.RestoreSize != nil {
		status.RestoreSize = resource.NewQuantity(*known.RestoreSize, resource.BinarySI)
	}
	if object.Equal(status, before) {
		return loop.Plan{}
	}
	plan := patch(snapshots.Snapshots, snapshot, "status", snapshots.Fields{
		"boundVolumeSnapshotContentName": content.Name, "readyToUse": status.ReadyToUse, "creationTime": status.CreationTime,
		"restoreSize": status.RestoreSize, "error": errorPatch(status.Error),
	})
	key := object.KeyOf(snapshot)
	if before.CreationTime == nil && status.CreationTime != nil {
		plan = plan.Then(loop.Record(loop.Normal(snapshot, "SnapshotCreated", "Snapshot %s was successfully created by the CSI driver.", key)))
	}
	if !isReady(&before) && isReady(&status) {
		plan = plan.Then(loop.Record(loop.Normal(snapshot, "SnapshotReady", "Snapshot %s is ready to use.", key)))
	}
	return plan
}

// errorPatch leaves nothing of an earlier error.
func errorPatch(failure *v1.VolumeSnapshotError) snapshots.Fields {
	if failure == nil {
		return nil
	}
	return snapshots.Fields{"message": failure.Message, "time": failure.Time}
}

func (c *controller) fail(snapshot *v1.VolumeSnapshot, reason, message string) loop.Plan {
	if status := snapshot.Status; status != nil && status.Error != nil && ptr.Deref(status.Error.Message, "") == message {
		return loop.Plan{}
	}
	failure := &v1.VolumeSnapshotError{Message: &message, Time: new(metav1.NewTime(c.env.Now()))}
	return patch(snapshots.Snapshots, snapshot, "status", snapshots.Fields{"readyToUse": false, "error": failure}).
		Then(loop.Record(loop.Warning(snapshot, reason, "%s", message)))
}

// dismiss lets a deleted snapshot go, after its content if that goes with it. The content may be nil.
func (c *controller) dismiss(snapshot *v1.VolumeSnapshot, content *v1.VolumeSnapshotContent) loop.Plan {
	if len(client.List[*corev1.PersistentVolumeClaim](c.env, snapshots.Restoring(object.KeyOf(snapshot)))) > 0 {
		return loop.Do(loop.Record(loop.Warning(snapshot, "SnapshotDeletePending", "Snapshot is being used to restore a PVC")))
	}
	switch {
	case content == nil:
	case !metav1.HasAnnotation(content.ObjectMeta, snapshots.BeingDeleted):
		return patch(snapshots.Contents, content, "metadata", snapshots.Fields{"annotations": snapshots.Fields{snapshots.BeingDeleted: "yes"}})
	case content.Spec.DeletionPolicy == v1.VolumeSnapshotContentDelete && content.DeletionTimestamp == nil:
		return loop.Do(loop.Write(client.Write{
			Verb: client.VerbDelete, Resource: snapshots.Contents, Key: object.KeyOf(content), Delete: *metav1.NewRVDeletionPrecondition(content.ResourceVersion),
		}))
	case content.Spec.DeletionPolicy == v1.VolumeSnapshotContentDelete:
		return loop.Plan{}
	}
	left := slices.DeleteFunc(slices.Clone(snapshot.Finalizers), func(f string) bool { return f == sourceFinalizer || f == boundFinalizer })
	if len(left) == len(snapshot.Finalizers) {
		return loop.Plan{}
	}
	return patch(snapshots.Snapshots, snapshot, "metadata", snapshots.Fields{"finalizers": left})
}

func referenceTo(snapshot *v1.VolumeSnapshot) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: snapshot.APIVersion, Kind: snapshot.Kind, Namespace: snapshot.Namespace, Name: snapshot.Name, UID: snapshot.UID, ResourceVersion: snapshot.ResourceVersion,
	}
}

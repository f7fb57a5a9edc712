package localstorage

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// resize grows a volume to what its claim asks for. A node finishes that when a Pod uses it.
func (c *controller) resize(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) loop.Plan {
	requested := corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]}
	report := func(size corev1.ResourceList, state corev1.ClaimResourceStatus, condition corev1.PersistentVolumeClaimCondition, event loop.Event) loop.Plan {
		if claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage] == state && storage.Size(claim.Status.AllocatedResources) == storage.Size(size) {
			return loop.Plan{}
		}
		next := object.Shallow(claim)
		condition.LastTransitionTime = metav1.NewTime(c.env.Now())
		next.Status.Conditions, next.Status.AllocatedResources = storage.WithCondition(claim, condition), size
		next.Status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: state}
		return loop.Do(loop.Write(client.UpdateStatus(next))).Then(loop.Record(event))
	}
	switch err := checkSize(claim); {
	case err != nil:
		condition := corev1.PersistentVolumeClaimCondition{Type: corev1.PersistentVolumeClaimControllerResizeError, Message: err.Error()}
		return report(requested, corev1.PersistentVolumeClaimControllerResizeInfeasible, condition, loop.Warning(claim, "VolumeResizeFailed", "%v", err))
	case storage.Size(requested) > storage.Size(volume.Spec.Capacity):
		grown := object.Shallow(volume)
		grown.Spec.Capacity = requested
		return loop.Do(loop.Write(client.Update(grown))).Then(loop.Record(loop.Normal(claim, "Resizing", "External resizer is resizing volume %s", volume.Name)))
	case storage.Size(claim.Status.Capacity) < storage.Size(volume.Spec.Capacity):
		condition := corev1.PersistentVolumeClaimCondition{
			Type: corev1.PersistentVolumeClaimFileSystemResizePending, Message: "Waiting for user to (re-)start a pod to finish file system resize of volume on node.",
		}
		return report(volume.Spec.Capacity, corev1.PersistentVolumeClaimNodeResizePending, condition,
			loop.Normal(claim, "FileSystemResizeRequired", "Require file system resize of volume on node"))
	}
	return loop.Plan{}
}

var errAttributes = errors.New(disks.Driver + " takes no VolumeAttributesClass")

// refuseAttributes answers a bound claim that asks for a VolumeAttributesClass, or has ceased to.
func refuseAttributes(claim *corev1.PersistentVolumeClaim) (plan loop.Plan, due bool) {
	wanted, next := ptr.Deref(claim.Spec.VolumeAttributesClassName, ""), object.Shallow(claim)
	if wanted == ptr.Deref(claim.Status.ModifyVolumeStatus, corev1.ModifyVolumeStatus{}).TargetVolumeAttributesClassName {
		return plan, false
	}
	if next.Status.ModifyVolumeStatus = nil; wanted == "" {
		return loop.Do(loop.Write(client.UpdateStatus(next))), true
	}
	next.Status.ModifyVolumeStatus = &corev1.ModifyVolumeStatus{TargetVolumeAttributesClassName: wanted, Status: corev1.PersistentVolumeClaimModifyVolumeInfeasible}
	return loop.Do(loop.Write(client.UpdateStatus(next))).Then(loop.Record(loop.Warning(claim, "VolumeModifyFailed", "%v", errAttributes))), true
}

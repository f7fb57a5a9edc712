package standin

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

const driverNote = "The storage driver %s attaches at once, and makes any volume that is asked for, in one zone unless many nodes may use it."

func (s *standIns) watchStorage() {
	attachments, claims := loop.NewQueue(s.env, s.decideAttachment), loop.NewQueue(s.env, s.decideClaim)
	loop.Watch(s.env, client.Scope{}, func(_, attachment *storagev1.VolumeAttachment) {
		if attachment != nil && attachment.Spec.Attacher != disks.Driver {
			attachments.Add(object.KeyOf(attachment))
		}
	})
	loop.Watch(s.env, client.Scope{}, func(_, claim *corev1.PersistentVolumeClaim) {
		if claim != nil {
			claims.Add(object.KeyOf(claim))
		}
	})
	loop.Watch(s.env, client.Scope{}, func(_, _ *corev1.PersistentVolume) {})
	loop.Watch(s.env, client.Scope{}, func(_, _ *corev1.Node) {})
	loop.Watch(s.env, client.Scope{}, func(_, _ *storagev1.StorageClass) {})
}

func (s *standIns) decideAttachment(key object.Key) loop.Plan {
	found := client.Get[*storagev1.VolumeAttachment](s.env, key)
	if found == nil {
		return loop.Plan{}
	}
	s.Tell(driverNote, found.Spec.Attacher)
	switch next := object.Shallow(found); {
	case found.DeletionTimestamp != nil:
		next.Finalizers = nil
		return loop.Do(loop.Write(client.Update(next)))
	case !found.Status.Attached:
		next.Status = storagev1.VolumeAttachmentStatus{Attached: true}
		return loop.Do(loop.Write(client.UpdateStatus(next)))
	}
	return loop.Plan{}
}

func (s *standIns) decideClaim(key object.Key) loop.Plan {
	claim := client.Get[*corev1.PersistentVolumeClaim](s.env, key)
	if claim == nil || claim.Spec.VolumeName != "" || claim.DeletionTimestamp != nil {
		return loop.Plan{}
	}
	driver, name := claim.Annotations[storage.Provisioner], "pvc-"+string(claim.UID)
	class := client.Get[*storagev1.StorageClass](s.env, object.Key{Name: ptr.Deref(claim.Spec.StorageClassName, "")})
	if driver == "" || driver == disks.Driver || class == nil || client.Get[*corev1.PersistentVolume](s.env, object.Key{Name: name}) != nil {
		return loop.Plan{}
	}
	s.Tell(driverNote, driver)
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode, StorageClassName: class.Name,
		ClaimRef:     &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		NodeAffinity: s.reachOf(claim),
	}}
	// A provisioner's name may have a slash, and a driver's may not.
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: strings.ReplaceAll(driver, "/", "."), VolumeHandle: name}
	return loop.Do(loop.Write(client.Create(volume)))
}

// reachOf returns nil for a volume that every node can use.
func (s *standIns) reachOf(claim *corev1.PersistentVolumeClaim) *corev1.VolumeNodeAffinity {
	node := client.Get[*corev1.Node](s.env, object.Key{Name: claim.Annotations[storage.SelectedNode]})
	if nodes := client.List[*corev1.Node](s.env, object.Query{}); node == nil && len(nodes) > 0 {
		node = nodes[s.env.Rand.IntN(len(nodes))]
	}
	if node == nil || node.Labels[corev1.LabelTopologyZone] == "" ||
		slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, corev1.ReadOnlyMany) {
		return nil
	}
	zone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[corev1.LabelTopologyZone]}}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{zone}}}}}
}

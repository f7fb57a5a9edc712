package storage

import (
	"crypto/sha256"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	translation "k8s.io/csi-translation-lib"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

var migration = translation.New()

// DriverFor names the CSI driver that has taken over from an in-tree provisioner, or is empty.
func DriverFor(provisioner string) string {
	driver, _ := migration.GetCSINameFromInTreeName(provisioner) // it fails for any other
	return driver
}

// MigratedPlugins lists the in-tree types that go to CSI drivers.
const MigratedPlugins = "kubernetes.io/aws-ebs,kubernetes.io/azure-disk,kubernetes.io/azure-file,kubernetes.io/cinder," +
	"kubernetes.io/gce-pd,kubernetes.io/portworx-volume,kubernetes.io/vsphere-volume"

// Migrate returns a volume of an in-tree cloud type as its CSI driver knows it, and any other as it is.
func Migrate(volume *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
	if !migration.IsPVMigratable(volume) {
		return volume, nil
	}
	return migration.TranslateInTreePVToCSI(logr.Discard(), volume)
}

// Migrated reports whether a Pod's own volume is of such a type.
func Migrated(v *corev1.Volume) bool { return migration.IsInlineMigratable(v) }

// MigrateInline returns a volume that stands for one of those. It is in no API.
func MigrateInline(pod *corev1.Pod, v *corev1.Volume) (*corev1.PersistentVolume, error) {
	return migration.TranslateInTreeInlineVolumeToCSI(logr.Discard(), v.DeepCopy(), pod.Namespace)
}

// Lasts reports whether a volume of a Pod is one that outlives it, by a claim or in a cloud.
func Lasts(v *corev1.Volume) bool {
	return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || Migrated(v)
}

// Disk is a CSI volume that a Pod uses.
type Disk struct {
	*corev1.PersistentVolume
	// Inline is set if the Pod describes it, and no PersistentVolume does.
	Inline bool
}

// DisksOf lists those of a Pod, as far as its claims are bound.
func DisksOf(r client.Reader, pod *corev1.Pod) (disks []Disk) {
	for i := range pod.Spec.Volumes {
		var disk Disk
		// One that cannot be translated is for the node to report.
		if v := &pod.Spec.Volumes[i]; Migrated(v) {
			disk.Inline = true
			disk.PersistentVolume, _ = MigrateInline(pod, v)
		} else if name := ClaimName(pod, v); name != "" {
			if bound := VolumeOf(r, client.Get[*corev1.PersistentVolumeClaim](r, object.Key{Namespace: pod.Namespace, Name: name})); bound != nil {
				disk.PersistentVolume, _ = Migrate(bound)
			}
		}
		if disk.PersistentVolume != nil && disk.Spec.CSI != nil {
			disks = append(disks, disk)
		}
	}
	return disks
}

// UniqueName is how a Node's status names a CSI volume.
func UniqueName(driver, handle string) corev1.UniqueVolumeName {
	return corev1.UniqueVolumeName("kubernetes.io/csi/" + driver + "^" + handle)
}

// AttachmentName names the VolumeAttachment of a CSI volume on a node.
func AttachmentName(driver, handle, node string) string {
	return fmt.Sprintf("csi-%x", sha256.Sum256([]byte(handle+driver+node)))
}

// NeedsAttaching reports whether a driver's volumes do. Without its object they do.
func NeedsAttaching(driver *storagev1.CSIDriver) bool {
	return driver == nil || *driver.Spec.AttachRequired
}

// attachmentsByVolume gives the name of the PersistentVolume, or the unique name of an inline one.
var attachmentsByVolume = object.IndexBy(func(attachment *storagev1.VolumeAttachment) string {
	if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
		return *name
	}
	return string(UniqueName(attachment.Spec.Attacher, attachment.Spec.Source.InlineVolumeSpec.CSI.VolumeHandle))
})

var volumesByDisk = object.IndexBy(func(volume *corev1.PersistentVolume) string {
	if volume, err := Migrate(volume); err == nil && volume.Spec.CSI != nil {
		return string(UniqueName(volume.Spec.CSI.Driver, volume.Spec.CSI.VolumeHandle))
	}
	return ""
})

// Attachments returns those of a disk to all nodes, under whichever volumes name it.
func Attachments(r client.Reader, disk *corev1.CSIPersistentVolumeSource) []*storagev1.VolumeAttachment {
	unique := string(UniqueName(disk.Driver, disk.VolumeHandle))
	all := client.List[*storagev1.VolumeAttachment](r, object.Where(attachmentsByVolume, unique))
	for _, volume := range client.List[*corev1.PersistentVolume](r, object.Where(volumesByDisk, unique)) {
		all = append(all, client.List[*storagev1.VolumeAttachment](r, object.Where(attachmentsByVolume, volume.Name))...)
	}
	return all
}

// Attached returns the CSI source that an attachment is of, or nil if its volume is gone.
func Attached(r client.Reader, attachment *storagev1.VolumeAttachment) *corev1.CSIPersistentVolumeSource {
	name := attachment.Spec.Source.PersistentVolumeName
	if name == nil {
		return attachment.Spec.Source.InlineVolumeSpec.CSI
	}
	if volume := client.Get[*corev1.PersistentVolume](r, object.Key{Name: *name}); volume != nil {
		if volume, err := Migrate(volume); err == nil {
			return volume.Spec.CSI
		}
	}
	return nil
}

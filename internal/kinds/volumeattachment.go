package kinds

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// VolumeAttachment asks a driver to attach a volume to a node.
var VolumeAttachment = define(Info{
	Group: storagev1.GroupName, Version: "v1", Kind: "VolumeAttachment", Plural: "volumeattachments", NeedsResourceVersion: true, ReturnsDeleted: true,
}, Rules[*storagev1.VolumeAttachment]{
	Default: func(a *storagev1.VolumeAttachment) {
		if inline := a.Spec.Source.InlineVolumeSpec; inline != nil {
			podspec.DefaultPersistentVolume(inline)
		}
	},
	PrepareCreate: func(a *storagev1.VolumeAttachment, _ time.Time) { a.Status = storagev1.VolumeAttachmentStatus{} },
	PrepareUpdate: func(a, old *storagev1.VolumeAttachment) { a.Status = old.Status },
	ValidateCreate: func(a *storagev1.VolumeAttachment) field.ErrorList {
		errs := check.Errors{List: validateAttachment(a)}
		errs.DriverName(specPath.Child("attacher"), a.Spec.Attacher)
		if name := a.Spec.Source.PersistentVolumeName; name != nil {
			errs.Text(specPath.Child("source", "persistentVolumeName"), *name, content.IsDNS1123Subdomain)
		}
		return errs.List
	},
	ValidateUpdate: validateAttachmentChange,
	Subresources: statusSubresource(func(a, old *storagev1.VolumeAttachment) {
		a.Spec = old.Spec
		keepMeta(&a.ObjectMeta, &old.ObjectMeta)
	}, validateAttachmentChange),
	Columns: columns{
		nameColumn, {Name: "Attacher", Type: "string", Format: "name", Description: "The driver."}, column("PV", "The volume."), column("Node", "The node."),
		flagColumn("Attached", "Whether it is done."), ageColumn,
	},
	Row: func(a *storagev1.VolumeAttachment, now time.Time) metav1.TableRow {
		return row(a.Name, a.Spec.Attacher, ptr.Deref(a.Spec.Source.PersistentVolumeName, ""), a.Spec.NodeName, a.Status.Attached, age(a.CreationTimestamp, now))
	},
})

var validateAttachmentChange = revalidate(validateAttachment, func(errs *check.Errors, a, old *storagev1.VolumeAttachment) {
	check.Frozen(errs, specPath, &a.Spec, &old.Spec)
})

func validateAttachment(a *storagev1.VolumeAttachment) field.ErrorList {
	errs := checkCoreMeta(&a.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	errs.Present(specPath.Child("attacher"), a.Spec.Attacher)
	errs.Text(specPath.Child("nodeName"), a.Spec.NodeName, content.IsDNS1123Subdomain)
	switch at, name, inline := specPath.Child("source"), a.Spec.Source.PersistentVolumeName, a.Spec.Source.InlineVolumeSpec; {
	case name == nil && inline == nil:
		errs.Required(at, "must specify exactly one of inlineVolumeSpec and persistentVolumeName")
	case name != nil && inline != nil:
		errs.Forbidden(at, "must specify exactly one of inlineVolumeSpec and persistentVolumeName")
	case name != nil:
		errs.Present(at.Child("persistentVolumeName"), *name)
	default:
		checkInlineVolume(&errs, at.Child("inlineVolumeSpec"), inline)
	}
	size := 0
	for key, value := range a.Status.AttachmentMetadata {
		size += len(key) + len(value)
	}
	if size > 256<<10 {
		errs.Add(field.TooLong(statusPath.Child("attachmentMetadata"), "", 256<<10))
	}
	checkFailure := func(name string, failure *storagev1.VolumeError) {
		if failure != nil {
			errs.MaxLength(statusPath.Child(name, "message"), failure.Message, 1024)
			check.NotNegativeIfSet(&errs, statusPath.Child(name, "errorCode"), failure.ErrorCode)
		}
	}
	checkFailure("attachError", a.Status.AttachError)
	checkFailure("detachError", a.Status.DetachError)
	return errs.List
}

// checkInlineVolume checks a Pod's own volume that was translated for a CSI driver.
func checkInlineVolume(errs *check.Errors, at *field.Path, spec *corev1.PersistentVolumeSpec) {
	errs.Add(podspec.ValidatePersistentSource(at, "", spec)...)
	if spec.CSI == nil {
		errs.Required(at.Child("csi"), "has to be specified in the context of inline volumes")
	}
	forbid := func(name string, given bool) {
		if given {
			errs.Forbidden(at.Child(name), "may not be specified in the context of inline volumes")
		}
	}
	forbid("claimRef", spec.ClaimRef != nil)
	forbid("capacity", len(spec.Capacity) > 0)
	forbid("nodeAffinity", spec.NodeAffinity != nil)
	forbid("storageClassName", spec.StorageClassName != "")
	if policy := spec.PersistentVolumeReclaimPolicy; policy != "" && policy != corev1.PersistentVolumeReclaimRetain {
		errs.Forbidden(at.Child("persistentVolumeReclaimPolicy"), "may only be Retain in the context of inline volumes")
	}
	if spec.VolumeMode != nil && *spec.VolumeMode != corev1.PersistentVolumeFilesystem {
		errs.Forbidden(at.Child("volumeMode"), "may not specify volumeMode other than Filesystem in the context of inline volumes")
	}
}

package kinds

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"

	"github.com/proa-project/proa/internal/object"
)

// PersistentVolumeClaim asks for storage.
var PersistentVolumeClaim = define(Info{
	Version: "v1", Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims", ShortNames: []string{"pvc"}, Namespaced: true, ReturnsDeleted: true,
}, Rules[*corev1.PersistentVolumeClaim]{
	Default: defaultClaim,
	PrepareCreate: func(c *corev1.PersistentVolumeClaim, _ time.Time) {
		c.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
		alignDataSources(&c.Spec)
	},
	PrepareUpdate: func(c, old *corev1.PersistentVolumeClaim) {
		c.Status = old.Status
		alignDataSources(&c.Spec)
	},
	ValidateCreate: validateClaim,
	ValidateUpdate: revalidate(validateClaim, checkClaimChange),
	Warnings: func(c, _ *corev1.PersistentVolumeClaim) []string {
		return append(classAnnotationWarnings(&c.ObjectMeta), claimSpecWarnings(specPath, &c.Spec)...)
	},
	Subresources: statusSubresource(func(c, old *corev1.PersistentVolumeClaim) { c.Spec = old.Spec }, validateClaimStatus),
	Columns: columns{
		nameColumn, column("Status", "The claim's phase."), column("Volume", "The volume that it is bound to."), column("Capacity", "The size of that volume."),
		column("Access Modes", "How it can be mounted."), column("StorageClass", "Its storage class."), column("VolumeAttributesClass", "Its attributes class."),
		ageColumn, wideColumn("VolumeMode", "Filesystem or Block."),
	},
	Row: func(c *corev1.PersistentVolumeClaim, now time.Time) metav1.TableRow {
		var capacity, modes string
		if c.Spec.VolumeName != "" {
			capacity, modes = check.Amount(c.Status.Capacity[corev1.ResourceStorage]), accessModesCell(c.Status.AccessModes)
		}
		return row(c.Name, phaseCell(&c.ObjectMeta, string(c.Status.Phase)), c.Spec.VolumeName, capacity, modes,
			storageClassCell(&c.ObjectMeta, ptr.Deref(c.Spec.StorageClassName, "")), ptr.Deref(c.Spec.VolumeAttributesClassName, unset),
			age(c.CreationTimestamp, now), string(*c.Spec.VolumeMode))
	},
})

func defaultClaim(c *corev1.PersistentVolumeClaim) {
	podspec.DefaultClaimSpec(&c.Spec)
	fill.Zero(&c.Status.Phase, corev1.ClaimPending)
	fill.Millis(c.Status.Capacity, c.Status.AllocatedResources)
}

// alignDataSources copies whichever of the two fields is given to the other. The older one
// ignores what it never supported, and sources in other namespaces are switched off.
func alignDataSources(spec *corev1.PersistentVolumeClaimSpec) {
	if ref := spec.DataSourceRef; ref != nil && ptr.Deref(ref.Namespace, "") != "" {
		spec.DataSourceRef = nil
	}
	switch source, ref := spec.DataSource, spec.DataSourceRef; {
	case source == nil && ref != nil:
		spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
	case source != nil && ref == nil:
		if kind := ptr.Deref(source.APIGroup, "") + "/" + source.Kind; kind == "/PersistentVolumeClaim" || kind == "snapshot.storage.k8s.io/VolumeSnapshot" {
			spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: source.APIGroup, Kind: source.Kind, Name: source.Name}
		} else {
			spec.DataSource = nil
		}
	}
}

func validateClaim(c *corev1.PersistentVolumeClaim) field.ErrorList {
	return append(checkCoreMeta(&c.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain).List, podspec.ValidateClaimSpec(specPath, &c.Spec)...)
}

func checkClaimChange(errs *check.Errors, c, old *corev1.PersistentVolumeClaim) {
	allowed := old.Spec.DeepCopy()
	fill.Zero(&allowed.VolumeName, c.Spec.VolumeName)
	annotation, annotated := c.Annotations[corev1.BetaStorageClassAnnotation]
	before, wasAnnotated := old.Annotations[corev1.BetaStorageClassAnnotation]
	// A class may be named late, or move from the annotation to the field.
	if class := c.Spec.StorageClassName; class != nil && allowed.StorageClassName == nil && (!wasAnnotated || *class == before) {
		allowed.StorageClassName = class
		if !annotated {
			annotation = before
		}
	}
	errs.Immutable(metadataPath.Child("annotations", corev1.BetaStorageClassAnnotation), annotation, before)
	size, oldSize := c.Spec.Resources.Requests[corev1.ResourceStorage], old.Spec.Resources.Requests[corev1.ResourceStorage]
	if c.Status.Phase == corev1.ClaimBound {
		allowed.Resources.Requests[corev1.ResourceStorage], allowed.VolumeAttributesClassName = size, c.Spec.VolumeAttributesClassName
	}
	if !object.Equal(&c.Spec, allowed) {
		errs.Forbidden(specPath, "spec is immutable after creation except resources.requests and volumeAttributesClassName for bound claims\n"+diff.Diff(allowed, c.Spec.DeepCopy()))
	}
	if check.Compare(size, oldSize) < 0 && check.Compare(size, old.Status.Capacity[corev1.ResourceStorage]) <= 0 {
		errs.Forbidden(specPath.Child("resources", "requests", "storage"), "field can not be less than status.capacity")
	}
	errs.Immutable(field.NewPath("volumeMode"), c.Spec.VolumeMode, old.Spec.VolumeMode)
	if class := c.Spec.VolumeAttributesClassName; old.Status.CurrentVolumeAttributesClassName != nil && ptr.Deref(class, "") == "" && !ptr.Equal(class, old.Spec.VolumeAttributesClassName) {
		errs.Forbidden(specPath.Child("volumeAttributesClassName"), "update to nil or an empty string is forbidden when status.currentVolumeAttributesClassName is not nil")
	}
}

func validateClaimStatus(c, old *corev1.PersistentVolumeClaim) field.ErrorList {
	errs := checkMetaUpdate(&c.ObjectMeta, &old.ObjectMeta)
	for name, amount := range c.Status.Capacity {
		errs.Quantity(statusPath.Child("capacity").Key(string(name)), "", amount)
	}
	checkName := func(at *field.Path, name corev1.ResourceName) {
		errs.Text(at, string(name), content.IsLabelKey)
		if check.IsNativeResource(name) {
			check.OneOf(&errs, at, name, corev1.ResourceStorage)
		}
	}
	for name, amount := range c.Status.AllocatedResources {
		at := statusPath.Child("allocatedResources").Key(string(name))
		checkName(at, name)
		errs.Quantity(at, "", amount)
	}
	for name, state := range c.Status.AllocatedResourceStatuses {
		at := statusPath.Child("allocatedResourceStatuses")
		checkName(at, name)
		check.OneOf(&errs, at, state, "ControllerResizeInProgress", "ControllerResizeInfeasible", "NodeResizeInProgress", "NodeResizeInfeasible", "NodeResizePending")
	}
	return errs.List
}

func claimSpecWarnings(at *field.Path, spec *corev1.PersistentVolumeClaimSpec) []string {
	return append(wholeByteWarnings(at.Child("resources", "requests"), spec.Resources.Requests), wholeByteWarnings(at.Child("resources", "limits"), spec.Resources.Limits)...)
}

func wholeByteWarnings(at *field.Path, amounts corev1.ResourceList) []string {
	if size := amounts[corev1.ResourceStorage]; size.MilliValue()%1000 != 0 {
		return []string{fmt.Sprintf("%s: fractional byte value %q is invalid, must be an integer", at.Key("storage"), check.Amount(size))}
	}
	return nil
}

func classAnnotationWarnings(meta *metav1.ObjectMeta) []string {
	if metav1.HasAnnotation(*meta, corev1.BetaStorageClassAnnotation) {
		return []string{"metadata.annotations[" + corev1.BetaStorageClassAnnotation + `]: deprecated since v1.8; use "storageClassName" attribute instead`}
	}
	return nil
}

func phaseCell(meta *metav1.ObjectMeta, phase string) string {
	if meta.DeletionTimestamp != nil {
		return "Terminating"
	}
	return phase
}

func storageClassCell(meta *metav1.ObjectMeta, class string) string {
	if annotated, set := meta.Annotations[corev1.BetaStorageClassAnnotation]; set {
		return annotated
	}
	return class
}

func accessModesCell(modes []corev1.PersistentVolumeAccessMode) string {
	var short []string
	for _, mode := range [...][2]string{{"ReadWriteOnce", "RWO"}, {"ReadOnlyMany", "ROX"}, {"ReadWriteMany", "RWX"}, {"ReadWriteOncePod", "RWOP"}} {
		if slices.Contains(modes, corev1.PersistentVolumeAccessMode(mode[0])) {
			short = append(short, mode[1])
		}
	}
	return strings.Join(short, ",")
}

// ClassOfClaim returns the StorageClass that a claim names. The annotation that came before
// the field still wins.
func ClassOfClaim(claim *corev1.PersistentVolumeClaim) string {
	if class, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]; annotated {
		return class
	}
	return ptr.Deref(claim.Spec.StorageClassName, "")
}

package kinds

import (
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

// PersistentVolume is a piece of storage that a claim can be bound to.
var PersistentVolume = define(Info{
	Version: "v1", Kind: "PersistentVolume", Plural: "persistentvolumes", ShortNames: []string{"pv"}, ReturnsDeleted: true,
}, Rules[*corev1.PersistentVolume]{
	Default: func(v *corev1.PersistentVolume) {
		fill.Zero(&v.Status.Phase, corev1.VolumePending)
		fill.Zero(&v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
		fill.Nil(&v.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
		podspec.DefaultPersistentVolume(&v.Spec)
	},
	PrepareCreate: func(v *corev1.PersistentVolume, now time.Time) {
		v.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: new(metav1.NewTime(now).Rfc3339Copy())}
	},
	PrepareUpdate:  func(v, old *corev1.PersistentVolume) { v.Status = old.Status },
	ValidateCreate: validatePersistentVolume,
	ValidateUpdate: revalidate(validatePersistentVolume, checkPersistentVolumeChange),
	Warnings: func(v, _ *corev1.PersistentVolume) []string {
		warnings := append(classAnnotationWarnings(&v.ObjectMeta), wholeByteWarnings(specPath.Child("capacity"), v.Spec.Capacity)...)
		return append(warnings, podspec.PersistentVolumeWarnings(specPath, &v.Spec)...)
	},
	Subresources: map[string]Subresource[*corev1.PersistentVolume]{"status": {
		Ignores: []string{"spec"},
		Prepare: func(v, old *corev1.PersistentVolume) { v.Spec = old.Spec },
		Stamp:   stampVolumePhase,
		Validate: func(v, old *corev1.PersistentVolume) field.ErrorList {
			return checkMetaUpdate(&v.ObjectMeta, &old.ObjectMeta).List
		},
	}},
	Columns: columns{
		nameColumn, column("Capacity", "The volume's size."), column("Access Modes", "How it can be mounted."),
		column("Reclaim Policy", "What becomes of it after its claim."), column("Status", "Its phase."), column("Claim", "The claim that it is bound to."),
		column("StorageClass", "Its storage class."), column("VolumeAttributesClass", "Its attributes class."), column("Reason", "Why it failed."),
		ageColumn, wideColumn("VolumeMode", "Filesystem or Block."),
	},
	Row: func(v *corev1.PersistentVolume, now time.Time) metav1.TableRow {
		var claim string
		if ref := v.Spec.ClaimRef; ref != nil {
			claim = ref.Namespace + "/" + ref.Name
		}
		return row(v.Name, check.Amount(v.Spec.Capacity[corev1.ResourceStorage]), accessModesCell(v.Spec.AccessModes), string(v.Spec.PersistentVolumeReclaimPolicy),
			phaseCell(&v.ObjectMeta, string(v.Status.Phase)), claim, storageClassCell(&v.ObjectMeta, v.Spec.StorageClassName),
			ptr.Deref(v.Spec.VolumeAttributesClassName, unset), v.Status.Reason, age(v.CreationTimestamp, now), string(*v.Spec.VolumeMode))
	},
})

// stampVolumePhase notes when the phase changed, unless the writer says so itself.
func stampVolumePhase(v, old *corev1.PersistentVolume, now time.Time) {
	changed, before := &v.Status.LastPhaseTransitionTime, old.Status.LastPhaseTransitionTime
	if v.Status.Phase == old.Status.Phase {
		fill.Zero(changed, before)
	} else if *changed == nil || (*changed).Equal(before) {
		*changed = new(metav1.NewTime(now).Rfc3339Copy())
	}
}

func validatePersistentVolume(v *corev1.PersistentVolume) field.ErrorList {
	errs, spec, capacity := checkCoreMeta(&v.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), &v.Spec, specPath.Child("capacity")
	if len(spec.Capacity) == 0 {
		errs.Required(capacity, "")
	}
	if _, sized := spec.Capacity[corev1.ResourceStorage]; !sized || len(spec.Capacity) > 1 {
		errs.Add(field.NotSupported(capacity, spec.Capacity.DeepCopy(), []string{"storage"}))
	}
	for name, amount := range spec.Capacity {
		if amount.Sign() <= 0 {
			errs.Invalid(capacity.Key(string(name)), check.Amount(amount), "must be greater than zero")
		}
	}
	check.OneOf(&errs, specPath.Child("persistentVolumeReclaimPolicy"), spec.PersistentVolumeReclaimPolicy, "Delete", "Recycle", "Retain")
	check.OneOf(&errs, specPath.Child("volumeMode"), *spec.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	errs.OptionalText(specPath.Child("storageClassName"), spec.StorageClassName, content.IsDNS1123Subdomain)
	if class := spec.VolumeAttributesClassName; class != nil {
		errs.RequiredText(specPath.Child("volumeAttributesClassName"), *class, content.IsDNS1123Subdomain)
		if spec.CSI == nil {
			errs.Required(specPath.Child("csi"), "has to be specified when using volumeAttributesClassName")
		}
	}
	switch at := specPath.Child("nodeAffinity", "required"); {
	case spec.NodeAffinity == nil:
	case spec.NodeAffinity.Required == nil:
		errs.Required(at, "must specify required node constraints")
	default:
		errs.Add(podspec.ValidateNodeSelector(at, spec.NodeAffinity.Required)...)
	}
	return append(errs.List, podspec.ValidatePersistentSource(specPath, v.Name, spec)...)
}

func checkPersistentVolumeChange(errs *check.Errors, v, old *corev1.PersistentVolume) {
	allowed := old.Spec.PersistentVolumeSource.DeepCopy()
	if allowed.CSI != nil && v.Spec.CSI != nil && allowed.CSI.ControllerExpandSecretRef == nil {
		allowed.CSI.ControllerExpandSecretRef = v.Spec.CSI.ControllerExpandSecretRef
	}
	if !object.Equal(&v.Spec.PersistentVolumeSource, allowed) {
		errs.Forbidden(specPath.Child("persistentvolumesource"), "spec.persistentvolumesource is immutable after creation\n"+diff.Diff(allowed, &v.Spec.PersistentVolumeSource))
	}
	errs.Immutable(field.NewPath("volumeMode"), v.Spec.VolumeMode, old.Spec.VolumeMode)
	if old.Spec.NodeAffinity != nil && !object.Equal(withStableLabels(v.Spec.NodeAffinity), withStableLabels(old.Spec.NodeAffinity)) {
		errs.Invalid(field.NewPath("nodeAffinity"), v.Spec.NodeAffinity, "field is immutable, except for updating from beta label to GA")
	}
	if old.Spec.VolumeAttributesClassName != nil && v.Spec.VolumeAttributesClassName == nil {
		errs.Forbidden(specPath.Child("volumeAttributesClassName"), "update from non-nil value to nil is forbidden")
	}
}

// withStableLabels returns a copy in which beta node labels have their present names.
func withStableLabels(affinity *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	if affinity == nil || affinity.Required == nil {
		return affinity
	}
	renamed := strings.NewReplacer("failure-domain.beta.", "topology.", "beta.kubernetes.io/instance-type", corev1.LabelInstanceTypeStable,
		"beta.kubernetes.io/arch", corev1.LabelArchStable, "beta.kubernetes.io/os", corev1.LabelOSStable)
	affinity = affinity.DeepCopy()
	for _, term := range affinity.Required.NodeSelectorTerms {
		for i, match := range term.MatchExpressions {
			term.MatchExpressions[i].Key = renamed.Replace(match.Key)
		}
	}
	return affinity
}

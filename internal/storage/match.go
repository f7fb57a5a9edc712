package storage

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// ClassOfVolume returns the StorageClass that a volume is in.
func ClassOfVolume(volume *corev1.PersistentVolume) string {
	if class, annotated := volume.Annotations[corev1.BetaStorageClassAnnotation]; annotated {
		return class
	}
	return volume.Spec.StorageClassName
}

// ClaimKey names the claim that a volume is bound or promised to, or is the zero value.
func ClaimKey(volume *corev1.PersistentVolume) object.Key {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return object.Key{Namespace: ref.Namespace, Name: ref.Name}
	}
	return object.Key{}
}

// IsFor reports whether a volume is bound or promised to this very claim.
func IsFor(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return ClaimKey(volume) == object.KeyOf(claim) && cmp.Or(volume.Spec.ClaimRef.UID, claim.UID) == claim.UID
}

// Free reports whether any claim may take a volume.
func Free(volume *corev1.PersistentVolume) bool {
	phase := volume.Status.Phase
	return volume.Spec.ClaimRef == nil && volume.DeletionTimestamp == nil && (phase == corev1.VolumeAvailable || phase == corev1.VolumePending)
}

// ReferenceTo returns what a volume holds to be bound to a claim.
func ReferenceTo(claim *corev1.PersistentVolumeClaim) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID, ResourceVersion: claim.ResourceVersion,
	}
}

// Take returns the write that binds a volume to a claim. The claim's side follows from it.
func Take(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) client.Write {
	taken := object.Shallow(volume)
	if volume.Spec.ClaimRef == nil {
		taken = object.Annotated(volume, BoundByController, "yes")
	}
	taken.Spec.ClaimRef = ReferenceTo(claim)
	return client.Update(taken)
}

// Mismatch says why a volume cannot serve a claim that names it, or is empty.
func Mismatch(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) string {
	if problem := unfit(claim, volume); problem != "" || ClassOfVolume(volume) == kinds.ClassOfClaim(claim) {
		return problem
	}
	return "storageClassName does not match"
}

// unfit is Mismatch but for the class, which does not count if the volume names the claim.
func unfit(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) string {
	lacks := func(mode corev1.PersistentVolumeAccessMode) bool {
		return !slices.Contains(volume.Spec.AccessModes, mode)
	}
	switch {
	case volume.DeletionTimestamp != nil:
		return "the volume is marked for deletion"
	case Size(volume.Spec.Capacity) < Size(claim.Spec.Resources.Requests):
		return "requested PV is too small"
	case ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != ptr.Deref(volume.Spec.VolumeAttributesClassName, ""):
		return "volumeAttributesClassName does not match"
	case *claim.Spec.VolumeMode != *volume.Spec.VolumeMode:
		return "incompatible volumeMode"
	case slices.ContainsFunc(claim.Spec.AccessModes, lacks):
		return "incompatible accessMode"
	}
	return ""
}

var (
	volumesByClaim = object.IndexBy(func(volume *corev1.PersistentVolume) string { return ClaimKey(volume).String() })
	freeByClass    = &object.Index{Values: func(obj object.Object) []string {
		if volume := obj.(*corev1.PersistentVolume); Free(volume) {
			return []string{"=" + ClassOfVolume(volume)}
		}
		return nil
	}}
)

// Naming selects the volumes that are bound or promised to a claim of some name.
func Naming(claim object.Key) object.Query { return object.Where(volumesByClaim, claim.String()) }

// Promised returns a volume that names a claim and can serve it, or nil.
func Promised(r client.Reader, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	for _, volume := range client.List[*corev1.PersistentVolume](r, Naming(object.KeyOf(claim))) {
		if IsFor(volume, claim) && unfit(claim, volume) == "" {
			return volume
		}
	}
	return nil
}

// Candidates lists the free volumes that could serve a claim, the best fit first.
func Candidates(r client.Reader, claim *corev1.PersistentVolumeClaim) []*corev1.PersistentVolume {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(claim.Spec.Selector, &metav1.LabelSelector{}))
	volumes := client.List[*corev1.PersistentVolume](r, object.Where(freeByClass, "="+kinds.ClassOfClaim(claim)))
	volumes = slices.DeleteFunc(volumes, func(volume *corev1.PersistentVolume) bool {
		return err != nil || unfit(claim, volume) != "" || !selector.Matches(labels.Set(volume.Labels))
	})
	// A volume with modes to spare is kept for a claim that needs them, unless the scheduler chooses.
	spares := !WaitsForConsumer(ClassOf(r, claim))
	slices.SortStableFunc(volumes, func(a, b *corev1.PersistentVolume) int {
		if spares && len(a.Spec.AccessModes) != len(b.Spec.AccessModes) {
			return len(a.Spec.AccessModes) - len(b.Spec.AccessModes)
		}
		return cmp.Compare(Size(a.Spec.Capacity), Size(b.Spec.Capacity))
	})
	return volumes
}

// ClassOf returns a claim's class, or nil.
func ClassOf(r client.Reader, claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	if name := kinds.ClassOfClaim(claim); name != "" {
		return client.Get[*storagev1.StorageClass](r, object.Key{Name: name})
	}
	return nil
}

// VolumeOf returns the volume that a claim, which may be nil, is bound to, or nil.
func VolumeOf(r client.Reader, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	if claim == nil || claim.Status.Phase != corev1.ClaimBound || claim.Spec.VolumeName == "" {
		return nil
	}
	volume := client.Get[*corev1.PersistentVolume](r, object.Key{Name: claim.Spec.VolumeName})
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID != claim.UID {
		return nil
	}
	return volume
}

// Reaches reports whether a node meets a volume's affinity.
func Reaches(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	affinity := volume.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return true
	}
	// Only labels count, as they are all that a kubelet checks.
	matches, _ := helpers.MatchNodeSelectorTerms(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}}, affinity.Required)
	return matches
}

var zoneLabels = [][2]string{
	{corev1.LabelTopologyZone, corev1.LabelTopologyZone}, {corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
	{corev1.LabelTopologyRegion, corev1.LabelTopologyRegion}, {corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
}

// InZone reports whether a node is where a volume's labels say. One that is in no zone is in all.
func InZone(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	zoned, astray := false, false
	for _, names := range zoneLabels {
		zoned = zoned || node.Labels[names[0]] != ""
		if zones := volume.Labels[names[0]]; zones != "" {
			astray = astray || !slices.Contains(strings.Split(zones, "__"), cmp.Or(node.Labels[names[0]], node.Labels[names[1]]))
		}
	}
	return !zoned || !astray
}

// Allows reports whether a class may make a volume for a node.
func Allows(class *storagev1.StorageClass, node *corev1.Node) bool {
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchLabelExpressions, func(wanted corev1.TopologySelectorLabelRequirement) bool {
			value, labelled := node.Labels[wanted.Key]
			return !labelled || !slices.Contains(wanted.Values, value)
		})
	})
}

// volumesByNode files a volume under every value that its affinity asks for.
var volumesByNode = &object.Index{Values: func(obj object.Object) (values []string) {
	if affinity := obj.(*corev1.PersistentVolume).Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
				values = append(values, requirement.Values...)
			}
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}}

// VolumesOn selects the volumes whose affinity names a node.
func VolumesOn(node string) object.Query { return object.Where(volumesByNode, node) }

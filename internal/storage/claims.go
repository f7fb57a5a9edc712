// Package storage holds the facts about claims and volumes that the controllers, the scheduler
// and the node must agree on.
package storage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/proa-project/proa/internal/object"
)

// The annotations by which the binder, the scheduler and provisioners speak to each other.
const (
	BindCompleted     = "pv.kubernetes.io/bind-completed"
	BoundByController = "pv.kubernetes.io/bound-by-controller"
	ProvisionedBy     = "pv.kubernetes.io/provisioned-by"
	MigratedTo        = "pv.kubernetes.io/migrated-to"
	SelectedNode      = "volume.kubernetes.io/selected-node"
	Provisioner       = "volume.kubernetes.io/storage-provisioner"
	BetaProvisioner   = "volume.beta.kubernetes.io/storage-provisioner"
	Resizer           = "volume.kubernetes.io/storage-resizer"
)

// NoProvisioner is that of a class whose volumes are made by hand.
const NoProvisioner = "kubernetes.io/no-provisioner"

// ClaimName names the claim behind a volume of a Pod, or is empty.
func ClaimName(pod *corev1.Pod, v *corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return ephemeral.VolumeClaimName(pod, v)
	}
	return ""
}

// PodsByClaim gives the name of each claim that a Pod uses.
var PodsByClaim = &object.Index{Values: func(obj object.Object) (claims []string) {
	pod := obj.(*corev1.Pod)
	for i := range pod.Spec.Volumes {
		if name := ClaimName(pod, &pod.Spec.Volumes[i]); name != "" && !slices.Contains(claims, name) {
			claims = append(claims, name)
		}
	}
	return claims
}}

// Users selects the Pods that name a claim.
func Users(claim object.Key) object.Query {
	return object.Query{Namespace: claim.Namespace, Index: PodsByClaim, Value: claim.Name}
}

// Bound reports whether the binder has finished with a claim.
func Bound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, BindCompleted)
}

// WaitsForConsumer reports whether a class, which may be nil, leaves binding to the scheduler.
func WaitsForConsumer(class *storagev1.StorageClass) bool {
	return class != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// ForOnePod reports whether some access modes allow no second Pod.
func ForOnePod(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteOncePod)
}

// ForManyNodes reports whether some access modes allow a second node.
func ForManyNodes(modes []corev1.PersistentVolumeAccessMode) bool {
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}

// Size returns the bytes of storage in a list.
func Size(list corev1.ResourceList) int64 { return list.Storage().Value() }

// DefaultAnnotation marks the class of the claims that name none.
const DefaultAnnotation = "storageclass.kubernetes.io/is-default-class"

// DefaultClass names the newest class that is marked as the default, the first among equals.
func DefaultClass(classes []*storagev1.StorageClass) *string {
	var newest *storagev1.StorageClass
	for _, class := range classes {
		marked := class.Annotations[DefaultAnnotation] == "true" || class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true"
		if marked && (newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp)) {
			newest = class
		}
	}
	if newest == nil {
		return nil
	}
	return new(newest.Name)
}

// Classless reports whether a claim says nothing of classes, and so takes the default.
func Classless(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.StorageClassName == nil && !metav1.HasAnnotation(claim.ObjectMeta, corev1.BetaStorageClassAnnotation)
}

// WithCondition returns a claim's conditions with one in place of all that tell of its growth.
// An empty type leaves none.
func WithCondition(claim *corev1.PersistentVolumeClaim, condition corev1.PersistentVolumeClaimCondition) []corev1.PersistentVolumeClaimCondition {
	conditions := slices.DeleteFunc(slices.Clone(claim.Status.Conditions), func(c corev1.PersistentVolumeClaimCondition) bool {
		return slices.Contains([]corev1.PersistentVolumeClaimConditionType{
			corev1.PersistentVolumeClaimResizing, corev1.PersistentVolumeClaimFileSystemResizePending,
			corev1.PersistentVolumeClaimControllerResizeError, corev1.PersistentVolumeClaimNodeResizeError,
		}, c.Type)
	})
	if condition.Status = corev1.ConditionTrue; condition.Type != "" {
		conditions = append(conditions, condition)
	}
	return conditions
}

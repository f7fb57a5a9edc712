package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/kinds"
)

// checkClaimResize lets a claim grow only if its class says that it can.
func checkClaimResize(_ context.Context, r *Request) error {
	claim, _ := r.Object.(*corev1.PersistentVolumeClaim)
	old, _ := r.Old.(*corev1.PersistentVolumeClaim)
	if claim == nil || old == nil || r.Subresource != "" || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	name := kinds.ClassOfClaim(claim)
	class := get[*storagev1.StorageClass](r, "", name)
	if class == nil || name != kinds.ClassOfClaim(old) || !isTrue(class.AllowVolumeExpansion) {
		return r.Forbid("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	}
	return nil
}

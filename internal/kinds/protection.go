package kinds

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/object"
)

// ProtectionFinalizer names the finalizer that keeps a storage object while it is in use. For
// other kinds it is empty.
func ProtectionFinalizer(obj object.Object) string {
	switch obj.(type) {
	case *corev1.PersistentVolume:
		return "kubernetes.io/pv-protection"
	case *corev1.PersistentVolumeClaim:
		return "kubernetes.io/pvc-protection"
	case *storagev1.VolumeAttributesClass:
		return "kubernetes.io/vac-protection"
	default:
		return ""
	}
}

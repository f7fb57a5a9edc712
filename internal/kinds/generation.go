package kinds

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

// countChange starts a new generation if the spec is not what it was.
func countChange[T any](meta *metav1.ObjectMeta, spec, old T) {
	if !object.Equal(spec, old) {
		meta.Generation++
	}
}

// specIsNew reports whether a write creates an object or starts a generation of it.
func specIsNew[S any, T pointerTo[S]](obj, old T) bool {
	return old == nil || obj.GetGeneration() != old.GetGeneration()
}

// keepMeta undoes a status writer's changes to the metadata that belongs to the spec's writer.
func keepMeta(meta, old *metav1.ObjectMeta) {
	meta.Labels, meta.Annotations, meta.Finalizers, meta.OwnerReferences = old.Labels, old.Annotations, old.Finalizers, old.OwnerReferences
}

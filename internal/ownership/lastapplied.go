package ownership

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/merge"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
)

// kubectl is the one manager that may move between client-side and server-side apply.
const kubectl = "kubectl"

const lastApplied = corev1.LastAppliedConfigAnnotation

// withoutLastApplied drops the conflicts over fields that still hold what client-side
// apply put there. An annotation that is missing or unusable excuses nothing.
func withoutLastApplied(conflicts merge.Conflicts, live object.Object, current *typed.TypedValue, t typed.ParseableType, apiVersion string) merge.Conflicts {
	var manifest unstructured.Unstructured
	if manifest.UnmarshalJSON([]byte(live.GetAnnotations()[lastApplied])) != nil || manifest.GetAPIVersion() != apiVersion {
		return conflicts
	}
	previous, err := t.FromUnstructured(manifest.Object)
	if err != nil || current.Validate() != nil {
		return conflicts
	}
	applied, err := previous.ToFieldSet()
	if err != nil {
		return conflicts
	}
	since, err := previous.Compare(current)
	if err != nil {
		return conflicts
	}
	return slices.DeleteFunc(conflicts, func(c merge.Conflict) bool {
		return applied.Has(c.Path) && !since.Modified.Has(c.Path) && !since.Added.Has(c.Path) && !since.Removed.Has(c.Path)
	})
}

// refreshLastApplied keeps the annotation, where there is one, equal to the manifest, so
// that a return to client-side apply works. It is dropped if it would not fit.
func refreshLastApplied(obj object.Object, config map[string]any) error {
	annotations := obj.GetAnnotations()
	if annotations[lastApplied] == "" {
		return nil
	}
	manifest := (&unstructured.Unstructured{Object: config}).DeepCopy()
	others := manifest.GetAnnotations()
	delete(others, lastApplied)
	manifest.SetAnnotations(others)
	text, err := manifest.MarshalJSON()
	if err != nil {
		return err
	}
	annotations[lastApplied] = string(text)
	if validation.ValidateAnnotationsSize(annotations) != nil {
		delete(annotations, lastApplied)
	}
	obj.SetAnnotations(annotations)
	return nil
}

package ownership

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/merge"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
)

// Apply merges config, a decoded manifest, into live as server-side apply does, and
// returns a new object with its managedFields set. On a create, live is an empty object.
// Errors are API errors: a conflict, or a manifest that does not fit the kind.
func Apply(live object.Object, config map[string]any, w Writer, force bool) (object.Object, error) {
	t, kind := w.typeOf(live)
	manifest := &unstructured.Unstructured{Object: config}
	if given := manifest.GroupVersionKind(); given != kind {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("invalid object type: %v", given))
	}
	if manifest.GetManagedFields() != nil {
		return nil, apierrors.NewBadRequest("metadata.managedFields must be nil")
	}
	ms, err := managers(nil).decode(live.GetManagedFields())
	if err != nil {
		return nil, failure("failed to decode managed fields: %v", err)
	}
	if len(ms) == 0 {
		earlier := w
		earlier.Manager = beforeFirstApply
		if ms, err = ms.update(nil, live, earlier); err != nil {
			return nil, failure("failed to create manager for existing fields: %v", err)
		}
	}

	a := application{writer: w, managers: ms, like: live}
	if a.config, err = t.FromUnstructured(config); err != nil {
		return nil, failure("failed to create typed patch object (%s): %v", describe(manifest), err)
	}
	if a.live, err = typedValue(t, bare(live, kind)); err != nil {
		return nil, failure("failed to create typed live object (%s): %v", describe(live), err)
	}
	merged, ms, err := a.run(force)
	var conflicts merge.Conflicts
	if errors.As(err, &conflicts) {
		if w.Manager == kubectl {
			conflicts = withoutLastApplied(conflicts, live, a.live, t, w.APIVersion)
		}
		if len(conflicts) > 0 {
			return nil, conflictError(conflicts)
		}
		merged, ms, err = a.run(true)
	}
	if err != nil {
		return nil, failure("%v", err)
	}

	var result object.Object
	if merged == nil {
		result = object.Copy(bare(live, kind))
	} else if result, err = objectLike(live, merged); err != nil {
		return nil, failure("failed to convert new object (%s) to proper version: %v", describe(manifest), err)
	}
	if w.Manager == kubectl {
		if err := refreshLastApplied(result, config); err != nil {
			return nil, failure("failed to build last-applied annotation: %v", err)
		}
	}
	for i := range ms {
		ms[i].time = ms[i].time.DeepCopy()
	}
	result.SetManagedFields(ms.encode())
	return result, nil
}

// beforeFirstApply owns what an untracked object held when it was first applied.
const beforeFirstApply = "before-first-apply"

// bare returns a shallow copy of obj with its kind set and without managedFields.
func bare(obj object.Object, kind schema.GroupVersionKind) object.Object {
	source := reflect.ValueOf(obj).Elem()
	target := reflect.New(source.Type())
	target.Elem().Set(source)
	copied := target.Interface().(object.Object)
	copied.SetManagedFields(nil)
	copied.GetObjectKind().SetGroupVersionKind(kind)
	return copied
}

func describe(obj object.Object) string {
	return fmt.Sprintf("%s/%s; %v", obj.GetNamespace(), obj.GetName(), obj.GetObjectKind().GroupVersionKind())
}

// application is an apply in the terms of structured-merge-diff, which needs only a
// schema, and so does not depend on the object having a Go type.
type application struct {
	live, config *typed.TypedValue
	like         object.Object
	managers     managers
	writer       Writer
}

// run returns the merged object, which is nil if nothing changed, and its managers.
func (a *application) run(force bool) (*typed.TypedValue, managers, error) {
	w := a.writer
	ms, applier := append(managers(nil), a.managers...).including(w.identity(byApply), w.APIVersion)
	updater, before := w.updater(a.like, ms)
	if a.dropsNothing(applier) {
		delete(before, applier.key()) // which spares the search for fields to remove, half of the work
	}
	merged, after, err := updater.Apply(a.live, a.config, fieldpath.APIVersion(w.APIVersion), before, applier.key(), force)
	if err != nil {
		return nil, nil, err
	}
	for i := range ms {
		paths := pathsOf(after, ms[i].key())
		if &ms[i] == applier {
			paths = paths.Difference(unowned())
		}
		ms[i].fields = ms[i].fields.replace(paths)
	}
	if applier.version = w.APIVersion; merged != nil {
		applier.time = stamp(w.Time)
	}
	return merged, ms, nil
}

// dropsNothing reports whether the manifest still has every field that its applier owns.
func (a *application) dropsNothing(applier *manager) bool {
	if applier.fields == nil || applier.version != a.writer.APIVersion {
		return false
	}
	stated, err := a.config.ToFieldSet()
	return err == nil && applier.fields.paths.Difference(stated.RecursiveDifference(a.writer.ignored())).Empty()
}

// unowned returns the paths that a manifest holds but its applier does not come to own.
var unowned = sync.OnceValue(func() *fieldpath.Set {
	paths := fieldpath.NewSet(pathOf("apiVersion"), pathOf("kind"), pathOf("metadata"))
	for _, name := range unownedMetadata {
		paths.Insert(pathOf("metadata", name))
	}
	return paths
})

func pathOf(names ...string) fieldpath.Path {
	path := make(fieldpath.Path, len(names))
	for i := range names {
		path[i].FieldName = &names[i]
	}
	return path
}

package ownership

import (
	"encoding/json"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/merge"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/shape"
)

// This file carries objects and managers into the terms of structured-merge-diff, and back.

func (w Writer) typeOf(obj object.Object) (typed.ParseableType, schema.GroupVersionKind) {
	if w.Custom != nil {
		return *w.Custom, schema.FromAPIVersionAndKind(w.APIVersion, obj.(*object.Custom).Kind)
	}
	t := shape.Of(reflect.TypeOf(obj))
	return t.MergeType(), schema.FromAPIVersionAndKind(w.APIVersion, t.Go.Name())
}

func typedValue(t typed.ParseableType, obj object.Object) (*typed.TypedValue, error) {
	custom, is := obj.(*object.Custom)
	if !is {
		return t.FromStructured(obj, typed.AllowDuplicates)
	}
	whole, err := custom.Unstructured()
	if err != nil {
		return nil, err
	}
	return t.FromUnstructured(whole, typed.AllowDuplicates)
}

// objectLike returns v as a new object of the same type as like. It shares nothing with v.
func objectLike(like object.Object, v *typed.TypedValue) (object.Object, error) {
	content, _ := v.AsValue().Unstructured().(map[string]any)
	if custom, is := like.(*object.Custom); is {
		data, err := json.Marshal(content)
		if err != nil {
			return nil, err
		}
		result := &object.Custom{Resource: custom.Resource}
		return result, result.UnmarshalJSON(data)
	}
	result := reflect.New(reflect.TypeOf(like).Elem()).Interface().(object.Object)
	return result, runtime.DefaultUnstructuredConverter.FromUnstructured(content, result)
}

// updater returns the merger for w's write to an object, and the fields of ms by their keys.
func (w Writer) updater(obj object.Object, ms managers) (*merge.Updater, fieldpath.ManagedFields) {
	updater := merge.UpdaterBuilder{Converter: oneVersion{}}
	if w.Convert != nil {
		updater.Converter = customVersions{w, obj}
	}
	own := fieldpath.APIVersion(w.APIVersion)
	if len(w.Ignores) > 0 {
		updater.IgnoreFilter = map[fieldpath.APIVersion]fieldpath.Filter{own: fieldpath.NewExcludeSetFilter(w.ignored())}
	}
	fields := make(fieldpath.ManagedFields, len(ms))
	for _, m := range ms {
		version := own
		if w.Convert != nil {
			version = fieldpath.APIVersion(m.version)
		}
		if m.fields != nil {
			fields[m.key()] = fieldpath.NewVersionedSet(m.fields.paths, version, m.Operation == byApply)
		}
		if updater.IgnoreFilter != nil {
			updater.IgnoreFilter[version] = updater.IgnoreFilter[own]
		}
	}
	return updater.BuildUpdater(), fields
}

func (w Writer) ignored() *fieldpath.Set {
	ignored := fieldpath.NewSet()
	for _, dotted := range w.Ignores {
		ignored.Insert(pathOf(strings.Split(dotted, ".")...))
	}
	return ignored
}

func pathsOf(fields fieldpath.ManagedFields, key string) *fieldpath.Set {
	if kept := fields[key]; kept != nil {
		return kept.Set()
	}
	return fieldpath.NewSet()
}

// oneVersion is the converter for a kind whose fields have the same paths in every version.
type oneVersion struct{}

func (oneVersion) Convert(v *typed.TypedValue, _ fieldpath.APIVersion) (*typed.TypedValue, error) {
	return v, nil
}

func (oneVersion) IsMissingVersionError(error) bool { return false }

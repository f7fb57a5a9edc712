package dynamic

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celmutation "k8s.io/apiserver/pkg/cel/mutation"
	celobject "k8s.io/apiserver/pkg/cel/mutation/dynamic"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/shape"
)

// maxMutationBytes bounds what one mutation's value grows to as JSON. CEL counts a value
// that is used many times only once.
const maxMutationBytes = 3 << 20

// withPatch applies a list of JSONPatch values. A `test` that fails leaves the object be.
func (v *view) withPatch(list ref.Val) ([]byte, error) {
	operations, err := new(exporter).export(list)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(operations)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.DecodePatch(encoded)
	if err != nil {
		return nil, fmt.Errorf("failed to create JSON patch: %w", err)
	}
	patched, err := v.patched(patch)
	if err != nil && !errors.Is(err, jsonpatch.ErrTestFailed) {
		return nil, fmt.Errorf("JSON Patch: %w", err)
	}
	return patched, nil
}

// withConfiguration merges an Object value as server-side apply would, but removes nothing.
func (v *view) withConfiguration(value ref.Val) ([]byte, error) {
	partial, is := value.(*celobject.ObjectVal)
	if !is {
		return nil, fmt.Errorf("unsupported return type from ApplyConfiguration expression: %v", value.Type())
	}
	fields, err := new(exporter).export(partial)
	if err != nil {
		return nil, err
	}
	if err := partial.CheckTypeNamesMatchFieldPathNames(); err != nil {
		return nil, fmt.Errorf("type mismatch: %w", err)
	}
	merged, err := v.merged(fields)
	if err != nil {
		return nil, fmt.Errorf("error applying patch: %w", err)
	}
	return json.Marshal(merged.AsValue().Unstructured())
}

func (v *view) merged(fields any) (*typed.TypedValue, error) {
	mergeType, err := v.mergeType()
	if err != nil {
		return nil, err
	}
	patch, err := mergeType.FromUnstructured(fields)
	if err != nil {
		return nil, fmt.Errorf("failed to convert patch object to typed object: %w", err)
	}
	if atomic := atomicParts(mergeType.Schema, mergeType.TypeRef, nil, fields); len(atomic) > 0 {
		slices.Sort(atomic)
		return nil, fmt.Errorf("invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: %s", strings.Join(atomic, ", "))
	}
	whole, err := v.value("object")
	if err != nil {
		return nil, err
	}
	live, err := mergeType.FromUnstructured(whole, typed.AllowDuplicates)
	if err != nil {
		return nil, fmt.Errorf("failed to convert original object to typed object: %w", err)
	}
	return live.Merge(patch)
}

func (v *view) mergeType() (typed.ParseableType, error) {
	if _, custom := v.object.(*object.Custom); custom {
		return v.version.Custom.MergeType()
	}
	return shape.Of(reflect.TypeOf(v.object)).MergeType(), nil
}

// atomicParts lists where a value would replace a list or a struct whole, and so drop what the writer put there.
func atomicParts(s *schema.Schema, t schema.TypeRef, at *field.Path, value any) (found []string) {
	atom, _ := s.Resolve(t)
	switch value := value.(type) {
	case map[string]any:
		if atom.Map == nil {
			return nil
		}
		if atom.Map.ElementRelationship == schema.Atomic {
			return []string{"." + at.String()}
		}
		for name, part := range value {
			if declared, is := atom.FindField(name); is {
				found = append(found, atomicParts(s, declared.Type, at.Child(name), part)...)
			}
		}
	case []any:
		if atom.List == nil {
			return nil
		}
		if atom.List.ElementRelationship == schema.Atomic {
			return []string{"." + at.String()}
		}
		for i, item := range value {
			found = append(found, atomicParts(s, atom.List.ElementType, at.Index(i), item)...)
		}
	}
	return found
}

// exporter turns CEL values into JSON values, and keeps count of their size.
type exporter struct{ bytes int }

func (e *exporter) export(value ref.Val) (any, error) {
	text, _ := value.(types.String)
	if e.bytes += len(text) + len(`"",`); e.bytes > maxMutationBytes {
		return nil, fmt.Errorf("a mutation may give at most %d bytes", maxMutationBytes)
	}
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Double, types.String:
		return value.Value(), nil
	case types.Uint:
		return int64(value), nil
	case types.Bytes:
		return e.export(types.String(base64.StdEncoding.EncodeToString(value)))
	case *celmutation.JSONPatchVal:
		return e.operation(value)
	case *celobject.ObjectVal:
		fields, err := value.ConvertToNative(reflect.TypeFor[map[string]any]())
		if err != nil {
			return nil, err
		}
		return e.export(types.DefaultTypeAdapter.NativeToValue(fields))
	case traits.Mapper:
		return e.fields(value)
	case traits.Lister:
		items := []any{}
		for it := value.Iterator(); it.HasNext() == types.True; {
			item, err := e.export(it.Next())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
	if text, is := value.ConvertToType(types.StringType).(types.String); is { // a time or a duration
		return string(text), nil
	}
	return nil, fmt.Errorf("a value of type %s has no form in JSON", value.Type().TypeName())
}

func (e *exporter) fields(value traits.Mapper) (_ any, err error) {
	fields := map[string]any{}
	for it := value.Iterator(); it.HasNext() == types.True; {
		key := it.Next()
		name, is := key.(types.String)
		if !is {
			return nil, fmt.Errorf("map key %v is not a string", key)
		}
		e.bytes += len(name)
		if fields[string(name)], err = e.export(value.Get(key)); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

func (e *exporter) operation(op *celmutation.JSONPatchVal) (_ any, err error) {
	e.bytes += len(op.Path) + len(op.From)
	fields := map[string]any{"op": op.Op, "path": op.Path}
	if op.From != "" {
		fields["from"] = op.From
	}
	if op.Val != nil {
		fields["value"], err = e.export(op.Val)
	}
	return fields, err
}

package dynamic

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// strictness says what becomes of fields that a built-in kind lacks.
type strictness bool

const (
	dropUnknown   strictness = false
	refuseUnknown strictness = true
)

// adopt makes mutated, which is JSON in v's version, the write's object. No failure policy
// forgives an error here.
func (m *mutator) adopt(v *view, mutated []byte, unknown strictness) error {
	next, err := v.decode(mutated, unknown)
	if err != nil {
		return err
	}
	if m.Object != nil {
		if next, err = m.fit(v, next.(object.Object)); err != nil {
			return err
		}
	}
	if same, err := sameJSON(next, m.subject()); same || err != nil {
		return err
	}
	reflect.ValueOf(m.subject()).Elem().Set(reflect.ValueOf(next).Elem())
	m.changed()
	return nil
}

func sameJSON(a, b any) (bool, error) {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return bytes.Equal(first, second), errors.Join(errFirst, errSecond)
}

// decode returns a new object of the same type as the view's.
func (v *view) decode(data []byte, unknown strictness) (runtime.Object, error) {
	next := reflect.New(reflect.TypeOf(v.object).Elem()).Interface().(runtime.Object)
	lapses, err := wire.JSON.Decode(data, next)
	if err != nil {
		return nil, err
	}
	kind := v.object.GetObjectKind().GroupVersionKind()
	if got := next.GetObjectKind().GroupVersionKind(); got != kind {
		return nil, fmt.Errorf("admission cannot change the kind of an object from %v to %v", kind, got)
	}
	if custom, is := next.(*object.Custom); is {
		custom.Resource = v.object.(*object.Custom).Resource
		_, err = v.version.Custom.Prune(custom)
	} else if unknown == refuseUnknown && len(lapses) > 0 {
		err = runtime.NewStrictDecodingError(lapses)
	}
	return next, err
}

// fit gives a mutated object its defaults, the request's version and its place.
func (m *mutator) fit(v *view, obj object.Object) (_ object.Object, err error) {
	if isOf(obj, v.version) {
		v.version.Default(obj)
		if v.version != m.Kind {
			if obj, err = convert(m.ctx, obj, v.version, m.Kind); err != nil {
				return nil, err
			}
		}
	}
	if stated := obj.GetNamespace(); m.Kind.Namespaced && stated != "" && stated != m.Key.Namespace {
		return nil, apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	obj.SetNamespace(m.Key.Namespace)

	// The entries that were there share their field sets with other objects, so they are kept if they can be.
	owners := m.Object.GetManagedFields()
	if same, err := sameJSON(obj.GetManagedFields(), owners); err == nil && same {
		obj.SetManagedFields(owners)
	} else if err := checkOwners(obj.GetManagedFields()); err != nil {
		obj.SetManagedFields(owners)
		m.warn(".metadata.managedFields was in an invalid state after admission; this could be caused by an outdated mutating admission controller; please fix your requests: " + err.Error())
	}
	return obj, nil
}

func checkOwners(entries []metav1.ManagedFieldsEntry) error {
	for _, entry := range entries {
		switch {
		case entry.Operation != metav1.ManagedFieldsOperationApply && entry.Operation != metav1.ManagedFieldsOperationUpdate:
			return errors.New("operation must be `Apply` or `Update`")
		case entry.APIVersion == "":
			return errors.New("apiVersion must not be empty")
		case entry.FieldsType != "FieldsV1":
			return fmt.Errorf("invalid fieldsType %q", entry.FieldsType)
		case entry.FieldsV1 != nil:
			if err := new(fieldpath.Set).FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
				return fmt.Errorf("error decoding set: %w", err)
			}
		}
	}
	return nil
}

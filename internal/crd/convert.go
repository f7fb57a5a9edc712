package crd

import (
	"context"
	"fmt"

	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
)

// fromStored reads each object by the present schema of the version that it was stored in,
// defaults included, and then converts it.
func (v *version) fromStored(ctx context.Context, stored []object.Object) ([]object.Object, error) {
	shown := make([]object.Object, len(stored))
	var foreign []*object.Custom
	var places []int
	for i, obj := range stored {
		custom := obj.(*object.Custom)
		source := v.family.find(custom.APIVersion)
		if source == nil {
			return nil, fmt.Errorf("request to convert CR from an invalid group/version: %s", custom.APIVersion)
		}
		custom, err := source.fit(custom, withDefaults)
		if err != nil {
			return nil, err
		}
		if shown[i] = custom; source != v {
			foreign, places = append(foreign, custom), append(places, i)
		}
	}
	converted, err := v.convert(ctx, foreign...)
	if err != nil {
		return nil, err
	}
	for n, obj := range converted {
		shown[places[n]] = obj
	}
	return shown, nil
}

func (f *family) toStored(ctx context.Context, obj object.Object) (object.Object, error) {
	converted, err := f.storage.convert(ctx, obj.(*object.Custom))
	if err != nil {
		return nil, err
	}
	return converted[0], nil
}

// forOwners implements kinds.Custom.Convert. Without a webhook a field has the same path in
// every version, so the object serves as it is.
func (f *family) forOwners(ctx context.Context, obj *object.Custom, apiVersion string) (*object.Custom, typed.ParseableType, error) {
	target := f.find(apiVersion)
	switch {
	case target == nil:
		return nil, typed.ParseableType{}, nil
	case f.webhook == nil:
		target = f.find(obj.APIVersion)
	default:
		converted, err := target.convert(ctx, obj)
		if err != nil {
			return nil, typed.ParseableType{}, err
		}
		obj = converted[0]
	}
	t, err := target.mergeType()
	return obj, t, err
}

// convert returns objects of other versions in this one, and changes none of them.
func (v *version) convert(ctx context.Context, objects ...*object.Custom) (converted []*object.Custom, err error) {
	if hook := v.family.webhook; hook != nil {
		if converted, err = hook.convert(ctx, objects, v.apiVersion); err != nil {
			return nil, err
		}
	} else {
		for _, obj := range objects {
			obj = object.Shallow(obj)
			obj.APIVersion = v.apiVersion
			converted = append(converted, obj)
		}
	}
	for i := range converted {
		if converted[i], err = v.fit(converted[i], withoutDefaults); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

package kinds

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
)

// defineVersion makes another version of a stored kind from two lossless conversions, which
// change nothing in their argument. Its rules are those of the stored kind, run on converted
// objects; adjust, unless it is nil, replaces those in which the versions differ.
func defineVersion[S any, T pointerTo[S], Stored object.Object](
	stored *Kind, group, version string, to func(T) Stored, from func(Stored) T, adjust func(*Rules[T]),
) *Kind {
	edit := func(obj T, change func(object.Object)) {
		converted := to(obj)
		change(converted)
		*obj = *from(converted)
	}
	prepare := func(rule func(obj, old object.Object)) func(obj, old T) {
		return func(obj, old T) { edit(obj, func(converted object.Object) { rule(converted, to(old)) }) }
	}
	validate := func(rule func(obj, old object.Object) field.ErrorList) func(obj, old T) field.ErrorList {
		return func(obj, old T) field.ErrorList { return rule(to(obj), to(old)) }
	}
	rules := Rules[T]{
		Default: func(obj T) { edit(obj, stored.Default) },
		PrepareCreate: func(obj T, now time.Time) {
			edit(obj, func(converted object.Object) { stored.PrepareCreate(converted, now) })
		},
		PrepareUpdate:  prepare(stored.PrepareUpdate),
		ValidateCreate: func(obj T) field.ErrorList { return stored.ValidateCreate(to(obj)) },
		ValidateUpdate: validate(stored.ValidateUpdate),
		Warnings: func(obj, old T) []string {
			if old == nil {
				return stored.Warnings(to(obj), nil)
			}
			return stored.Warnings(to(obj), to(old))
		},
		Subresources: map[string]Subresource[T]{},
		Columns:      stored.Columns,
		Row:          func(obj T, now time.Time) metav1.TableRow { return stored.Row(to(obj), now) },
	}
	for name, sub := range stored.Subresources {
		rules.Subresources[name] = Subresource[T]{Prepare: prepare(sub.Prepare), Validate: validate(sub.Validate), Ignores: sub.Ignores}
	}
	if adjust != nil {
		adjust(&rules)
	}

	info := stored.Info
	info.Group, info.Version = group, version
	kind := define(info, rules)
	kind.Stored = stored
	kind.ToStored = func(_ context.Context, obj object.Object) (object.Object, error) {
		converted := to(obj.(T))
		converted.GetObjectKind().SetGroupVersionKind(stored.GroupVersionKind())
		return converted, nil
	}
	kind.FromStored = func(_ context.Context, objects []object.Object) ([]object.Object, error) {
		shown := make([]object.Object, len(objects))
		for i, obj := range objects {
			shown[i] = from(obj.(Stored))
			shown[i].GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind())
		}
		return shown, nil
	}
	return kind
}

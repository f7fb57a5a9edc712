package kinds

import (
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
)

type pointerTo[S any] interface {
	*S
	object.Object
}

// define erases the Go type from a kind's rules. Validation is required; other rules
// that are left out do nothing.
func define[S any, T pointerTo[S]](info Info, typed Rules[T]) *Kind {
	kind := &Kind{Info: info, New: func() object.Object { return T(new(S)) }}
	kind.Default = func(obj object.Object) {
		if typed.Default != nil {
			typed.Default(obj.(T))
		}
	}
	kind.PrepareCreate = func(obj object.Object, now time.Time) {
		if typed.PrepareCreate != nil {
			typed.PrepareCreate(obj.(T), now)
		}
	}
	kind.PrepareUpdate, kind.Stamp = erasePrepare(typed.PrepareUpdate), eraseStamp(typed.Stamp)
	kind.ValidateCreate = func(obj object.Object) field.ErrorList { return typed.ValidateCreate(obj.(T)) }
	kind.ValidateUpdate = eraseValidate(typed.ValidateUpdate)
	kind.Warnings = func(obj, old object.Object) []string {
		if typed.Warnings == nil {
			return nil
		}
		previous, _ := old.(T)
		return typed.Warnings(obj.(T), previous)
	}

	kind.Subresources = map[string]Subresource[object.Object]{}
	for name, sub := range typed.Subresources {
		kind.Subresources[name] = Subresource[object.Object]{
			Prepare: erasePrepare(sub.Prepare), Stamp: eraseStamp(sub.Stamp), Validate: eraseValidate(sub.Validate), Ignores: sub.Ignores,
		}
	}
	if typed.Scale != nil {
		kind.Scale = func(obj object.Object) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
			return typed.Scale(obj.(T))
		}
		kind.SetReplicas = func(obj object.Object, replicas int32) { typed.SetReplicas(obj.(T), replicas) }
	}
	if typed.PrepareDelete != nil {
		kind.PrepareDelete = func(obj object.Object, now time.Time) { typed.PrepareDelete(obj.(T), now) }
	}
	if typed.GracePeriod != nil {
		kind.GracePeriod = func(obj object.Object, requested *int64) int64 { return typed.GracePeriod(obj.(T), requested) }
	}

	kind.Columns = typed.Columns
	kind.Row = func(obj object.Object, now time.Time) metav1.TableRow { return typed.Row(obj.(T), now) }
	kind.Fields = map[string]func(object.Object) string{"metadata.name": object.Object.GetName}
	kind.Fields["metadata.namespace"] = object.Object.GetNamespace
	for name, value := range typed.Fields {
		kind.Fields[name] = func(obj object.Object) string { return value(obj.(T)) }
	}
	return kind
}

func erasePrepare[T object.Object](prepare func(obj, old T)) func(obj, old object.Object) {
	return func(obj, old object.Object) {
		if prepare != nil {
			prepare(obj.(T), old.(T))
		}
	}
}

func eraseValidate[T object.Object](validate func(obj, old T) field.ErrorList) func(obj, old object.Object) field.ErrorList {
	return func(obj, old object.Object) field.ErrorList { return validate(obj.(T), old.(T)) }
}

func eraseStamp[T object.Object](stamp func(obj, old T, now time.Time)) func(obj, old object.Object, now time.Time) {
	if stamp == nil {
		return nil
	}
	return func(obj, old object.Object, now time.Time) { stamp(obj.(T), old.(T), now) }
}

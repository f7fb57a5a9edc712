package dynamic

import (
	"context"
	"fmt"

	reviewv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/cel/library"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// view is a write in one version of its kind. It lasts until the object is next changed.
type view struct {
	*write
	version *kinds.Kind
	// object and old may be nil. For a connection, object is its options.
	object, old runtime.Object
	values      map[string]any
}

func (w *write) in(version *kinds.Kind) (*view, error) {
	for _, v := range w.views {
		if v.version == version {
			return v, nil
		}
	}
	v := &view{write: w, version: version, object: w.subject(), old: w.Old, values: map[string]any{}}
	for _, part := range []*runtime.Object{&v.object, &v.old} {
		if version != w.Kind && isOf(*part, w.Kind) {
			converted, err := convert(w.ctx, (*part).(object.Object), w.Kind, version)
			if err != nil {
				return nil, apierrors.NewInternalError(err)
			}
			*part = converted
		}
	}
	w.views = append(w.views, v)
	return v, nil
}

// subject is what mutation may change, or nil.
func (w *write) subject() runtime.Object {
	if w.Connection != nil {
		return w.Connection
	}
	return w.Object
}

// isOf tells a kind's own objects from those of its subresources, such as Scale.
func isOf(obj runtime.Object, kind *kinds.Kind) bool {
	return obj != nil && obj.GetObjectKind().GroupVersionKind() == kind.GroupVersionKind()
}

func convert(ctx context.Context, obj object.Object, from, to *kinds.Kind) (_ object.Object, err error) {
	if from.ToStored != nil {
		if obj, err = from.ToStored(ctx, obj); err != nil {
			return nil, err
		}
		obj = labelled(obj, from.Storage())
	}
	return show(ctx, obj, to)
}

// show gives a stored object in a version.
func show(ctx context.Context, stored object.Object, version *kinds.Kind) (object.Object, error) {
	if version.FromStored == nil {
		return labelled(stored, version), nil
	}
	shown, err := version.FromStored(ctx, []object.Object{stored})
	if err != nil {
		return nil, err
	}
	return labelled(shown[0], version), nil
}

func labelled(obj object.Object, kind *kinds.Kind) object.Object {
	if !isOf(obj, kind) {
		obj = object.Shallow(obj)
		obj.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind())
	}
	return obj
}

// request describes the write, without its objects.
func (v *view) request() *reviewv1.AdmissionRequest {
	kindOf := func(obj, old runtime.Object) metav1.GroupVersionKind {
		if obj == nil {
			obj = old
		}
		return metav1.GroupVersionKind(obj.GetObjectKind().GroupVersionKind())
	}
	resourceOf := func(kind *kinds.Kind) metav1.GroupVersionResource {
		return metav1.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: kind.Plural}
	}
	request := &reviewv1.AdmissionRequest{
		Kind: kindOf(v.object, v.old), Resource: resourceOf(v.version), SubResource: v.Subresource,
		RequestKind: new(kindOf(v.subject(), v.Old)), RequestResource: new(resourceOf(v.Kind)), RequestSubResource: v.Subresource,
		Name: v.Key.Name, Namespace: v.namespace(), Operation: reviewv1.Operation(v.Operation),
		DryRun: new(v.DryRun), Options: runtime.RawExtension{Object: v.Options()},
	}
	if v.User != nil {
		request.UserInfo = v.User.Info()
	}
	return request
}

// conditionInputs are those of match conditions, which upstream does not show the namespace.
func (v *view) conditionInputs(params object.Object) expression.Inputs {
	all := v.inputs(params)
	return func(name string) (any, error) {
		if name == "namespaceObject" {
			return nil, nil
		}
		return all(name)
	}
}

func (v *view) inputs(params object.Object) expression.Inputs {
	var paramsValue any
	return func(name string) (_ any, err error) {
		if name != "params" {
			return v.value(name)
		}
		if paramsValue == nil {
			paramsValue, err = plain(params)
		}
		return paramsValue, err
	}
}

func (v *view) value(name string) (value any, err error) {
	value, known := v.values[name]
	if known {
		return value, nil
	}
	switch name {
	case "object":
		value, err = plain(v.object)
	case "oldObject":
		value, err = plain(v.old)
	case "request":
		value, err = plain(v.request())
	case "namespaceObject":
		value, err = v.namespaceValue()
	case "authorizer":
		value = library.NewAuthorizerVal(v.userInfo(), clusterAuthorizer{v.Cluster})
	case "authorizer.requestResource":
		value = library.NewResourceAuthorizerVal(v.userInfo(), clusterAuthorizer{v.Cluster}, requestResource{v.write})
	default:
		err = fmt.Errorf("no such attribute: %s", name)
	}
	if err == nil {
		v.values[name] = value
	}
	return value, err
}

func (v *view) namespaceValue() (any, error) {
	if !v.Kind.Namespaced {
		return nil, nil
	}
	namespace := v.Cluster.Get(kinds.Namespace.Resource(), object.Key{Name: v.Key.Namespace})
	if namespace == nil {
		return nil, apierrors.NewNotFound(kinds.Namespace.Resource(), v.Key.Namespace)
	}
	namespace = object.Shallow(namespace)
	namespace.SetManagedFields(nil)
	return plain(namespace)
}

// plain returns a pointer to a struct as JSON values, which must not be changed.
func plain(value any) (any, error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case *object.Custom:
		return value.Unstructured()
	default:
		return runtime.DefaultUnstructuredConverter.ToUnstructured(value)
	}
}

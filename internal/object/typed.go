package object

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// NewCustom makes a custom object of a Go value. It panics on a type that has no JSON.
func NewCustom(collection Resource, kind schema.GroupVersionKind, typed any) *Custom {
	custom := &Custom{Resource: collection}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err == nil {
		metadata, _ := content["metadata"].(map[string]any)
		err = runtime.DefaultUnstructuredConverter.FromUnstructured(metadata, &custom.ObjectMeta)
	}
	if err != nil {
		panic(err)
	}
	for _, field := range []string{"apiVersion", "kind", "metadata"} {
		delete(content, field)
	}
	custom.Content = content
	custom.SetGroupVersionKind(kind)
	return custom
}

// Text returns the text at a path in a custom object.
func Text(obj Object, path ...string) string {
	var value any = obj.(*Custom).Content
	for _, name := range path {
		fields, _ := value.(map[string]any)
		value = fields[name]
	}
	text, _ := value.(string)
	return text
}

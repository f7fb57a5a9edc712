package object

import (
	"encoding/json"
	"errors"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"
)

// Custom is an object of a kind that a CustomResourceDefinition defines. Its metadata is
// typed like any other object's, so that it is as cheap to read and as safe to share.
type Custom struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	// Resource is the collection that the object belongs to. It is not part of its JSON.
	Resource Resource
	// Content holds every top-level field but apiVersion, kind and metadata, as JSON values.
	Content map[string]any
}

type customHead struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        *metav1.ObjectMeta `json:"metadata,omitempty"`
}

// DeepCopyObject implements runtime.Object.
func (c *Custom) DeepCopyObject() runtime.Object {
	return &Custom{TypeMeta: c.TypeMeta, ObjectMeta: *c.DeepCopy(), Resource: c.Resource, Content: runtime.DeepCopyJSON(c.Content)}
}

// MarshalJSON implements json.Marshaler.
func (c *Custom) MarshalJSON() ([]byte, error) {
	return json.Marshal(c.with(&c.ObjectMeta))
}

func (c *Custom) with(metadata any) map[string]any {
	whole := make(map[string]any, len(c.Content)+3)
	maps.Copy(whole, c.Content)
	whole["apiVersion"], whole["kind"], whole["metadata"] = c.APIVersion, c.Kind, metadata
	return whole
}

// Unstructured returns the whole object as JSON values. It shares what is in Content.
func (c *Custom) Unstructured() (map[string]any, error) {
	metadata, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&c.ObjectMeta)
	return c.with(metadata), err
}

// UnmarshalJSON implements json.Unmarshaler.
func (c *Custom) UnmarshalJSON(data []byte) error {
	_, err := c.UnmarshalStrict(data)
	return err
}

// UnmarshalStrict replaces all but Resource. Repeated fields, and unknown ones in the
// metadata, come back as lapses.
func (c *Custom) UnmarshalStrict(data []byte) (lapses []error, err error) {
	*c = Custom{Resource: c.Resource}
	if lapses, err = strictjson.UnmarshalStrict(data, &c.Content); err != nil {
		return nil, err
	}
	if c.Content == nil {
		return nil, errors.New("an object cannot be null")
	}
	parts := map[string]any{}
	for _, name := range []string{"apiVersion", "kind", "metadata"} {
		parts[name] = c.Content[name]
		delete(c.Content, name)
	}
	if data, err = json.Marshal(parts); err != nil {
		return nil, err
	}
	head := customHead{Metadata: &c.ObjectMeta}
	more, err := strictjson.UnmarshalStrict(data, &head)
	c.TypeMeta = head.TypeMeta
	return append(lapses, more...), err
}

package crd

import (
	"encoding/json"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/object"
)

const widgets = `
spec:
  group: example.com
  versions:
  - name: v1
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          free: {type: object, x-kubernetes-preserve-unknown-fields: true}
          maybe: {type: string, nullable: true}
          byName: {type: object, additionalProperties: {type: array, items: {type: object, properties: {size: {type: integer, default: 1}}}}}
status: {conditions: [{type: Established, status: "True"}]}
`

func TestAReadCopiesOnlyWhatItMustChange(t *testing.T) {
	var definition apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal([]byte(widgets), &definition); err != nil {
		t.Fatal(err)
	}
	kind := Kinds(&definition, nil)[0]
	const unchanged = ""
	for content, want := range map[string]string{
		`{"free":{"any":[{"thing":null}]},"maybe":null}`: unchanged,
		`{"byName":{"a":[{"size":2}]}}`:                  unchanged,
		`{"byName":{"a":[{}]}}`:                          `{"byName":{"a":[{"size":1}]}}`,
		`{"byName":{"a":[{"gone":1,"size":2}]}}`:         `{"byName":{"a":[{"size":2}]}}`,
		`{"free":null,"gone":1}`:                         `{}`,
	} {
		stored := &object.Custom{}
		if err := stored.UnmarshalJSON([]byte(content)); err != nil {
			t.Fatal(err)
		}
		stored.APIVersion = "example.com/v1"
		shown, err := kind.FromStored(t.Context(), []object.Object{stored})
		if err != nil {
			t.Fatal(err)
		}
		got, _ := json.Marshal(contentOf(shown[0]))
		if same := shown[0] == object.Object(stored); same != (want == unchanged) || !same && string(got) != want {
			t.Errorf("%s: got %s, want %q; the stored object itself: %v", content, got, want, same)
		}
		if after, _ := json.Marshal(stored.Content); string(after) != content {
			t.Errorf("%s was changed to %s", content, after)
		}
	}
}

package kinds_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	upstream "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/kinds"
)

const soundDefinition = `
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: widgets, kind: Widget, shortNames: [w], categories: [all]}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://example.com/convert"}}}
  versions:
  - name: v1
    storage: true
    deprecated: true
    deprecationWarning: old
    subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.pods}}
    additionalPrinterColumns: [{name: Size, type: integer, format: int32, jsonPath: .spec.size}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          metadata: {type: object, properties: {name: {type: string}}}
          spec:
            type: object
            required: []
            x-kubernetes-validations: [{rule: "self.size > 0", messageExpression: "'small'", fieldPath: .size, reason: FieldValueForbidden}]
            properties:
              size: {type: integer, default: 1, anyOf: [{minimum: 1}]}
              mode: {type: string, nullable: true, enum: [a, null]}
              inner: {type: object, x-kubernetes-embedded-resource: true, properties: {metadata: {type: object}}, example: {b: 1, a: []}}
              tags: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: string, x-kubernetes-validations: [{rule: "self != ''"}]}}
              byName: {type: object, additionalProperties: {type: array, items: {type: string}}}
              ports:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: {type: object, required: [name], properties: {name: {type: string}}}
  - name: v2
    schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}
`

// mistakes are set at any place in a definition. Where they are not fields, they do nothing.
var mistakes = []string{
	`type: array`, `type: object`, `type: "null"`, `type: ""`, `nullable: true`, `default: x`, `uniqueItems: true`, `id: a`, `$ref: a`, `pattern: "("`,
	`additionalProperties: false`, `additionalProperties: {type: string, default: a}`, `items: [{type: string}]`, `not: {id: a}`, `maxItems: 100000000`,
	`x-kubernetes-list-type: map`, `x-kubernetes-list-type: set`, `x-kubernetes-list-type: bag`, `x-kubernetes-list-map-keys: [name, name, other]`,
	`x-kubernetes-map-type: atomic`, `x-kubernetes-map-type: loose`, `x-kubernetes-preserve-unknown-fields: false`, `x-kubernetes-embedded-resource: true`,
	`x-kubernetes-validations: [{rule: self == oldSelf}]`, `x-kubernetes-validations: [{rule: "self.all(a, self.all(b, a == b))"}]`,
	`rule: " "`, `rule: "true &&\ntrue"`, `rule: self.none`, `message: " "`, `message: "a\nb"`, `messageExpression: "1"`, `messageExpression: " "`,
	`fieldPath: .none`, `reason: Why`, `optionalOldSelf: true`, `name: Bad_`, `name: v1`, `{name: v1, storage: true}`,
	`storage: true`, `deprecated: false`, `deprecationWarning: "\a"`,
	`group: k8s.io`, `group: plain`, `scope: Wide`, `kind: "a b"`, `listKind: Widget`, `shortNames: [A]`, `jsonPath: size`, `jsonPath: .none`, `format: odd`,
	`specReplicasPath: .status.a`, `labelSelectorPath: .a`, `strategy: None`, `url: "http://a?b"`, `conversionReviewVersions: [v2, v2]`,
	`selectableFields: [{jsonPath: .size}, {jsonPath: .size}, {jsonPath: .spec}, {jsonPath: .metadata.name}, {jsonPath: ""}]`,
}

func mapsWithin(value any) (found []map[string]any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			found = append(found, mapsWithin(item)...)
		}
	case map[string]any:
		found = append(found, value)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			found = append(found, mapsWithin(value[name])...)
		}
	}
	return found
}

// definitionsWith returns the sound definition with a mistake at each place where it can be decoded.
func definitionsWith(t *testing.T, mistake string) (all []*apiextensionsv1.CustomResourceDefinition) {
	var sound, change map[string]any
	if err := errors.Join(yaml.Unmarshal([]byte(soundDefinition), &sound), yaml.Unmarshal([]byte(mistake), &change)); err != nil {
		t.Fatal(err)
	}
	for place := range mapsWithin(sound["spec"]) {
		whole := runtime.DeepCopyJSON(sound)
		maps.Copy(mapsWithin(whole["spec"])[place], change)
		text, _ := json.Marshal(whole)
		d := &apiextensionsv1.CustomResourceDefinition{}
		if lapses, err := strictjson.UnmarshalStrict(text, d); err == nil && len(lapses) == 0 {
			kinds.CustomResourceDefinition.Default(d)
			kinds.CustomResourceDefinition.PrepareCreate(d, time.Time{})
			all = append(all, d)
		}
	}
	return all
}

var generatedType = regexp.MustCompile(`selfType\d+`)

// faultsIn leaves out the internal errors that follow from other faults.
func faultsIn(errs field.ErrorList) (faults []string) {
	for _, err := range errs {
		if err.Type != field.ErrorTypeInternal || len(errs) == 1 {
			faults = append(faults, fmt.Sprint(err.Field, ": ", err.Type, ": ", generatedType.ReplaceAllString(err.Detail, "self")))
		}
	}
	slices.Sort(faults)
	return faults
}

func TestDefinitionsAreRefusedAsUpstreamRefusesThem(t *testing.T) {
	t.Parallel()
	refused := 0
	for _, mistake := range mistakes {
		for _, d := range definitionsWith(t, mistake) {
			var converted apiextensions.CustomResourceDefinition
			if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(d, &converted, nil); err != nil {
				t.Fatal(err)
			}
			want := faultsIn(upstream.ValidateCustomResourceDefinition(t.Context(), &converted))
			if diff := cmp.Diff(want, faultsIn(kinds.CustomResourceDefinition.ValidateCreate(d))); diff != "" {
				t.Errorf("with %s (-upstream +ours):\n%s", mistake, diff)
			}
			refused += min(len(want), 1)
		}
	}
	if refused < 100 {
		t.Errorf("only %d definitions were refused", refused)
	}
}

func TestADefinitionReadsBackAsItWasStored(t *testing.T) {
	d := definitionsWith(t, "{}")[0]
	if errs := kinds.CustomResourceDefinition.ValidateCreate(d); len(errs) > 0 {
		t.Fatal(errs)
	}
	var read apiextensionsv1.CustomResourceDefinition
	stored, err := d.Marshal()
	if err = errors.Join(err, read.Unmarshal(stored)); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(d.Spec, read.Spec) {
		t.Error(cmp.Diff(d.Spec, read.Spec))
	}
}

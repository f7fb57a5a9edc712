package scenario

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"
)

const schemaFile = "../../../docs/rehearsal.schema.json"

var update = flag.Bool("update", false, "write the JSON Schema anew")

type tree = map[string]any

func schemaOf(t reflect.Type) tree {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[Duration]():
		return tree{"type": []string{"string", "integer"}, "pattern": `^(0|([0-9]*\.?[0-9]+(ns|us|ms|s|m|h))+)$`, "minimum": 0, "maximum": 0}
	case reflect.TypeFor[Quantity](), reflect.TypeFor[Share](), reflect.TypeFor[Bound](), reflect.TypeFor[Curve]():
		return tree{"type": []string{"string", "number"}}
	case reflect.TypeFor[Release]():
		return tree{"enum": []Release{Crashes, NeverReady}}
	case reflect.TypeFor[int]():
		return tree{"type": "integer", "minimum": 0}
	case reflect.TypeFor[bool]():
		return tree{"type": "boolean"}
	}
	switch {
	case isWord(t):
		return tree{"type": "string"}
	case t.Kind() == reflect.Slice:
		return tree{"type": "array", "items": schemaOf(t.Elem())}
	case t.Kind() == reflect.Map:
		return tree{"type": "object", "additionalProperties": schemaOf(t.Elem())}
	}
	return schemaOfStruct(t)
}

func schemaOfStruct(t reflect.Type) tree {
	properties, dependencies := tree{}, tree{}
	var required []string
	var verbs []tree
	fields, names := fieldsOf(t)
	for i, field := range fields {
		property, description := schemaOf(field.Type), field.Tag.Get("doc")
		if takes := strings.Fields(field.Tag.Get("takes")); len(takes) > 0 {
			description += " Write " + forms(takes) + "."
		}
		property["description"], properties[names[i]] = description, property
		if field.Tag.Get("required") != "" {
			required = append(required, names[i])
		}
		if needs, is := field.Tag.Lookup("verb"); is {
			if verbs = append(verbs, tree{"required": []string{names[i]}}); needs != "" {
				dependencies[names[i]] = []string{needs}
			}
		}
		var with []tree
		for verb := range strings.FieldsSeq(field.Tag.Get("with")) {
			with = append(with, tree{"required": []string{verb}})
			dependencies[names[i]] = tree{"anyOf": with}
		}
	}
	schema := tree{"type": "object", "additionalProperties": false, "properties": properties}
	if required != nil {
		schema["required"] = required
	}
	if verbs != nil {
		schema["oneOf"], schema["dependencies"] = verbs, dependencies
	}
	return schema
}

func TestTheSchemaIsThatOfTheTypes(t *testing.T) {
	schema := schemaOf(reflect.TypeFor[Scenario]())
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "A file for proa rehearse"
	want, err := json.MarshalIndent(schema, "", "  ")
	if want = append(want, '\n'); err == nil && *update {
		err = os.WriteFile(schemaFile, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	if got, err := os.ReadFile(schemaFile); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s is out of date (%v): run this test with -update", schemaFile, err)
	}
}

func TestTheSchemaAndTheReaderAgree(t *testing.T) {
	var schema spec.Schema
	published, err := os.ReadFile(schemaFile)
	if err == nil {
		err = json.Unmarshal(published, &schema)
	}
	if err != nil {
		t.Fatal(err)
	}
	valid := map[string]bool{
		start + "duration: 0\n":                                       true,
		start + "duration: 5\n":                                       false,
		start + "duration: 5 minutes\n":                               false,
		start + "timelime: []\n":                                      false,
		start + "timeline: [{at: 1s}]\n":                              false,
		start + "timeline: [{drain: all, lose: all}]\n":               false,
		start + "timeline: [{drain: all, for: 1m}]\n":                 false,
		start + "timeline: [{scale: deploy/web}]\n":                   false,
		start + "timeline: [{apply: a.yaml, release: burns}]\n":       false,
		start + "expect: [{available: all, atLeast: 1, atMost: 2}]\n": false,
		"name: no start\n":                                            false,
	}
	examples, _ := filepath.Glob("../../../examples/rehearsals/*.yaml")
	for _, path := range examples {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		valid[string(text)] = true
	}
	for text, want := range valid {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		_, ours := Parse("r.yaml", []byte(text))
		if theirs := validate.AgainstSchema(&schema, value, strfmt.Default); (ours == nil) != want || (theirs == nil) != want {
			t.Errorf("%s\nthe reader says %v, and the schema %v", text, ours, theirs)
		}
	}
}

func TestTheManualHasEveryField(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/rehearse.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range []any{Scenario{}, Start{}, Nodes{}, Timing{}, Pods{}, Step{}, Expectation{}} {
		_, names := fieldsOf(reflect.TypeOf(each))
		for _, name := range names {
			if !bytes.Contains(manual, []byte("`"+name+"`")) && !bytes.Contains(manual, []byte("`"+name+":")) {
				t.Errorf("it lacks %s of %T", name, each)
			}
		}
	}
}

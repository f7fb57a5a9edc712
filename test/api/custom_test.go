package api

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/store/disk"
)

const (
	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	widgetsCRD  = definitions + "/widgets.example.com"
	widgets     = "/apis/example.com/v1/namespaces/default/widgets"
	applyYAML   = "application/apply-patch+yaml"
	asTable     = "application/json;as=Table;v=v1;g=meta.k8s.io"
)

const widgetV1 = `{name: v1, served: true, storage: true,
  subresources: {status: {}, scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.pods}},
  selectableFields: [{jsonPath: .spec.colour}],
  additionalPrinterColumns: [{name: Colour, type: string, jsonPath: .spec.colour}, {name: Size, type: integer, jsonPath: .spec.size},
    {name: Age, type: date, jsonPath: .metadata.creationTimestamp}],
  schema: {openAPIV3Schema: {type: object, properties: {
    status: {type: object, properties: {size: {type: integer, minimum: 0}, pods: {type: string}}},
    spec: {type: object, x-kubernetes-validations: [{rule: "!has(self.size) || self.size != 7", message: unlucky}], properties: {
      size: {type: integer, maximum: 9, description: How many cogs it has.},
      colour: {type: string, default: red},
      serial: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: serial is fixed}]},
      free: {type: object, x-kubernetes-preserve-unknown-fields: true},
      inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true},
      ports: {type: array, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
        items: {type: object, required: [name], properties: {name: {type: string}, port: {x-kubernetes-int-or-string: true}}}}}}}}}}`

func widgetDefinition(more string, versions ...string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
	  spec: {group: example.com, scope: Namespaced, names: {plural: widgets, kind: Widget}, versions: [%s], %s}}`, strings.Join(versions, ","), more)
}

func flowJSON(text string) string {
	return string(must(yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))))
}

func (s *server) settleDefinitions() {
	s.t.Helper()
	if err := s.clock.Settle(); err != nil {
		s.t.Fatal(err)
	}
}

// define applies the definition of Widgets, and lets it be established.
func (s *server) define(more string, versions ...string) {
	s.t.Helper()
	if r := s.send("PATCH", widgetsCRD+"?fieldManager=test", flowJSON(widgetDefinition(more, versions...)), "Content-Type", applyYAML); r.code/100 != 2 {
		s.t.Fatalf("%d %s", r.code, r.body)
	}
	s.settleDefinitions()
}

func widget(version, name, rest string) string {
	return flowJSON(fmt.Sprintf(`{apiVersion: example.com/%s, kind: Widget, metadata: {name: %s}, %s}`, version, name, rest))
}

func (s *server) mergeInto(code int, text, path, patch string) reply {
	s.t.Helper()
	return s.expect(code, text, "PATCH", path, flowJSON(patch), "Content-Type", mergePatch)
}

func (s *server) applyAs(manager string, code int, text, path, manifest string) reply {
	s.t.Helper()
	return s.expect(code, text, "PATCH", path+"?fieldManager="+manager, manifest, "Content-Type", applyYAML)
}

// covers: extend.crd-without-controller
func TestADefinitionIsEstablishedInOneWriteAndNothingActsOnItsObjects(t *testing.T) {
	s := start(t)
	s.settleDefinitions()
	s.expect(201, `"storedVersions":["v1"]`, "POST", definitions, flowJSON(widgetDefinition("", widgetV1)))
	s.expect(404, "", "GET", widgets, "")
	var before int
	must(fmt.Sscan(s.revision(), &before))
	s.settleDefinitions()
	if got := s.revision(); got != fmt.Sprint(before+2) { // the other is its APIService
		t.Errorf("the revision went from %d to %s", before, got)
	}
	s.expect(200, `"Established"`, "GET", widgetsCRD, "")

	s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 1}"))
	edited := s.mergeInto(200, `"generation":2`, widgets+"/a", "spec: {size: 2}")
	s.settleDefinitions()
	if now := s.send("GET", widgets+"/a", "").body; now != edited.body || strings.Contains(now, `"status"`) {
		t.Errorf("got %s, want %s", now, edited.body)
	}
}

// covers: extend.crd
func TestACustomKindIsServedGuardedAndGoesWithItsDefinition(t *testing.T) {
	s := start(t)
	s.define("", widgetV1)
	s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 1}"))
	s.expect(201, "", "POST", widgets, widget("v1", "b", "spec: {colour: blue}"))
	s.expect(200, `"singularName":"widget"`, "GET", "/apis/example.com/v1", "")
	s.expect(200, `"cells":["a","red",1,"0s"]`, "GET", widgets, "", "Accept", asTable)
	if r := s.expect(200, `"name":"b"`, "GET", widgets+"?fieldSelector=spec.colour%3Dblue", ""); strings.Contains(r.body, `"name":"a"`) {
		t.Errorf("the selector let through %s", r.body)
	}
	s.expect(422, "must be specified for an update", "PUT", widgets+"/a", widget("v1", "a", "spec: {}"))

	s.as(must(s.authority.IssueClient("ann"))).expect(403, "", "GET", widgets, "")

	s.send("DELETE", widgetsCRD, "")
	if r := s.expect(200, "InstanceDeletionPending", "GET", widgetsCRD, ""); !strings.Contains(r.body, `"generation":1`) {
		t.Errorf("deletion moved the generation: %.400s", r.body)
	}
	s.expect(403, "definition is terminating", "POST", widgets, widget("v1", "c", "spec: {}"))
	s.settleDefinitions()
	s.expect(404, "", "GET", widgets, "")
	s.define("", widgetV1)
	s.expect(200, `"items":[]`, "GET", widgets, "")
}

// covers: extend.crd-schema
func TestTheSchemaPrunesDefaultsAndValidates(t *testing.T) {
	s := start(t)
	s.expect(422, "must not be empty for specified object fields", "POST", definitions,
		flowJSON(widgetDefinition("", strings.Replace(widgetV1, "colour: {type: string, default: red}", "colour: {}", 1))))
	s.define("", widgetV1)
	r := s.expect(201, `"spec":{"colour":"red","free":{"any":1},"serial":"A"}`, "POST", widgets,
		widget("v1", "a", "spec: {typo: 1, size: null, serial: A, free: {any: 1}}"))
	if !strings.Contains(r.header.Get("Warning"), `spec.typo`) {
		t.Errorf("warnings: %v", r.header["Warning"])
	}
	s.expect(400, `spec.typo`, "POST", widgets+"?fieldValidation=Strict", widget("v1", "b", "spec: {typo: 1}"))
	for spec, fault := range map[string]string{
		"{size: big}":                     "some validation rules were not checked",
		"{size: 10}":                      "less than or equal to 9",
		"{size: 7}":                       "unlucky",
		"{size: -1}":                      "should be a non-negative integer",
		"{ports: [{name: a}, {name: a}]}": "spec.ports[1]: Duplicate value",
		"{inner: {kind: Pod}}":            "spec.inner.apiVersion: Required value",
	} {
		s.expect(422, fault, "POST", widgets, widget("v1", "b", "spec: "+spec))
		s.mergeInto(422, fault, widgets+"/a", "spec: "+spec)
	}
	s.mergeInto(422, "serial is fixed", widgets+"/a", "spec: {serial: B}")
	s.expect(422, "metadata.name", "POST", widgets, widget("v1", "Bad_", "spec: {}"))
	for _, document := range []string{"/openapi/v2", "/openapi/v3/apis/example.com/v1"} {
		s.expect(200, `"size":{"description":"How many cogs it has.","type":"integer","maximum":9}`, "GET", document, "")
	}
	if document := must(s.Discovery().OpenAPISchema()); !strings.Contains(document.String(), "com.example.v1.WidgetList") || document.Info.Title != "Kubernetes" {
		t.Error("the protobuf document is not whole")
	}
}

func TestAChangedSchemaAppliesOnReadAndRatchets(t *testing.T) {
	s := start(t)
	s.define("", widgetV1)
	s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 8, serial: A}"))
	index := s.send("GET", "/openapi/v3", "").body
	s.define("", strings.NewReplacer("maximum: 9", "maximum: 5", "!= 7", "!= 8", "serial: {", "grade: {default: x, ").Replace(widgetV1))
	s.expect(200, `"spec":{"colour":"red","grade":"x","size":8}`, "GET", widgets+"/a", "")
	if r := s.mergeInto(200, `"size":8`, widgets+"/a", "metadata: {labels: {a: b}}"); !strings.Contains(r.header.Get("Warning"), "unlucky") {
		t.Errorf("warnings: %v", r.header["Warning"])
	}
	s.mergeInto(422, "unlucky", widgets+"/a", "spec: {colour: blue}")
	s.mergeInto(422, "less than or equal to 5", widgets+"/a", "spec: {size: 6}")
	if s.send("GET", "/openapi/v3", "").body == index {
		t.Error("the link to the changed document is the same")
	}
}

// covers: extend.crd-subresources
func TestStatusAndScaleHaveTheirOwnDoors(t *testing.T) {
	s := start(t)
	s.define("", widgetV1)
	check := func(r reply, want string) {
		t.Helper()
		var w struct {
			Metadata struct {
				Generation int
				Labels     map[string]string
			}
			Spec, Status struct{ Size int }
		}
		if err := json.Unmarshal([]byte(r.body), &w); err != nil || fmt.Sprint(w) != want {
			t.Errorf("got %v (%v), want %s", w, err, want)
		}
	}
	check(s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 1}, status: {size: 5}")), "{{1 map[]} {1} {0}}")
	check(s.mergeInto(200, "", widgets+"/a/status", "{metadata: {labels: {a: b}}, spec: {size: 8}, status: {size: 2, pods: a=b}}"), "{{1 map[]} {1} {2}}")
	check(s.mergeInto(200, "", widgets+"/a", "{spec: {size: 3}, status: {size: 8}}"), "{{2 map[]} {3} {2}}")
	s.mergeInto(422, "status.size", widgets+"/a/status", "status: {size: -1}")
	s.mergeInto(200, `"spec":{"replicas":4},"status":{"replicas":2,"selector":"a=b"}`, widgets+"/a/scale", "spec: {replicas: 4}")
	check(s.expect(200, `"fieldsV1":{"f:spec":{"f:size":{}}},"subresource":"scale"`, "GET", widgets+"/a", ""), "{{3 map[]} {4} {2}}")
	s.mergeInto(422, "unlucky", widgets+"/a/scale", "spec: {replicas: 7}")
	s.mergeInto(200, "", widgets+"/a", "spec: {size: null}")
	s.expect(500, "the spec replicas field", "GET", widgets+"/a/scale", "")
}

func TestStatusHasItsDefaultEvenInADryRun(t *testing.T) {
	s := start(t)
	s.define("", strings.Replace(widgetV1, "status: {type: object,", "status: {type: object, default: {size: 3},", 1))
	for _, query := range []string{"?dryRun=All", ""} {
		s.expect(201, `"status":{"size":3}`, "POST", widgets+query, widget("v1", "a", "status: {size: 1}"))
	}
}

func TestCustomObjectsAreAppliedByTheirSchema(t *testing.T) {
	s := start(t)
	s.define("", widgetV1)
	s.applyAs("one", 201, `"fieldsV1":{"f:spec":{"f:ports":{"k:{\"name\":\"a\"}":{".":{},"f:name":{}}},"f:size":{}}}`, widgets+"/a",
		widget("v1", "a", "spec: {size: 1, ports: [{name: a}]}, status: {size: 1}"))
	s.applyAs("two", 200, `"ports":[{"name":"a"},{"name":"b","port":80}]`, widgets+"/a", widget("v1", "a", "spec: {ports: [{name: b, port: 80}]}"))
	s.applyAs("two", 409, `conflict with \"one\": .spec.size`, widgets+"/a", widget("v1", "a", "spec: {size: 2}"))
	s.applyAs("two", 500, "field not declared in schema", widgets+"/a", widget("v1", "a", "spec: {typo: 2}"))
	s.applyAs("one", 200, `"spec":{"colour":"red","ports":[{"name":"b","port":80}]}`, widgets+"/a", widget("v1", "a", "spec: {ports: []}"))
	before := s.revision()
	s.applyAs("two", 200, "", widgets+"/a", widget("v1", "a", "spec: {ports: [{name: b, port: 80}]}"))
	if s.define("", widgetV1); s.revision() != before {
		t.Error("applying the same again wrote something")
	}
}

func TestCostlyRulesAreRefused(t *testing.T) {
	s := start(t)
	version := func(bound string) string {
		return `{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: array, ` + bound +
			`items: {type: integer}, x-kubernetes-validations: [{rule: "self.all(a, self.all(b, a + b >= 0))"}]}}}}}`
	}
	s.expect(422, "estimated rule cost exceeds budget by factor of more than 100x", "POST", definitions, flowJSON(widgetDefinition("", version(""))))
	s.define("", version("maxItems: 1000, "))
	numbers := func(n int) string { return "spec: [" + strings.Join(slices.Repeat([]string{"1"}, n), ",") + "]" }
	s.expect(201, "", "POST", widgets, widget("v1", "a", numbers(10)))
	s.expect(422, "call cost exceeds limit", "POST", widgets, widget("v1", "b", numbers(1000)))
}

func TestCustomObjectsSurviveARestart(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "store.db")
	s := startOn(t, must(disk.Open(path)))
	s.define("", widgetV1)
	created := s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 1, free: {big: 9007199254740993, none: null, empty: []}}"))
	definition := s.send("GET", widgetsCRD, "")
	if err := s.cluster.Close(); err != nil {
		t.Fatal(err)
	}
	s = startOn(t, must(disk.Open(path)))
	s.expect(200, created.body, "GET", widgets+"/a", "")
	s.define("", widgetV1)
	s.expect(200, definition.body, "GET", widgetsCRD, "")
}

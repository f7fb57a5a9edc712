package api

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/wire"
)

const (
	jsonPatch      = "application/json-patch+json"
	strategicPatch = "application/strategic-merge-patch+json"
)

func nested(depth int) string {
	return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth)
}

// numbered joins n copies of a format that takes a number.
func numbered(n int, format string) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(entries, ",")
}

// within wraps a protobuf value in fields, the outermost first.
func within(value string, numbers ...protowire.Number) string {
	headers, size := make([]string, len(numbers)), len(value)
	for i := len(numbers) - 1; i >= 0; i-- {
		headers[i] = string(protowire.AppendVarint(protowire.AppendTag(nil, numbers[i], protowire.BytesType), uint64(size)))
		size += len(headers[i])
	}
	return strings.Join(headers, "") + value
}

func freeWidget(name, free string) string {
	return fmt.Sprintf(`{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": %q}, "spec": {"free": %s}}`, name, free)
}

func TestCostlyInputIsRefusedAndStoresNothing(t *testing.T) {
	s := start(t)
	s.define("", widgetV1)
	s.expect(201, "", "POST", widgets, freeWidget("w", nested(1)))
	s.expect(201, "", "POST", configMaps, `{"metadata": {"name": "m"}}`)
	s.expect(201, "", "POST", configMaps, `{"metadata": {"name": "long", "finalizers": [`+numbered(3001, `"a/%d"`)+`]}}`)
	before := s.revision()

	const w, m, tooDeep = widgets + "/w?fieldManager=m", configMaps + "/m?fieldManager=m", "nested at most 256 deep"
	const nodes, exponent = "/api/v1/nodes", "at most 4 digits"
	negations := []protowire.Number{2, 2, 7, 4, 1} // down to the schema of a version
	for range 500_000 {
		negations = append(negations, 28)
	}
	sink := `{"op": "copy", "from": "/spec/free", "path": "/spec/free` + strings.Repeat("/a", 199) + `"}`
	deepen := `[{"op": "add", "path": "/spec/free", "value": ` + nested(200) + `},`
	for name, test := range map[string]struct {
		method, path, contentType, body string
		code                            int
		text                            string
	}{
		"wide object":      {"POST", widgets, "", freeWidget("n", "{"+numbered(10_001, `"%d":1`)+"}"), 400, "at most 10000 entries"},
		"deep JSON":        {"POST", widgets, "", freeWidget("n", nested(9000)), 400, tooDeep},
		"deep YAML":        {"POST", widgets, "application/yaml", freeWidget("n", nested(300)), 400, tooDeep},
		"deep owners":      {"POST", widgets, "", freeWidget("n", nested(wire.MaxDepth-2)), 400, "in managedFields too"},
		"deep protobuf":    {"POST", definitions, runtime.ContentTypeProtobuf, "k8s\x00" + within("", negations...), 400, tooDeep},
		"deep apply":       {"PATCH", w, applyYAML, freeWidget("w", nested(9000)), 400, tooDeep},
		"deep merge":       {"PATCH", w, mergePatch, nested(9000), 400, tooDeep},
		"deep strategic":   {"PATCH", m, strategicPatch, nested(9000), 400, tooDeep},
		"deepened once":    {"PATCH", w, jsonPatch, deepen + sink + "]", 422, tooDeep},
		"deepened often":   {"PATCH", w, jsonPatch, deepen + strings.Repeat(sink+",", 20) + sink + "]", 422, tooDeep},
		"long alias":       {"POST", configMaps, "application/yaml", "a: &a " + strings.Repeat("x", 1e6) + "\nb: [" + strings.Repeat("*a,", 900) + "]", 400, "aliases may expand"},
		"own alias":        {"POST", configMaps, "application/yaml", "a: &a [*a]", 400, "contains itself"},
		"wide apply":       {"PATCH", m, applyYAML, `{"apiVersion": "v1", "kind": "ConfigMap", "data": {` + numbered(10_001, `"k%d": ""`) + `}}`, 413, "at most 10000 entries"},
		"long strategic":   {"PATCH", m, strategicPatch, `{"metadata": {"finalizers": [` + numbered(3001, `"a/%d"`) + `]}}`, 413, "at most 3000 entries"},
		"long merged list": {"PATCH", configMaps + "/long", strategicPatch, `{"metadata": {"finalizers": ["a/b"]}}`, 413, "at most 3000 entries"},
		"many insertions": {"PATCH", w, jsonPatch, `[{"op": "add", "path": "/x", "value": [` + numbered(100_000, "%d") + `]},` +
			numbered(2000, `{"op": "add", "path": "/x/0", "value": %d}`) + "]", 422, "too many for a document"},
		"many problems": {"POST", configMaps, "", `{"metadata": {"name": "n"}, "data": {` + numbered(10_256, `"!%d": ""`) + `}}`, 422, "and 10000 more"},
		"many faults":   {"POST", widgets, "", strings.Replace(freeWidget("n", "{}"), `"free": {}`, `"ports": [`+numbered(10_000, `{"name": "%d", "port": true}`)+"]", 1), 422, "more"},
		"vast quantity": {"POST", nodes, "", `{"metadata": {"name": "n"}, "status": {"capacity": {"cpu": "1e-999999999"}}}`, 400, exponent},
		"long quantity": {"POST", nodes, "", `{"metadata": {"name": "n"}, "status": {"capacity": {"cpu": "1` + strings.Repeat("0", 1e6) + `"}}}`, 400, "at most 1000 digits"},
		"vast page": {"POST", "/api/v1/namespaces/default/podtemplates", "", `{"metadata": {"name": "n"}, "template": {"spec": {"containers":
			[{"name": "c", "image": "app", "resources": {"limits": {"cpu": "1", "hugepages-1e-999999999": "1"}}}]}}}`, 422, "not positive integer multiple"},
		"vast number":   {"POST", nodes, "", `{"metadata": {"name": "n"}, "status": {"capacity": {"cpu": 1E999999999}}}`, 400, exponent},
		"vast applied":  {"PATCH", nodes + "/n?fieldManager=m", applyYAML, `{apiVersion: v1, kind: Node, status: {capacity: {cpu: "1e-999999999"}}}`, 400, exponent},
		"vast protobuf": {"POST", nodes, runtime.ContentTypeProtobuf, "k8s\x00" + within(within("cpu", 1)+within("1e-999999999", 2, 1), 2, 3, 1), 400, exponent},
		"long selector": {"GET", configMaps + "?labelSelector=" + numbered(20_000, "k%d"), "", "", 400, "at most 65536 bytes"},
		"bytes for JSON": {"POST", "/apis/apps/v1/namespaces/default/controllerrevisions", runtime.ContentTypeProtobuf,
			"k8s\x00" + within(within("r", 1, 1)+within("{not JSON", 2, 1), 2), 400, "invalid character"},
	} {
		if r := s.send(test.method, test.path, test.body, "Content-Type", test.contentType); r.code != test.code || !strings.Contains(r.body, test.text) {
			t.Errorf("%s: got %d %.300s", name, r.code, r.body)
		}
	}
	if after := s.revision(); after != before {
		t.Errorf("the revision went from %s to %s", before, after)
	}
}

func TestInputWithinTheLimitsIsTaken(t *testing.T) {
	s := start(t)
	s.define("", widgetV1)
	deep := s.expect(201, "", "POST", widgets, freeWidget("deep", nested(wire.MaxDepth-10)))
	s.expect(200, "", "PUT", widgets+"/deep", deep.body)
	s.expect(201, "", "POST", widgets, freeWidget("text", `{"a": "\"`+strings.Repeat("[", 1000)+`"}`))
	s.expect(201, "", "POST", widgets, strings.Replace(freeWidget("many", "{}"), `"free": {}`, `"ports": [`+numbered(2000, `{"name": "%d", "port": 1}`)+"]", 1))
	s.expect(201, `"commit":"1e999999"`, "POST", "/api/v1/nodes",
		`{"metadata": {"name": "n", "labels": {"commit": "1e999999"}, "annotations": {"a": "\u00e912345"}}, "status": {"capacity": {"cpu": "1e3"}}}`)
	s.expect(200, "", "PATCH", widgets+"/text", freeWidget("text", strings.Replace(nested(240), "1", `"`+strings.Repeat("x", 1e6)+`"`, 1)), "Content-Type", mergePatch)
	s.mergeInto(200, `"free":{"a":[{"c":1},null],"d":{"f":9007199254740993}}`, widgets+"/text",
		`{spec: {free: {a: [{b: null, c: 1}, null], d: {e: null, f: 9007199254740993}}}}`)
	s.expect(201, `"b":"x"`, "POST", configMaps, "{metadata: {name: m}, data: {a: &a x, b: *a}}", "Content-Type", "application/yaml")
}

func TestAnAddressThatAFinalizerHoldsIsNotTriedForEver(t *testing.T) {
	s := start(t)
	const services, service = "/api/v1/namespaces/default/services", `{"metadata": {"name": %q}, "spec": {"clusterIP": "10.96.0.77", "ports": [{"port": 80}]}}`
	s.expect(201, "", "POST", services, fmt.Sprintf(service, "first"))
	s.mergeInto(200, "", "/apis/networking.k8s.io/v1/ipaddresses/10.96.0.77", `{metadata: {finalizers: [example.com/hold]}}`)
	s.expect(200, "", "DELETE", services+"/first", "")
	if err := s.clock.Advance(2 * time.Minute); err != nil {
		t.Fatal(err)
	}
	s.expect(422, "already allocated", "POST", services+"?timeout=10s", fmt.Sprintf(service, "second"))
}

func TestAnAddressThatAdmissionWillNotFreeIsNotTriedForEver(t *testing.T) {
	s := start(t)
	const registration = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
	s.expect(201, "", "POST", addresses, `{"metadata": {"name": "10.96.0.20", "labels": {"ipaddress.kubernetes.io/managed-by": "ipallocator.k8s.io"}},
		"spec": {"parentRef": {"resource": "services", "namespace": "default", "name": "gone"}}}`)
	s.expect(201, "", "POST", registration+"ies", `{"metadata": {"name": "keep"}, "spec": {"validations": [{"expression": "false"}], "matchConstraints": {
		"resourceRules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["ipaddresses"], "operations": ["DELETE"]}]}}}`)
	s.expect(201, "", "POST", registration+"ybindings", `{"metadata": {"name": "keep"}, "spec": {"policyName": "keep", "validationActions": ["Deny"]}}`)
	if err := s.clock.Advance(2 * time.Minute); err != nil {
		t.Fatal(err)
	}
	s.expect(409, "cannot be freed", "POST", services, service("a", "10.96.0.20", 0))
}

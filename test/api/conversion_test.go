package api

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
)

const widgetsV2 = "/apis/example.com/v2/namespaces/default/widgets"

// sizedVersion keeps a Widget's size in the field that it names.
func sizedVersion(name, flags, size string) string {
	return fmt.Sprintf(`{name: %s, %s, schema: {openAPIV3Schema: {type: object, properties: {
	  spec: {type: object, properties: {%s: {type: integer}, colour: {type: string}}}}}}}`, name, flags, size)
}

// converter is a webhook that calls the size "size" in v1 and "cogs" in v2.
type converter struct {
	calls atomic.Int32
	// spoil, if set, is a text of each answer and what to put in its place.
	spoil atomic.Pointer[[2]string]
}

func (c *converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.calls.Add(1)
	var review struct {
		Request struct {
			UID, DesiredAPIVersion string
			Objects                []map[string]any
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	from, to := "size", "cogs"
	if review.Request.DesiredAPIVersion == "example.com/v1" {
		from, to = to, from
	}
	for _, obj := range review.Request.Objects {
		obj["apiVersion"] = review.Request.DesiredAPIVersion
		if spec, _ := obj["spec"].(map[string]any); spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
	}
	answer := fmt.Sprintf(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"ConversionReview",
		"response":{"uid":%q,"result":{"status":"Success"},"convertedObjects":%s}}`, review.Request.UID, must(json.Marshal(review.Request.Objects)))
	if spoil := c.spoil.Load(); spoil != nil {
		answer = strings.Replace(answer, spoil[0], spoil[1], 1)
	}
	_, _ = fmt.Fprint(w, answer)
}

// defineConverted returns the part of the definition that names the webhook.
func (s *server) defineConverted(c *converter) string {
	hook := httptest.NewTLSServer(c)
	s.t.Cleanup(hook.Close)
	bundle := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))
	conversion := fmt.Sprintf(`conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %q}}}`, hook.URL, bundle)
	s.define(conversion, sizedVersion("v1", "served: true, storage: true", "size"), sizedVersion("v2", "served: true, storage: false", "cogs"))
	return conversion
}

// covers: extend.crd-versions
func TestVersionsAreConvertedAndDroppedOnlyOnceMigrated(t *testing.T) {
	s, hook := start(t), &converter{}
	const stored, served = "served: true, storage: true", "served: true, storage: false"
	refused := func(text, more string, versions ...string) {
		t.Helper()
		s.applyAs("test", 422, text, widgetsCRD, flowJSON(widgetDefinition(more, versions...)))
	}
	refused("exactly one version marked as storage", "", sizedVersion("v1", stored, "size"), sizedVersion("v2", stored, "cogs"))
	s.define("", sizedVersion("v1", stored+", deprecated: true", "size"), sizedVersion("v2", served, "cogs"))
	r := s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 1, colour: red}"))
	if got := r.header.Get("Warning"); !strings.Contains(got, "example.com/v1 Widget is deprecated; use example.com/v2 Widget") {
		t.Errorf("warning: %s", got)
	}
	s.expect(200, `"spec":{"colour":"red"}`, "GET", widgetsV2+"/a", "")

	conversion := s.defineConverted(hook)
	s.expect(201, `"spec":{"cogs":2}`, "POST", widgetsV2, widget("v2", "b", "spec: {cogs: 2}"))
	hook.calls.Store(0)
	s.expect(200, `"spec":{"size":2}`, "GET", widgets+"/b", "")
	if s.expect(200, `"spec":{"cogs":1,"colour":"red"}`, "GET", widgetsV2, ""); hook.calls.Load() != 1 {
		t.Errorf("%d calls, want one for the list and none for the stored version", hook.calls.Load())
	}

	s.define(conversion, sizedVersion("v1", served, "size"), sizedVersion("v2", stored, "cogs"))
	refused("status.storedVersions[0]", "", sizedVersion("v2", stored, "cogs"))
	s.mergeInto(200, "", widgetsV2+"/a", "{}")
	s.mergeInto(200, "", widgetsV2+"/b", "{}")
	s.mergeInto(200, "", widgetsCRD+"/status", "status: {storedVersions: [v2]}")
	s.define("", sizedVersion("v2", stored, "cogs"))
	s.expect(404, "", "GET", widgets, "")
	s.expect(200, `"spec":{"cogs":1,"colour":"red"}`, "GET", widgetsV2, "")
	s.applyAs("other", 200, `"cogs":5`, widgetsV2+"/a", widget("v2", "a", "spec: {cogs: 5}"))
}

func TestAWebhooksAnswerIsChecked(t *testing.T) {
	s, hook := start(t), &converter{}
	s.defineConverted(hook)
	s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 1}"))
	for spoil, fault := range map[[2]string]string{
		{`"uid":"`, `"uid":"x`}:                             "expected response.uid",
		{`"Success"`, `"Failure","message":"no way"`}:       "failed: no way",
		{`"convertedObjects"`, `"other"`}:                   "returned 0 objects, expected 1",
		{`example.com/v2`, `example.com/v3`}:                "invalid groupVersion",
		{`"name":"a"`, `"name":"b"`}:                        "must have the same name",
		{`"name":"a"`, `"name":"a","labels":{"a b":"c"}`}:   "metadata.labels",
		{`"kind":"ConversionReview"`, `"kind":"Something"`}: "expected webhook response",
	} {
		hook.spoil.Store(&spoil)
		s.expect(500, fault, "GET", widgetsV2+"/a", "")
	}
	hook.spoil.Store(&[2]string{`"generation":1`, `"generation":9,"labels":{"a":"b"}`})
	s.expect(200, `"generation":1,"creationTimestamp":"2030-01-01T00:00:00Z","labels":{"a":"b"}`, "GET", widgetsV2+"/a", "")
}

func TestAFieldIsOwnedAcrossVersions(t *testing.T) {
	s := start(t)
	s.defineConverted(&converter{})
	s.applyAs("one", 201, "", widgets+"/a", widget("v1", "a", "spec: {size: 1, colour: red}"))
	s.applyAs("two", 409, `conflict with \"one\": .spec.size`, widgetsV2+"/a", widget("v2", "a", "spec: {cogs: 2}"))
	s.applyAs("one", 200, `"spec":{"colour":"red"}`, widgetsV2+"/a", widget("v2", "a", "spec: {colour: red}"))
	s.applyAs("one", 200, "", widgets+"/a", widget("v1", "a", "spec: {size: 1, colour: red}"))
	s.mergeInto(200, `"apiVersion":"example.com/v1","time":"2030-01-01T00:00:00Z","fieldsType":"FieldsV1","fieldsV1":{"f:spec":{"f:colour":{}}}`,
		widgetsV2+"/a", "spec: {cogs: 3}")
}

func TestAWatchShowsItsVersionAndEndsWithTheDefinition(t *testing.T) {
	s := start(t)
	s.defineConverted(&converter{})
	resource := schema.GroupVersionResource{Group: "example.com", Version: "v2", Resource: "widgets"}
	w := must(must(dynamic.NewForConfig(s.config)).Resource(resource).Watch(t.Context(), metav1.ListOptions{}))
	defer w.Stop()
	s.expect(201, "", "POST", widgets, widget("v1", "a", "spec: {size: 1}"))
	s.mergeInto(200, "", widgetsCRD, "metadata: {labels: {changes: nothing}}")
	s.expect(200, "", "DELETE", widgets+"/a", "")
	for _, want := range []watch.EventType{watch.Added, watch.Deleted} {
		event := <-w.ResultChan()
		if obj, _ := event.Object.(*unstructured.Unstructured); event.Type != want || fmt.Sprint(obj.GetAPIVersion(), obj.Object["spec"]) != "example.com/v2map[cogs:1]" {
			t.Fatalf("got %v, want %s", event, want)
		}
	}
	s.mergeInto(200, "", widgetsCRD, "spec: {conversion: {strategy: None, webhook: null}}")
	for event := range w.ResultChan() {
		t.Errorf("got %v, want the end", event)
	}
}

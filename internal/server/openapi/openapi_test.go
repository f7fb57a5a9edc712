package openapi_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi3"
	"k8s.io/client-go/rest"
	explain "k8s.io/kubectl/pkg/explain/v2"
	kubectlopenapi "k8s.io/kubectl/pkg/util/openapi"
	"k8s.io/kubectl/pkg/validation"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/server/openapi"
)

var handler = new(openapi.Library).Handler(kinds.Builtin, "1.36")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func connect(t *testing.T) *discovery.DiscoveryClient {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return discovery.NewDiscoveryClientForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
}

func get(h http.Handler, path string, headers ...string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(response, request)
	return response
}

func TestKubectlLeavesValidationToTheServer(t *testing.T) {
	client := connect(t)
	v3 := resource.NewQueryParamVerifierV3(nil, client.OpenAPIV3(), resource.QueryParamFieldValidation)
	v2 := resource.NewQueryParamVerifier(nil, kubectlopenapi.NewOpenAPIGetter(client), resource.QueryParamFieldValidation)
	for _, kind := range kinds.Builtin {
		if kind.Internal || kind.Transient || kind.ReadOnly {
			continue // kubectl looks at the patch operation
		}
		for _, verifier := range []resource.Verifier{v3, v2} {
			if err := verifier.HasSupport(kind.GroupVersionKind()); err != nil {
				t.Errorf("%s: %v", kind.Kind, err)
			}
		}
	}
}

type parser struct {
	*kubectlopenapi.CachedOpenAPIParser
}

func (p parser) OpenAPISchema() (kubectlopenapi.Resources, error) { return p.Parse() }

func TestClientsCanValidateForThemselves(t *testing.T) {
	validator := validation.NewSchemaValidation(parser{kubectlopenapi.NewOpenAPIParser(connect(t))})
	check := func(container string) error {
		return validator.ValidateBytes([]byte(`{"apiVersion":"v1","kind":"Pod","spec":{"containers":[` + container + `]}}`))
	}
	if err := check(`{"name":"a","resources":{"limits":{"cpu":1}},"readinessProbe":{"tcpSocket":{"port":80}}}`); err != nil {
		t.Error(err)
	}
	err := check(`{"imagee":"a"}`)
	for _, want := range []string{`unknown field "imagee"`, `missing required field "name"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestStrategicPatchesMatchThoseFromGoTypes(t *testing.T) {
	from := []byte(`{"metadata":{"finalizers":["a"]},"spec":{"containers":[{"name":"a","env":[{"name":"x"}]},{"name":"b"}],"volumes":[{"name":"v","emptyDir":{}}]}}`)
	to := []byte(`{"metadata":{"finalizers":["b"]},"spec":{"containers":[{"name":"a","env":[{"name":"y"}]}],"volumes":[{"name":"v","secret":{}}]}}`)
	want := must(strategicpatch.CreateTwoWayMergePatch(from, to, &corev1.Pod{}))

	client := connect(t)
	schemas := must(openapi3.NewRoot(client.OpenAPIV3()).GVSpec(corev1.SchemeGroupVersion)).Components.Schemas
	pod := must(kubectlopenapi.NewOpenAPIParser(client).Parse()).LookupResource(corev1.SchemeGroupVersion.WithKind("Pod"))
	for _, rules := range []strategicpatch.LookupPatchMeta{
		strategicpatch.PatchMetaFromOpenAPIV3{Schema: schemas["io.k8s.api.core.v1.Pod"], SchemaList: schemas},
		strategicpatch.NewPatchMetaFromOpenAPI(pod),
	} {
		if got := must(strategicpatch.CreateTwoWayMergePatchUsingLookupPatchMeta(from, to, rules)); string(got) != string(want) {
			t.Errorf("%T:\n got %s\nwant %s", rules, got, want)
		}
	}
}

func TestExplain(t *testing.T) {
	var out strings.Builder
	deployments := schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}
	fields := strings.Split("spec.template.spec.containers.ports", ".")
	if err := explain.PrintModelDescription(fields, &out, connect(t).OpenAPIV3(), deployments, false, "plaintext"); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"FIELD: ports <[]ContainerPort>", "containerPort\t<integer> -required-", "enum: SCTP, TCP, UDP", "Number of port"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func links(t *testing.T) (urls []string) {
	var index struct {
		Paths map[string]struct{ ServerRelativeURL string }
	}
	if err := json.Unmarshal(get(handler, "/openapi/v3").Body.Bytes(), &index); err != nil || len(index.Paths) == 0 {
		t.Fatalf("no index: %v", err)
	}
	for _, link := range index.Paths {
		urls = append(urls, link.ServerRelativeURL)
	}
	return urls
}

func TestDocumentsAreWholeAndRepeatable(t *testing.T) {
	another := new(openapi.Library).Handler(kinds.Builtin, "1.36")
	for _, url := range append(links(t), "/openapi/v2") {
		text := get(handler, url).Body.String()
		if text != get(another, url).Body.String() {
			t.Errorf("%s differs between servers", url)
		}
		if strings.Contains(text, "RangeAllocation") {
			t.Errorf("%s describes an internal kind", url)
		}
		defined := map[string]bool{}
		for _, match := range regexp.MustCompile(`"(io\.k8s[\w.-]+)":\{`).FindAllStringSubmatch(text, -1) {
			defined[match[1]] = true
		}
		for _, match := range regexp.MustCompile(`"\$ref":"[^"]*/([^"]+)"`).FindAllStringSubmatch(text, -1) {
			if !defined[match[1]] {
				t.Errorf("%s does not define %s", url, match[1])
			}
		}
	}
}

func TestEachKindIsDescribedWithItsOwnVerbs(t *testing.T) {
	var document struct{ Paths map[string]map[string]any }
	if err := json.Unmarshal(get(handler, "/openapi/v2").Body.Bytes(), &document); err != nil {
		t.Fatal(err)
	}
	for _, kind := range kinds.Builtin {
		path := "/apis/" + kind.Group + "/" + kind.Version
		if kind.Group == "" {
			path = "/api/" + kind.Version
		}
		if kind.Namespaced {
			path += "/namespaces/{namespace}"
		}
		methods := document.Paths[path+"/"+kind.Plural]
		if !kind.Internal && ((methods["get"] == nil) != kind.Transient || (methods["post"] == nil) != kind.ReadOnly) {
			t.Errorf("%v has %v", kind.GroupVersionKind(), slices.Collect(maps.Keys(methods)))
		}
	}
	if document.Paths["/api/v1/nodes/{name}/proxy/{path}"]["put"] == nil {
		t.Error("a node has no proxy")
	}
}

func TestCachingAndRefusals(t *testing.T) {
	url := links(t)[0]
	path, _, _ := strings.Cut(url, "?")
	fresh := get(handler, url)
	if !strings.Contains(fresh.Header().Get("Cache-Control"), "immutable") || get(handler, path).Header().Get("Cache-Control") != "" {
		t.Error("only a link with a hash may be cached for good")
	}
	if to := get(handler, path+"?hash=old").Header().Get("Location"); to != url {
		t.Errorf("a stale link leads to %q, want %s", to, url)
	}
	for want, response := range map[int]*httptest.ResponseRecorder{
		http.StatusNotModified:   get(handler, path, "If-None-Match", fresh.Header().Get("ETag")),
		http.StatusNotAcceptable: get(handler, path, "Accept", "text/html"),
		http.StatusNotFound:      get(handler, "/openapi/v3/apis/example.com/v1"),
	} {
		if response.Code != want {
			t.Errorf("got %d, want %d", response.Code, want)
		}
	}
}

func BenchmarkFirstRequest(b *testing.B) {
	for path, accept := range map[string]string{"v3": "*/*", "v2": "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"} {
		b.Run(path, func(b *testing.B) {
			for b.Loop() {
				get(new(openapi.Library).Handler(kinds.Builtin, "1.36"), "/openapi/"+path, "Accept", accept, "Accept-Encoding", "gzip")
			}
		})
	}
}

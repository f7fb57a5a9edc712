package api

import (
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/proa-project/proa/internal/auth"
)

// discovered lists the groups in order, and each version's resources, by one form of discovery.
func (s *server) discovered(legacy bool) (groups []string, resources map[string][]metav1.APIResource) {
	s.t.Helper()
	client := must(discovery.NewDiscoveryClientForConfig(s.config))
	client.UseLegacyDiscovery = legacy
	found, lists, err := client.ServerGroupsAndResources()
	if err != nil {
		s.t.Fatal(err)
	}
	for _, group := range found {
		groups = append(groups, fmt.Sprint(group.PreferredVersion.GroupVersion, len(group.Versions)))
	}
	resources = map[string][]metav1.APIResource{}
	for _, list := range lists {
		resources[list.GroupVersion] = list.APIResources
	}
	return groups, resources
}

func (s *server) checkDiscoveryAgrees() map[string][]metav1.APIResource {
	s.t.Helper()
	groups, resources := s.discovered(true)
	aggregatedGroups, aggregatedResources := s.discovered(false)
	// client-go fills these in from the aggregated form.
	filledIn := cmpopts.IgnoreFields(metav1.APIResource{}, "Group", "Version", "SingularName")
	if diff := cmp.Diff(groups, aggregatedGroups) + cmp.Diff(resources, aggregatedResources, filledIn); diff != "" {
		s.t.Error(diff)
	}
	return resources
}

func TestBothFormsOfDiscoveryAgreeWithWhatIsServed(t *testing.T) {
	s := start(t)
	for gv, resources := range s.checkDiscoveryAgrees() {
		for _, resource := range resources {
			if strings.Contains(resource.Name, "/") {
				continue
			}
			path := map[bool]string{true: "/api/", false: "/apis/"}[gv == "v1"] + gv + "/" + resource.Name
			if strings.Contains(resource.Verbs.String(), "list") {
				s.expect(200, fmt.Sprintf(`"kind":"%sList","apiVersion":%q`, resource.Kind, gv), "GET", path, "")
			} else {
				s.expect(405, "", "GET", path, "")
			}
		}
	}
	s.expect(304, "", "GET", "/apis", "", "If-None-Match", s.send("GET", "/apis", "").header.Get("ETag"))
	s.expect(404, "", "GET", "/apis/apps/v9", "")
}

func TestHealthAndMetrics(t *testing.T) {
	s := start(t)
	s.expect(200, "[+]ping ok\n[+]etcd excluded: ok\nreadyz check passed", "GET", "/readyz?verbose&exclude=etcd", "")
	s.expect(200, "ok", "GET", "/livez/ping", "")
	s.expect(404, "", "GET", "/livez/nothing", "")
	s.add("a", "in")
	s.expect(404, "", "GET", "/api/v1/made-up", "")
	s.watch(metav1.ListOptions{})
	metrics := s.expect(200, "", "GET", "/metrics", "").body
	for _, want := range []string{
		`apiserver_request_total{code="201",component="apiserver",dry_run="",group="",resource="configmaps",scope="resource",subresource="",verb="POST",version="v1"} 1`,
		`apiserver_longrunning_requests{component="apiserver",group="",resource="configmaps",scope="namespace",subresource="",verb="WATCH",version="v1"} 1`,
		`apiserver_resource_objects{group="",resource="namespaces"} 4`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if strings.Contains(metrics, "made-up") {
		t.Error("a client made a series of its own")
	}
}

func TestLongAnswersAreCompressed(t *testing.T) {
	s := start(t)
	for name, size := range map[string]int{"small": 100, "a": 100 << 10, "b": 100 << 10, "large": 200 << 10} {
		s.expect(201, "", "POST", configMaps, fmt.Sprintf(`{"metadata": {"name": %q, "labels": {%[1]q: ""}}, "data": {"k": %q}}`, name, strings.Repeat("x", size)))
	}
	for path, compressed := range map[string]bool{"/small": false, "?labelSelector=a": false, "/large": true, "?labelSelector=!large": true} {
		r := s.send("GET", configMaps+path, "", "Accept-Encoding", "gzip")
		if compressed != (r.header.Get("Content-Encoding") == "gzip") {
			t.Fatalf("%s has the encoding %q", path, r.header.Get("Content-Encoding"))
		}
		if compressed {
			r.body = string(must(io.ReadAll(must(gzip.NewReader(strings.NewReader(r.body))))))
		}
		if r.body != s.send("GET", configMaps+path, "", "Accept-Encoding", "identity").body {
			t.Errorf("%s differs from its plain form", path)
		}
	}
}

func TestReviewsAnswerAsTheServerDecides(t *testing.T) {
	admin := start(t)
	jo := admin.as(must(admin.authority.IssueClient("jo", "dev")))
	const reviews, pods = "/apis/authorization.k8s.io/v1/", `"resourceAttributes": {"verb": "get", "resource": "pods"}`
	jo.expect(201, `"username":"jo","groups":["dev","system:authenticated"]`, "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", "{}")
	jo.expect(201, `"allowed":false`, "POST", reviews+"selfsubjectaccessreviews", `{"spec": {`+pods+`}}`)
	jo.expect(201, `"allowed":true`, "POST", reviews+"selfsubjectaccessreviews", `{"spec": {"nonResourceAttributes": {"verb": "get", "path": "/apis"}}}`)
	jo.expect(201, `"resources":["selfsubjectreviews"]`, "POST", reviews+"selfsubjectrulesreviews", `{"spec": {"namespace": "default"}}`)
	jo.expect(403, "", "POST", reviews+"subjectaccessreviews", `{"spec": {"user": "x", `+pods+`}}`)
	admin.expect(201, `"allowed":true`, "POST", reviews+"subjectaccessreviews", `{"spec": {"groups": ["`+auth.GroupMasters+`"], `+pods+`}}`)
	admin.expect(422, "spec.resourceAttributes", "POST", reviews+"subjectaccessreviews", `{"spec": {"user": "x"}}`)

	admin.expect(201, "", "POST", "/api/v1/namespaces/default/pods", `{"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}`)
	admin.expect(201, "Success", "POST", "/api/v1/namespaces/default/bindings", `{"metadata": {"name": "p"}, "target": {"name": "n1"}}`)
	admin.expect(200, `"nodeName":"n1"`, "GET", "/api/v1/namespaces/default/pods/p", "")
}

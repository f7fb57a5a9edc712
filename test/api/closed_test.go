package api

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/node/endpoint"
)

// routes returns every path that the server tells an administrator of, each of the node's,
// and some that neither has.
func routes(s *server) []string {
	var root metav1.RootPaths
	_ = json.Unmarshal([]byte(s.send(http.MethodGet, "/", "").body), &root)
	paths := append(slices.Clone(root.Paths), "/", "/debug/pprof/heap", "/healthz/ping", "/logs", "/absent", "/healthz/../metrics", "/api/v1/namespaces/default/absent")
	for _, action := range endpoint.Actions() {
		paths = append(paths, "/api/v1/nodes/sim-1/proxy/"+action+"/default/x/x", "/"+action+"/default/x/x")
	}
	_, lists, err := s.Discovery().ServerGroupsAndResources()
	for _, list := range must(lists, err) {
		prefix := "/apis/" + list.GroupVersion
		if list.GroupVersion == "v1" {
			prefix = "/api/v1"
		}
		for _, resource := range list.APIResources {
			plural, subresource, _ := strings.Cut(resource.Name, "/")
			collection := "/" + plural
			if resource.Namespaced {
				collection = "/namespaces/default" + collection
			}
			if paths = append(paths, prefix+collection+"/x/"+subresource); subresource == "" {
				paths = append(paths, prefix+collection, prefix+"/"+plural, prefix+"/watch"+collection)
			}
		}
	}
	return paths
}

func TestEveryRouteIsClosed(t *testing.T) {
	s := start(t)
	s.addSimNodes(1)
	s.letPass(0)
	const (
		health    = `^GET /(healthz|livez|readyz|version)$`
		discovery = `|^GET /(api(/v1)?|apis(/[^/]+){0,2}|openapi/v[23]|\.well-known/openid-configuration|openid/v1/jwks)$`
		// A name that follows is left to the router, which has no such route.
		selfReview = `|^POST /apis/auth\w+\.k8s\.io/v1/(watch/)?selfsubject\w*reviews(/x/)?$`
	)
	paths := routes(s)
	if len(paths) < 300 {
		t.Fatalf("found only %d routes", len(paths))
	}
	for _, caller := range []struct {
		*server
		open    string
		refusal int
	}{
		{s.as(auth.KeyPair{}), health, http.StatusUnauthorized},
		{s.as(must(must(auth.NewAuthority()).IssueClient("forged", auth.GroupMasters))), "^$", http.StatusUnauthorized},
		{s.asUser("nobody"), health + discovery + selfReview, http.StatusForbidden},
	} {
		open := regexp.MustCompile(caller.open)
		for _, path := range paths {
			for _, method := range []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
				code := caller.send(method, path, "").code
				if request := method + " " + path; open.MatchString(request) == (code == caller.refusal) {
					t.Errorf("%s: got %d, where a refusal is %d", request, code, caller.refusal)
				}
			}
		}
	}
}

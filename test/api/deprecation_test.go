package api

import (
	"strings"
	"testing"
)

func TestDeprecatedKindsWarnOnEveryRequest(t *testing.T) {
	s := start(t)
	const endpoints, advice = "/api/v1/namespaces/default/endpoints", "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"
	for _, c := range []struct{ method, path, body, want string }{
		{"POST", endpoints, `{"metadata": {"name": "a"}}`, advice},
		{"GET", endpoints, "", advice},
		{"GET", endpoints + "/none", "", advice},
		{"GET", "/api/v1/componentstatuses", "", "v1 ComponentStatus is deprecated in v1.19+"},
	} {
		if got := s.send(c.method, c.path, c.body).header.Get("Warning"); !strings.Contains(got, c.want) {
			t.Errorf("%s %s: warning %q, want %q", c.method, c.path, got, c.want)
		}
	}
}

package server

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/version"
)

// description is what the server says about one catalog. Its parts are made on first use.
type description struct {
	catalog       *kinds.Catalog
	groupVersions func() []groupVersion
	openAPI       func() http.Handler
}

func (s *Server) describe() *description {
	catalog := s.API.Catalog()
	if known := s.described.Load(); known != nil && known.catalog == catalog {
		return known
	}
	fresh := &description{
		catalog:       catalog,
		groupVersions: sync.OnceValue(func() []groupVersion { return groupVersionsOf(catalog.Served) }),
		openAPI:       sync.OnceValue(func() http.Handler { return s.openAPI.Handler(catalog.Served, version.Kubernetes) }),
	}
	s.described.Store(fresh)
	return fresh
}

// serveDocument answers the paths that are not about objects.
func (c *call) serveDocument() error {
	if c.r.Method != http.MethodGet && c.r.Method != http.MethodHead {
		return errMethod
	}
	path := strings.TrimSuffix(c.Path, "/")
	switch parts := strings.Split(strings.Trim(c.Path, "/"), "/"); {
	case parts[0] == "api" || parts[0] == "apis":
		return c.discover(parts)
	case parts[0] == "openapi":
		c.describe().openAPI().ServeHTTP(c.w, c.r)
		return nil
	case parts[0] == "healthz" || parts[0] == "livez" || parts[0] == "readyz":
		return c.health(parts[0], strings.Join(parts[1:], "/"))
	case len(parts) == 3 && parts[0] == "debug" && parts[1] == "pprof":
		return c.profile(parts[2])
	case path == issuerPath || path == keysPath:
		return c.describeIssuer(path)
	case len(parts) > 1:
	case parts[0] == "version":
		return c.sendDocument("application/json", version.Info())
	case parts[0] == "metrics":
		return c.serveMetrics()
	case parts[0] == "":
		return c.sendDocument("application/json", metav1.RootPaths{Paths: c.paths()})
	}
	return errNoRoute
}

func (c *call) paths() []string {
	paths := []string{issuerPath, keysPath, "/api", "/api/v1", "/apis", "/healthz", "/livez", "/metrics", "/openapi/v2", "/openapi/v3", "/readyz", "/version"}
	for _, group := range c.groups() {
		for _, offered := range group.Versions {
			if group.Name != "" {
				paths = append(paths, "/apis/"+group.Name, "/apis/"+group.Name+"/"+offered.Version)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// health runs one check, or all that the request does not exclude.
func (c *call) health(endpoint, only string) error {
	checks := []struct {
		name string
		run  func() error
	}{
		{"ping", func() error { return nil }},
		{"etcd", c.StoreTrouble}, // upstream's name for the store
	}
	var report strings.Builder
	code, ran := http.StatusOK, 0
	for _, check := range checks {
		switch {
		case only != "" && only != check.name:
			continue
		case slices.Contains(c.query["exclude"], check.name):
			fmt.Fprintf(&report, "[+]%s excluded: ok\n", check.name)
		case check.run() != nil:
			code = http.StatusInternalServerError
			fmt.Fprintf(&report, "[-]%s failed: reason withheld\n", check.name)
		default:
			fmt.Fprintf(&report, "[+]%s ok\n", check.name)
		}
		ran++
	}
	text := "ok"
	switch {
	case ran == 0:
		return errNoRoute
	case code != http.StatusOK:
		text = report.String() + endpoint + " check failed\n"
	case c.query.Has("verbose"):
		text = report.String() + endpoint + " check passed\n"
	}
	c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	c.w.WriteHeader(code)
	_, _ = c.w.Write([]byte(text)) // a client that has gone cannot be told
	return nil
}

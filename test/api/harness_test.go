// Package api tests the API as clients meet it: over TLS, with client-go and by hand. The
// clock is virtual and no controller runs, so nothing changes unless a test changes it.
package api

import (
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/store"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	mergePatch = "application/merge-patch+json"
)

type server struct {
	*kubernetes.Clientset
	t         *testing.T
	clock     *loop.Virtual
	cluster   *cluster.Cluster
	authority *auth.Authority
	config    *rest.Config
	http      *http.Client
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start takes the API server's flags.
func start(t *testing.T, flags ...string) *server {
	t.Parallel()
	return startOn(t, newBackend(t), flags...)
}

// startWhole runs the controllers and the scheduler too, whenever the clock is settled.
func startWhole(t *testing.T, flags ...string) *server {
	t.Parallel()
	return startWithout(t, nil, newBackend(t), flags)
}

func startOn(t *testing.T, backend store.Backend, flags ...string) *server {
	return startWithout(t, cluster.Parts, backend, flags)
}

func startWithout(t *testing.T, disabled []string, backend store.Backend, flags []string) *server {
	return startAt(t, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), disabled, backend, flags)
}

func startAt(t *testing.T, now time.Time, disabled []string, backend store.Backend, flags []string) *server {
	return startAs(t, now, 1, cluster.Config{Backend: backend, Authority: must(auth.NewAuthority()), Disable: disabled, Settings: must(settings.Parse(flags))})
}

func startAs(t *testing.T, now time.Time, seed uint64, config cluster.Config) *server {
	config.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	s := &server{t: t, clock: loop.NewVirtual(seed, now, config.Log), authority: config.Authority}
	config.Loop = s.clock.Loop
	s.cluster = must(cluster.Start(t.Context(), config))
	t.Cleanup(func() { _ = s.cluster.Close() })
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s.cluster.Serve(listener)
	s.config = &rest.Config{Host: "https://" + listener.Addr().String(), QPS: -1, WarningHandler: rest.NoWarnings{}}
	return s.as(must(s.authority.IssueClient("admin", auth.GroupMasters)))
}

// as returns the same server, seen with other credentials.
func (s *server) as(credentials auth.KeyPair) *server {
	other := *s
	other.config = rest.CopyConfig(s.config)
	other.config.TLSClientConfig = rest.TLSClientConfig{CAData: s.authority.Certificate, CertData: credentials.Certificate, KeyData: credentials.Key}
	other.http = must(rest.HTTPClientFor(other.config))
	other.Clientset = must(kubernetes.NewForConfigAndClient(other.config, other.http))
	return &other
}

type reply struct {
	code   int
	header http.Header
	body   string
}

func (r reply) status() (status metav1.Status) {
	_ = json.Unmarshal([]byte(r.body), &status)
	return status
}

// send takes headers as names and values in turn.
func (s *server) send(method, path, body string, headers ...string) reply {
	return s.stream(method, path, strings.NewReader(body), headers...)
}

func (s *server) stream(method, path string, body io.Reader, headers ...string) reply {
	request := must(http.NewRequest(method, s.config.Host+path, body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := must(s.http.Do(request)) //nolint:bodyclose // closed below
	defer func() { _ = response.Body.Close() }()
	return reply{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

// expect sends a request and checks its code, and that the body holds some text.
func (s *server) expect(code int, text, method, path, body string, headers ...string) reply {
	s.t.Helper()
	r := s.send(method, path, body, headers...)
	if r.code != code || !strings.Contains(r.body, text) {
		s.t.Errorf("%s %s: got %d %.600s\nwant %d with %q", method, path, r.code, r.body, code, text)
	}
	return r
}

// revision changes with every commit.
func (s *server) revision() string {
	return must(s.CoreV1().ConfigMaps("").List(s.t.Context(), metav1.ListOptions{})).ResourceVersion
}

func (s *server) addSimNodes(count int) {
	must(s.cluster.KeepSimNodes(s.t.Context(), []simulator.Group{{Count: count}}))
}

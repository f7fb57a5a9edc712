package remote

import (
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store/disk"
)

const giveUp = 30 * time.Second

var quiet = slog.New(slog.DiscardHandler)

// world is an API server on loopback that can be restarted.
type world struct {
	*testing.T
	authority     *auth.Authority
	file, address string
	cluster       *cluster.Cluster
	local         client.Client
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, authority: must(auth.NewAuthority()), file: filepath.Join(t.TempDir(), "db"), address: "127.0.0.1:0"}
	w.start()
	w.serve()
	t.Cleanup(w.stop)
	return w
}

func (w *world) start() {
	w.cluster = must(cluster.Start(w.Context(), cluster.Config{
		// The clock stands still, so that only a test moves the revision.
		Loop: loop.NewVirtual(1, time.Now(), quiet).Loop, Backend: must(disk.Open(w.file)), Authority: w.authority, Disable: cluster.Parts, Log: quiet,
	}))
	w.local = w.cluster.Client(&auth.User{Name: "tester", Groups: []string{auth.GroupMasters}}, "tester")
}

func (w *world) serve() {
	listener := must(net.Listen("tcp", w.address))
	w.address = listener.Addr().String()
	w.cluster.Serve(listener)
}

func (w *world) stop() {
	if err := w.cluster.Close(); err != nil {
		w.Error(err)
	}
}

// relay stands between a client and the server.
type relay func(r *http.Request, server http.RoundTripper) (*http.Response, error)

type relayed struct {
	relay  relay
	server http.RoundTripper
}

func (r relayed) RoundTrip(request *http.Request) (*http.Response, error) {
	return r.relay(request, r.server)
}

func (r relayed) WrappedRoundTripper() http.RoundTripper { return r.server }

func (w *world) config() *rest.Config {
	pair := must(w.authority.IssueClient("tester", auth.GroupMasters))
	return &rest.Config{
		Host:            "https://" + w.address,
		TLSClientConfig: rest.TLSClientConfig{CAData: w.authority.Certificate, CertData: pair.Certificate, KeyData: pair.Key},
	}
}

func (w *world) connect(through relay) *Client {
	config := w.config()
	if through != nil {
		config.Wrap(func(server http.RoundTripper) http.RoundTripper { return relayed{through, server} })
	}
	c := must(New(config, "tester"))
	w.Cleanup(c.Close)
	return c
}

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

func isList(r *http.Request) bool { return r.Method == http.MethodGet && !isWatch(r) }

// withoutWatches lets no watch start.
func withoutWatches(r *http.Request, server http.RoundTripper) (*http.Response, error) {
	if isWatch(r) {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return server.RoundTrip(r)
}

func (w *world) write(c client.Client, write client.Write) object.Object {
	w.Helper()
	result := c.Write(w.Context(), write)[0]
	if result.Err != nil {
		w.Fatalf("%s %s: %v", write.Verb, write.Key, result.Err)
	}
	return result.Object
}

// listener notes what a subscriber is told: +name, ~name or -name.
type listener struct {
	t      *testing.T
	cancel func()
	woken  chan struct{}

	mu     sync.Mutex
	heard  []string
	synced bool
}

func listen[T object.Object](w *world, c client.Client, scope client.Scope) *listener {
	l := &listener{t: w.T, woken: make(chan struct{}, 1)}
	note := func(change func()) {
		l.mu.Lock()
		defer l.mu.Unlock()
		change()
		select {
		case l.woken <- struct{}{}:
		default:
		}
	}
	l.cancel = c.Subscribe(client.ResourceOf[T](), scope, client.Subscriber{
		Changed: func(old, obj object.Object) { note(func() { l.heard = append(l.heard, describe(old, obj)) }) },
		Synced:  func() { note(func() { l.synced = true }) },
	})
	l.until("sync", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.synced
	})
	return l
}

func describe(old, obj object.Object) string {
	switch {
	case old == nil:
		return "+" + obj.GetName()
	case obj == nil:
		return "-" + old.GetName()
	}
	return "~" + obj.GetName()
}

func (l *listener) until(what string, done func() bool) {
	l.t.Helper()
	for deadline := time.After(giveUp); !done(); {
		select {
		case <-l.woken:
		case <-deadline:
			l.t.Fatalf("gave up waiting for %s, having heard %q", what, l.sofar())
		}
	}
}

func (l *listener) sofar() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.heard)
}

// has checks, without waiting, all that was heard since the last check.
func (l *listener) has(want string) {
	l.t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	if got := strings.Join(l.heard, " "); got != want {
		l.t.Fatalf("heard %q, want %q", got, want)
	}
	l.heard = nil
}

func (l *listener) gets(want string) {
	l.t.Helper()
	l.until(want, func() bool { return len(l.sofar()) >= len(strings.Fields(want)) })
	l.has(want)
}

func configMap(name, value string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Data: map[string]string{"value": value}}
}

func pod(name, node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "images.test/app:1"}}},
	}
}

func key(name string) object.Key { return object.Key{Namespace: "default", Name: name} }

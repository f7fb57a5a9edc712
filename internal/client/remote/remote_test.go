package remote

import (
	"errors"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/runtime/sim"
)

func countingLists(lists *atomic.Int32) relay {
	return func(r *http.Request, server http.RoundTripper) (*http.Response, error) {
		response, err := server.RoundTrip(r)
		if err == nil && isList(r) {
			lists.Add(1)
		}
		return response, err
	}
}

func TestSharedWatchResumesAfterARestart(t *testing.T) {
	w := newWorld(t)
	var lists atomic.Int32
	c := w.connect(countingLists(&lists))
	first, second := listen[*corev1.ConfigMap](w, c, inDefault), listen[*corev1.ConfigMap](w, c, inDefault)
	w.write(w.local, client.Create(configMap("a", "")))
	first.gets("+a")

	w.stop()
	if result := c.Write(t.Context(), client.Create(configMap("lost", "")))[0]; !result.Unknown() {
		t.Errorf("a write to no server gave %+v", result)
	}
	if c.Barrier(t.Context()) == nil {
		t.Error("a barrier passed with no server")
	}
	w.start()
	w.write(w.local, client.Delete(w.write(w.local, client.Create(configMap("brief", "")))))
	w.serve()
	first.gets("+brief -brief")
	second.gets("+a +brief -brief")
	if lists.Load() != 1 {
		t.Errorf("listed %d times", lists.Load())
	}
}

func TestExpiredWatchTellsTheDifference(t *testing.T) {
	w := newWorld(t)
	made := map[string]*corev1.ConfigMap{}
	for _, name := range []string{"changed", "deleted", "replaced", "same"} {
		made[name] = w.write(w.local, client.Create(configMap(name, "1"))).(*corev1.ConfigMap)
	}
	maps := listen[*corev1.ConfigMap](w, w.connect(nil), inDefault)
	maps.has("+changed +deleted +replaced +same")

	w.stop()
	w.start()
	w.write(w.local, client.Update(configMap("changed", "2")))
	w.write(w.local, client.Delete(made["deleted"]))
	w.write(w.local, client.Delete(made["replaced"]))
	w.write(w.local, client.Create(configMap("replaced", "2")))
	w.write(w.local, client.Create(configMap("added", "2")))
	w.stop() // which forgets the history
	w.start()
	w.serve()
	maps.gets("-deleted +added ~changed -replaced +replaced")
	w.write(w.local, client.Delete(made["same"]))
	maps.gets("-same")
}

func TestUnknownWriteIsSentOnceAndSettledByABarrier(t *testing.T) {
	answers := map[string]func() (*http.Response, error){
		"lost": func() (*http.Response, error) { return nil, io.ErrUnexpectedEOF },
		"retry later": func() (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusGatewayTimeout, Header: http.Header{"Retry-After": {"0"}}, Body: http.NoBody}, nil
		},
	}
	for name, answer := range answers {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			var sent atomic.Int32
			c := w.connect(func(r *http.Request, server http.RoundTripper) (*http.Response, error) {
				response, err := withoutWatches(r, server)
				if err != nil || r.Method == http.MethodGet {
					return response, err
				}
				sent.Add(1)
				_ = response.Body.Close()
				return answer()
			})
			maps := listen[*corev1.ConfigMap](w, c, inDefault)
			if result := c.Write(t.Context(), client.Create(configMap("a", "")))[0]; !result.Unknown() || sent.Load() != 1 {
				t.Errorf("got %+v after %d requests", result, sent.Load())
			}
			if err := c.Barrier(t.Context()); err != nil {
				t.Fatal(err)
			}
			maps.has("+a")
		})
	}
}

func TestWriteThatCannotBeReadBackIsUnknown(t *testing.T) {
	w := newWorld(t)
	var lists atomic.Int32
	c := w.connect(func(r *http.Request, server http.RoundTripper) (*http.Response, error) {
		if isList(r) && lists.Add(1) > 1 {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
		}
		return withoutWatches(r, server)
	})
	listen[*corev1.ConfigMap](w, c, inDefault)
	if result := c.Write(t.Context(), client.Create(configMap("a", "")))[0]; !result.Unknown() {
		t.Errorf("got %+v", result)
	}
}

func TestScopeThatWasNeverAllowedHoldsUpNoBarrier(t *testing.T) {
	w := newWorld(t)
	c := w.connect(func(r *http.Request, server http.RoundTripper) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, "/secrets") {
			return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody}, nil
		}
		return server.RoundTrip(r)
	})
	c.Subscribe(client.ResourceOf[*corev1.Secret](), inDefault, client.Subscriber{Synced: func() { t.Error("synced") }})
	if err := c.Barrier(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestBatchIsSentTogether(t *testing.T) {
	w := newWorld(t)
	var arrived sync.WaitGroup
	arrived.Add(2)
	c := w.connect(func(r *http.Request, server http.RoundTripper) (*http.Response, error) {
		arrived.Done()
		arrived.Wait()
		return server.RoundTrip(r)
	})
	results := c.Write(t.Context(), client.Create(configMap("a", "")), client.Create(configMap("b", "")))
	if err := errors.Join(results[0].Err, results[1].Err); err != nil {
		t.Error(err)
	}
}

func TestNodeAgentRunsAPod(t *testing.T) {
	w := newWorld(t)
	c, agents := w.connect(nil), loop.NewReal(quiet)
	t.Cleanup(agents.Close)
	podRange := netip.MustParsePrefix("100.64.1.0/24")
	simulated := sim.New(agents, podRange, &sim.Scripts{})
	agents.Run("node", c, node.Agent(node.Config{
		Name: "far", Addresses: []netip.Addr{netip.MustParseAddr("198.18.0.1")}, PodRanges: []netip.Prefix{podRange},
		Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
		Info:     corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: "amd64"},
		DNS:      node.DNS{Server: netip.MustParseAddr("10.96.0.10"), Domain: "cluster.local"},
		Runtime:  simulated, Prober: simulated, Volumes: volume.Nowhere{},
	}))
	nodes := listen[*corev1.Node](w, w.local, client.Scope{})
	nodes.until("the Node", func() bool { return slices.Contains(nodes.sofar(), "+far") })

	pods := listen[*corev1.Pod](w, w.local, inDefault)
	w.write(w.local, client.Create(configMap("settings", "1")))
	configured := pod("a", "far")
	configured.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
		ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "settings"}},
	}}
	created := w.write(w.local, client.Create(configured))
	pods.until("the Pod to be Ready", func() bool {
		return slices.ContainsFunc(client.Get[*corev1.Pod](w.local, key("a")).Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
	if marked := w.write(w.local, client.Delete(created)); *marked.GetDeletionGracePeriodSeconds() == 0 {
		t.Fatal("the Pod went without its node")
	}
	pods.until("the Pod to go", func() bool { return slices.Contains(pods.sofar(), "-a") })
}

func TestCatchUpTellsAWiderSubscriberWhoseWatchLags(t *testing.T) {
	w := newWorld(t)
	c := w.connect(withoutWatches)
	maps := listen[*corev1.ConfigMap](w, c, client.Scope{})
	w.write(w.connect(nil), client.Create(configMap("a", "")))
	if err := c.CatchUp(t.Context(), client.ResourceOf[*corev1.ConfigMap](), inDefault); err != nil {
		t.Fatal(err)
	}
	maps.has("+a")
	if client.Get[*corev1.ConfigMap](c, key("a")) == nil {
		t.Error("the object went with the scope that was caught up")
	}
}

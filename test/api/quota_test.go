package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

const defaultQuotas = coreDefault + "resourcequotas"

func (s *server) limitTo(name, spec string) {
	s.t.Helper()
	s.post(201, "", defaultQuotas, fmt.Sprintf("{metadata: {name: %s}, spec: {%s}}", name, spec))
	s.runControllers()
}

// stateQuota writes the status of the quota q, as its controller would.
func (s *server) stateQuota(hard, used string) {
	s.t.Helper()
	s.send("POST", defaultQuotas, `{"metadata": {"name": "q"}, "spec": {"hard": `+hard+`}}`)
	s.mergeInto(200, "", defaultQuotas+"/q/status", `{"status": {"hard": `+hard+`, "used": `+used+`}}`)
}

func (s *server) wantUsed(quota, used string) {
	s.t.Helper()
	s.expect(200, `"used":`+used, "GET", defaultQuotas+"/"+quota, "")
}

// TestStaticPods in test/real has the exception to the one funnel.
//
// covers: resource.quota plane.one-funnel
func TestAQuotaOnComputeWantsItStated(t *testing.T) {
	s := startWhole(t)
	s.limitTo("q", "hard: {requests.cpu: 500m, limits.memory: 1Gi}")
	s.tryPod(403, "failed quota: q: must specify limits.memory for: c; requests.cpu for: c", "", "")
	s.tryPod(201, "", "", "resources: {limits: {cpu: 500m, memory: 1Gi}}")
	s.tryPod(403, "exceeded quota: q, requested: requests.cpu=501m, used: requests.cpu=0, limited: requests.cpu=500m", "", "resources: {limits: {cpu: 501m, memory: 1Gi}}")
	s.wantUsed("q", `{"limits.memory":"0","requests.cpu":"0"}`)

	const deployments = "/apis/apps/v1/namespaces/default/deployments"
	s.post(201, "", deployments, `{metadata: {name: d}, spec: {selector: {matchLabels: {a: b}},
		template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: x}]}}}}`)
	s.runControllers()
	conditions := must(s.AppsV1().Deployments("default").Get(t.Context(), "d", metav1.GetOptions{})).Status.Conditions
	if got := fmt.Sprint(conditions); !strings.Contains(got, "ReplicaFailure True") || !strings.Contains(got, "FailedCreate") {
		t.Errorf("got %s", got)
	}
	s.post(201, "", coreDefault+"limitranges", "{metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 100m, memory: 64Mi}}]}}")
	s.post(201, "", coreDefault+"pods", podWith("p", "", ""))
	s.wantUsed("q", `{"limits.memory":"64Mi","requests.cpu":"100m"}`)
}

func TestWhatAPodIsChargedFor(t *testing.T) {
	s := startWhole(t)
	s.post(201, "", "/apis/node.k8s.io/v1/runtimeclasses", "{metadata: {name: vm}, handler: h, overhead: {podFixed: {cpu: 100m}}}")
	s.limitTo("q", "hard: {cpu: 1, hugepages-2Mi: 0, requests.example.com/gpu: 0}")
	const one = "resources: {limits: {cpu: 1}}"
	s.tryPod(201, "", "initContainers: [{name: i, image: x, "+one+"}],", one)
	s.tryPod(403, "requested: cpu=2,", "initContainers: [{name: i, image: x, restartPolicy: Always, "+one+"}],", one)
	s.tryPod(403, "requested: cpu=1100m,", "runtimeClassName: vm,", one)
	s.tryPod(403, "requested: cpu=3,", "resources: {requests: {cpu: 3}},", "")
	s.tryPod(403, "requested: hugepages-2Mi=2Mi,requests.example.com/gpu=1,", "", "resources: {limits: {cpu: 1, hugepages-2Mi: 2Mi, example.com/gpu: 1}}")

	s.post(201, "", coreDefault+"pods", podWith("p", "", "resources: {limits: {cpu: 300m}}"))
	s.resizeCPU(403, "requested: cpu=701m, used: cpu=300m", "p", "1001m")
	s.resizeCPU(200, "", "p", "1")
	s.wantUsed("q", `{"cpu":"1",`)
}

func TestQuotasOnOtherKinds(t *testing.T) {
	s := startWhole(t)
	s.limitTo("q", `hard: {services.nodeports: 1, services.loadbalancers: 0, gold.storageclass.storage.k8s.io/requests.storage: 1Gi,
		gpu.deviceclass.resource.k8s.io/devices: 1, count/gadgets.example.com: 1}`)
	s.post(201, "", services, "{metadata: {name: a}, spec: {ports: [{name: a, port: 1}, {name: b, port: 2}]}}")
	s.mergeInto(403, "requested: services.loadbalancers=1,services.nodeports=2,", services+"/a", `{"spec": {"type": "LoadBalancer"}}`)
	s.post(201, "", coreDefault+"persistentvolumeclaims", claimOf("a", "2Gi", ""))
	s.post(403, "requests.storage=2Gi", coreDefault+"persistentvolumeclaims", claimOf("b", "2Gi", "storageClassName: gold"))
	s.post(403, "devices=2", "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims",
		"{metadata: {name: a}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: gpu, count: 2}}]}}}")

	s.defineGadgets()
	const gadgets, gadget = "/apis/example.com/v2/namespaces/default/gadgets", "{apiVersion: example.com/v2, kind: Gadget, metadata: {generateName: g}}"
	s.post(201, "", gadgets, gadget)
	s.post(403, "exceeded quota: q, requested: count/gadgets.example.com=1", gadgets, gadget)
	s.expect(200, "", "DELETE", gadgets, "")
	s.runControllers()
	s.post(201, "", gadgets, gadget)
}

func TestQuotaScopes(t *testing.T) {
	const cpu, critical = "resources: {requests: {cpu: 1}}", "priorityClassName: system-node-critical,"
	const far = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: k, namespaces: [other]}]}},"
	selecting := func(rest string) string {
		return "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, " + rest + "}]}"
	}
	s := startWhole(t)
	for scope, pods := range map[string]struct{ in, out [2]string }{
		"scopes: [Terminating]":               {in: [2]string{"activeDeadlineSeconds: 1,"}},
		"scopes: [NotTerminating]":            {out: [2]string{"activeDeadlineSeconds: 1,"}},
		"scopes: [BestEffort]":                {out: [2]string{"", cpu}},
		"scopes: [NotBestEffort]":             {in: [2]string{"", cpu}},
		"scopes: [CrossNamespacePodAffinity]": {in: [2]string{far}},
		"scopes: [PriorityClass, BestEffort]": {in: [2]string{critical}, out: [2]string{critical, cpu}},

		selecting("operator: DoesNotExist"):                          {out: [2]string{critical}},
		selecting("operator: In, values: [system-node-critical]"):    {in: [2]string{critical}},
		selecting("operator: NotIn, values: [system-node-critical]"): {out: [2]string{critical}},
	} {
		s.limitTo("q", "hard: {pods: 0}, "+scope)
		s.tryPod(403, "exceeded quota", pods.in[0], pods.in[1])
		s.tryPod(201, "", pods.out[0], pods.out[1])
		s.expect(200, "", "DELETE", defaultQuotas+"/q", "")
	}
	s.limitTo("q", "hard: {pods: 0}, scopes: [Terminating]")
	s.post(201, "", coreDefault+"pods", podWith("p", "", ""))
	s.mergeInto(403, "exceeded quota", coreDefault+"pods/p", `{"spec": {"activeDeadlineSeconds": 5}}`)

	s.limitTo("fast", "hard: {persistentvolumeclaims: 0}, scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: In, values: [fast]}]}")
	s.post(201, "", coreDefault+"persistentvolumeclaims", claimOf("a", "1Gi", ""))
	s.post(403, "exceeded quota: fast", coreDefault+"persistentvolumeclaims", claimOf("b", "1Gi", "volumeAttributesClassName: fast"))
}

// interfering is a backend that lets a test step in before each commit of a Secret.
type interfering struct {
	store.Backend
	before atomic.Pointer[func() error]
}

func (b *interfering) Commit(ctx context.Context, txns []store.Txn) []error {
	if strings.HasPrefix(txns[0].Key, "/registry/secrets/") {
		if before := b.before.Swap(nil); before != nil {
			if err := (*before)(); err != nil {
				return slices.Repeat([]error{err}, len(txns))
			}
		}
	}
	return b.Backend.Commit(ctx, txns)
}

func TestAChargeStandsOrFallsWithItsObject(t *testing.T) {
	t.Parallel()
	backend := &interfering{Backend: store.Memory()}
	s := startOn(t, backend)
	create := func(code int, text, name string) {
		t.Helper()
		s.post(code, text, coreDefault+"secrets", "{metadata: {name: "+name+"}}")
	}
	const hard = `{"secrets": "3"}`
	s.stateQuota(hard, "{}")
	create(403, "status unknown for quota: q, resources: secrets", "a")
	s.stateQuota(hard, `{"secrets": "0"}`)

	// The disk fails.
	backend.before.Store(new(func() error { return errors.New("no space") }))
	create(500, "no space", "a")
	s.wantUsed("q", `{"secrets":"0"}`)

	// The write is made again, because the namespace has changed under it.
	backend.before.Store(new(func() error {
		s.mergeInto(200, "", "/api/v1/namespaces/default", `{"metadata": {"labels": {"a": "b"}}}`)
		return nil
	}))
	create(201, "", "a")
	create(409, "already exists", "a")
	s.wantUsed("q", `{"secrets":"1"}`)

	// A recount lands between a charge and its object.
	backend.before.Store(new(func() error { s.stateQuota(hard, `{"secrets": "1"}`); return nil }))
	create(201, "", "b")
	s.wantUsed("q", `{"secrets":"2"}`)

	// A recount that was made there lands after the object.
	create(201, "", "c")
	s.stateQuota(hard, `{"secrets": "2"}`)
	create(403, "used: secrets=3", "d")
}

// startWithTenPodsAllowed runs the controllers on the real clock, where they race with writers.
func startWithTenPodsAllowed(t *testing.T) *server {
	t.Parallel()
	log := slog.New(slog.DiscardHandler)
	s := &server{t: t, authority: must(auth.NewAuthority())}
	s.cluster = must(cluster.Start(t.Context(), cluster.Config{Loop: loop.NewReal(log), Backend: store.Memory(), Authority: s.authority, Log: log}))
	t.Cleanup(func() { _ = s.cluster.Close() })
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	s.cluster.Serve(listener)
	s.config = &rest.Config{Host: "https://" + listener.Addr().String(), QPS: -1}
	s = s.as(must(s.authority.IssueClient("admin", auth.GroupMasters)))

	changes := must(s.CoreV1().ResourceQuotas("default").Watch(t.Context(), metav1.ListOptions{}))
	defer changes.Stop()
	s.post(201, "", defaultQuotas, "{metadata: {name: q}, spec: {hard: {pods: 10}}}")
	for change := range changes.ResultChan() {
		if len(change.Object.(*corev1.ResourceQuota).Status.Used) > 0 {
			break
		}
	}
	return s
}

func TestConcurrentCreatesFillAQuotaExactly(t *testing.T) {
	s := startWithTenPodsAllowed(t)
	var admitted atomic.Int32
	var writers sync.WaitGroup
	for range 200 {
		writers.Go(func() {
			r := s.send("POST", coreDefault+"pods", `{"metadata": {"generateName": "p"}, "spec": {"containers": [{"name": "c", "image": "x"}]}}`)
			if r.code == 201 {
				admitted.Add(1)
			} else if !strings.Contains(r.body, "exceeded quota") {
				t.Errorf("got %d %s", r.code, r.body)
			}
		})
	}
	writers.Wait()
	if stored := len(must(s.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})).Items); admitted.Load() != 10 || stored != 10 {
		t.Errorf("%d were admitted and %d stored, want 10", admitted.Load(), stored)
	}
}

func TestAQuotaHoldsWhileItsControllerRecounts(t *testing.T) {
	s := startWithTenPodsAllowed(t)
	stored := 0
	defer s.cluster.API.View(kinds.Pod.Resource()).Subscribe(object.Query{}, func(change store.Change) {
		if change.New == nil {
			stored--
		} else if change.Old == nil {
			if stored++; stored > 10 {
				t.Errorf("%d Pods are stored", stored)
			}
		}
	})()
	var writers sync.WaitGroup
	for i := range 24 {
		writers.Go(func() {
			name := fmt.Sprint("p", i)
			for range 20 {
				r := s.send("POST", coreDefault+"pods", `{"metadata": {"name": "`+name+`"}, "spec": {"containers": [{"name": "c", "image": "x"}]}}`)
				if r.code == 201 {
					s.expect(200, "", "DELETE", coreDefault+"pods/"+name, "")
				} else if !strings.Contains(r.body, "exceeded quota") {
					t.Errorf("got %d %s", r.code, r.body)
				}
			}
		})
	}
	writers.Wait()
}

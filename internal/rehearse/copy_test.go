package rehearse

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/rehearse/origin"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/server"
	"github.com/proa-project/proa/proatest"
)

// The value of the Secret in every-workload.yaml, as it is written and as it is sent.
const secretValue, secretSent = "not-for-the-copy", "bm90LWZvci10aGUtY29weQ"

// witness fails a test at a request that could write, and at an answer with a Secret's value.
type witness struct {
	http.RoundTripper
	t *testing.T
}

func (w witness) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body := must(io.ReadAll(response.Body))
	if request.Method != http.MethodGet || bytes.Contains(body, []byte(secretValue)) || bytes.Contains(body, []byte(secretSent)) {
		w.t.Errorf("%s %s gave %s", request.Method, request.URL, body)
	}
	err, response.Body = response.Body.Close(), io.NopCloser(bytes.NewReader(body))
	return response, err
}

func copying(t *testing.T, source *proatest.Cluster, as string) Options {
	config := source.RESTConfig()
	config.Impersonate = rest.ImpersonationConfig{UserName: as}
	config.Wrap(func(inner http.RoundTripper) http.RoundTripper { return witness{inner, t} })
	return Options{Cluster: func(ctx context.Context) (*origin.Copy, error) {
		return origin.Live(ctx, must(inspect.Connect(config)), source.Clock().Now)
	}}
}

const extras = `
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: sites.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {kind: Site, plural: sites}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
---
{apiVersion: example.com/v1, kind: Site, metadata: {name: a}}
---
{apiVersion: v1, kind: Pod, metadata: {name: crashing, annotations: {sim.proa/run-for: 1s, sim.proa/exit-code: "1"}}, spec: {containers: [{name: a, image: a}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: stuck}, spec: {schedulerName: other, containers: [{name: a, image: a}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard}, webhooks: [{name: a.example.com,
  sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: absent}},
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction]}]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: nodes}, rules: [{apiGroups: ["*"], resources: [nodes, persistentvolumes, customresourcedefinitions], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: nodes}, roleRef: {kind: ClusterRole, name: nodes}, subjects: [{kind: User, name: viewer}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: view}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: viewer}]}
`

func TestCopies(t *testing.T) {
	source := proatest.New(t, proatest.Frozen(time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)))
	source.Script("job-name=done", proatest.Script{RunFor: time.Second})
	source.Script("app=web", proatest.Script{CPU: "5m"})
	source.Apply(string(must(os.ReadFile("../../scripts/testdata/every-workload.yaml"))) + extras)
	var site metav1.PartialObjectMetadata
	if err := must(inspect.Connect(source.RESTConfig())).Do(t.Context(), inspect.Request{Path: "/apis/example.com/v1/namespaces/default/sites/a"}, &site); err != nil {
		t.Fatal(err)
	}
	source.Apply(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: a}]}, metadata: {name: owned, finalizers: [example.com/hold],
  ownerReferences: [{apiVersion: example.com/v1, kind: Site, name: a, controller: true, uid: "` + string(site.UID) + `"}]}}`)
	source.Advance(10 * time.Minute)

	const anHour = "duration: 1h\nexpect: [{available: all, atLeast: 100%}, {pending: all, atMost: 0s}]"
	still := []string{
		"passed true", "created 0, deleted 0", "deployment/web: least 3, end 3 of 3", "daemonset/agent: least 3, end 3 of 3", "statefulset/db: least 1, end 1 of 1",
		"pod/crashing was failing *", "pod/stuck was Pending *", "The scheduler other does not run*", "The controller of the kind Site does not run*",
	}
	t.Run("a live cluster holds still", func(t *testing.T) {
		r := must(files{"r.yaml": "start: {cluster: true}\n" + anHour}.play(t, copying(t, source, "")))
		if says(t, r, append(still, "The validating webhooks of guard are not called.")...); len(r.Timeline) > 0 {
			t.Error(r.Timeline)
		}
	})
	t.Run("and so does a snapshot", func(t *testing.T) {
		saved := must(must(inspect.Connect(source.RESTConfig())).Open(t.Context(), inspect.Request{Method: http.MethodPost, Path: server.SnapshotPath, Accept: "*/*"}))
		defer func() { _ = saved.Close() }()
		says(t, must(files{"r.yaml": "start: {snapshot: s}\n" + anHour, "s": string(must(io.ReadAll(saved)))}.play(t, Options{})), still...)
	})
	t.Run("who may not list Secrets can still drain", func(t *testing.T) {
		r := must(files{"r.yaml": "start: {cluster: true}\ntimeline: [{drain: node/sim-1}]"}.play(t, copying(t, source, "viewer")))
		says(t, r, "held: node/sim-1 was drained in *", "deployment/web: least 2, end 3 of 3", "You may not list *secrets*sites.example.com.", "The controller of the kind Site does not run*")
	})
	t.Run("who may not list Pods is told", func(t *testing.T) {
		if _, err := (files{"r.yaml": "start: {cluster: true}"}).play(t, copying(t, source, "nobody")); err == nil || !strings.Contains(err.Error(), "forbidden") {
			t.Error(err)
		}
	})
	t.Run("an apply drops what its manifest has dropped, and fills a Secret", func(t *testing.T) {
		source.Apply(deployment("api", 1, "nodeSelector: {kubernetes.io/hostname: sim-1}", ""))
		applied := deployment("api", 1, "", "") + "---\n{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {password: b}}"
		r := must(files{"r.yaml": "start: {cluster: true}\ntimeline: [{apply: m.yaml}, {at: 1m, drain: node/sim-1}]", "m.yaml": applied}.play(t, copying(t, source, "")))
		says(t, r, "deployment/api: least *, end 1 of 1", "deployment/web: least 2, end 3 of 3")
	})
	t.Run("a demand moves an autoscaler, onto nodes that are added", func(t *testing.T) {
		const text = "start: {cluster: true, nodes: [{name: more, count: 1}]}\ntimeline: [{demand: svc/web, curve: 300, perPod: 100}]\nduration: 5m"
		says(t, must(files{"r.yaml": text}.play(t, copying(t, source, ""))), "* The autoscaler takes deployment/web from 3 to *", "daemonset/agent: least 4, end 4 of 4")
	})
	t.Run("one that was short can still get worse, and a key may not be there", func(t *testing.T) {
		source.Apply(deployment("short", 4, "", "ports: [{containerPort: 1, hostPort: 1}]"))
		defer source.Apply(deployment("short", 0, "", ""))
		applied := deployment("new", 1, "", "env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: typo}}}]")
		const text = "start: {cluster: true}\nduration: 2m\nexpect: [{available: all, atLeast: 100%}]\ntimeline: "
		says(t, must(files{"r.yaml": text + "[{apply: m.yaml}]", "m.yaml": applied}.play(t, copying(t, source, ""))), "passed true", "The Secret default/keys is taken to have the key typo, *")
		r := must(files{"r.yaml": text + "[{at: 1m, lose: node/sim-2}]"}.play(t, copying(t, source, "")))
		if !slices.ContainsFunc(r.Expectations[0].Breaches, func(b report.Breach) bool { return b.Object == "deployment/short" }) {
			t.Error(digest(r))
		}
	})
	t.Run("a cluster without a default class gets none", func(t *testing.T) {
		for _, path := range []string{"storageclasses/standard", "csidrivers/" + disks.Driver} {
			if err := must(inspect.Connect(source.RESTConfig())).Do(t.Context(), inspect.Request{Method: http.MethodDelete, Path: "/apis/storage.k8s.io/v1/" + path}, new(any)); err != nil {
				t.Fatal(err)
			}
		}
		applied := deployment("new", 1, "volumes: [{name: a, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]", "")
		says(t, must(files{"r.yaml": "start: {cluster: true}\ntimeline: [{apply: m.yaml}]", "m.yaml": applied}.play(t, copying(t, source, ""))), "deployment/new: least 0, end 0 of 1")
	})
	t.Run("a static Pod stays, a node offers what it did, and a dead one stays dead", func(t *testing.T) {
		source.FailNode("sim-3")
		source.Advance(time.Minute)
		source.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: etcd, annotations: {kubernetes.io/config.mirror: a}}, spec: {nodeName: real, containers: [{name: a, image: a}]}}`)
		cluster, node := must(inspect.Connect(source.RESTConfig())), json.RawMessage(`{"metadata": {"name": "real", "labels": {"real": "yes"}},
			"status": {"capacity": {"cpu": "4"}, "allocatable": {"cpu": "3", "pods": "9"}, "conditions": [{"type": "Ready", "status": "True"}]}}`)
		if err := cluster.Do(t.Context(), inspect.Request{Method: http.MethodPost, Path: "/api/v1/nodes", Body: node}, new(any)); err != nil {
			t.Fatal(err)
		}
		applied := deployment("new", 4, "nodeSelector: {real: 'yes'}", "resources: {requests: {cpu: 1}}")
		r := must(files{"r.yaml": "start: {cluster: true}\ntimeline: [{apply: m.yaml}]\nduration: 2m", "m.yaml": applied}.play(t, copying(t, source, "")))
		if says(t, r, "deployment/new: least 0, end 3 of 4", "created *, deleted 0"); r.Nodes.Ready.Last() != 3 || r.Nodes.Total.Last() != 4 {
			t.Error(r.Nodes)
		}
	})
}

func TestACopiedNodeStaysUnderPressure(t *testing.T) {
	source := proatest.New(t, proatest.Frozen(time.Date(2030, time.March, 1, 0, 0, 0, 0, time.UTC)), proatest.Nodes(proa.NodeGroup{Count: 1}))
	source.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: filling, annotations: {sim.proa/disk: 100Gi}}, spec: {containers: [{name: a, image: a}]}}`)
	source.Advance(time.Minute)
	source.Apply(deployment("web", 1, "", ""))
	says(t, must(files{"r.yaml": "start: {cluster: true}"}.play(t, copying(t, source, ""))), "deployment/web: least 0, end 0 of 1", "node/sim-1 does not recover: *")
}

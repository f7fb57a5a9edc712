package rehearse

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/rehearse/scenario"
)

const (
	threeNodes = "start: {nodes: [{count: 3, zones: [a, b, c]}], manifests: [m.yaml]}\n"
	rollout    = "timeline: [{demand: svc/web, curve: 100}, {at: 10s, setImage: deploy/web, image: 'web:2'}]\nduration: 2m\n"
)

func TestRehearsals(t *testing.T) {
	web := deployment("web", 2, "", probe)
	for name, c := range map[string]struct {
		rehearsal, manifest, applied string
		want                         []string
	}{
		"each old Pod loses its half for as long as the proxies lag": {
			threeNodes + rollout + "timing: {endpoints: 3s}", web, "", []string{"broken: service/web lost 300 of 12,000 *"},
		},
		"a slow shutdown covers part of that": {
			threeNodes + rollout + "timing: {endpoints: 3s, shutdown: 2s}", web, "", []string{"broken: service/web lost 100 of 12,000 *"},
		},
		"a preStop command that sleeps covers it all": {
			threeNodes + rollout, deployment("web", 2, "", probe+"lifecycle: {preStop: {exec: {command: [sh, -c, 'sleep 5 && quit']}}}"), "", []string{"passed true"},
		},
		"a hook takes what the file says": {
			threeNodes + rollout + "pods: [{of: app=web, preStop: 5s}]", deployment("web", 2, "", probe+"lifecycle: {preStop: {httpGet: {port: 80}}}"), "", []string{"passed true"},
		},
		"without a probe, requests come before a Pod can serve": {
			threeNodes + rollout + "timing: {endpoints: 0s}", deployment("web", 2, "", ""), "", []string{"broken: *, all sent to Pods that were Ready but still starting"},
		},
		"a Service without endpoints loses all": {
			threeNodes + "timeline: [{demand: svc/web, curve: 10}, {at: 1m, scale: deploy/web, replicas: 0}]\nduration: 2m", web, "",
			[]string{"broken: service/web lost 600 of 1,200 requests (50%), 10 sent to Pods that had stopped, 590 with no endpoint to go to"},
		},
		"a percentage is of the whole run": {
			threeNodes + "timeline: [{demand: svc/web, curve: '300, 10s=100', perPod: 100}]\nduration: 10m\nexpect: [{lostRequests: all, atMost: 2%}]", web, "",
			[]string{"held: service/web lost 1,000 of 62,000 *"},
		},
		"requests that are lost to a dead node get a why": {
			threeNodes + "timeline: [{demand: svc/web, curve: 30}, {at: 2m, lose: zone=b}]\nexpect: [{lostRequests: all, atMost: 0}]", deployment("web", 3, "", probe), "",
			[]string{"broken: service/web lost 510 of *", "why: NodeNotReady"},
		},
		"a release that never turns ready": {
			threeNodes + "timeline: [{apply: new.yaml, release: neverReady}]", web + deployment("api", 1, "", ""), strings.ReplaceAll(web, "web:1", "web:2") + deployment("api", 1, "", ""),
			[]string{"broken: deployment/web was still rolling out after 1h*", "why: *", "deployment/web: least 2, end 2 of 2", "deployment/api: least 1, end 1 of 1"},
		},
		"a new workload is held to its bound once it has come up": {
			threeNodes + "timeline: [{apply: new.yaml}]\nexpect: [{available: deploy/api, atLeast: 2}]", web, deployment("api", 2, "", probe), []string{"passed true"},
		},
		"or at the end": {
			threeNodes + "timeline: [{apply: new.yaml}]\nexpect: [{available: deploy/api, atLeast: 2}]", web, deployment("api", 2, "nodeSelector: {a: b}", ""), []string{"broken: deployment/api had 0 of 2 *"},
		},
		"and to what it has had, until then": {
			threeNodes + "timeline: [{apply: new.yaml}, {at: 5m, scale: deploy/api, replicas: 4}]\nexpect: [{available: deploy/api, atLeast: 3}]", web, deployment("api", 2, "", probe),
			[]string{"broken: deployment/api had 2 of 4 available at 5m", "7s deployment/api keeps *"},
		},
		"a percentage does not count the Pods that are being added": {
			threeNodes + "timeline: [{scale: deploy/web, replicas: 10}]\nexpect: [{available: deploy/web, atLeast: 100%}]", web, "", []string{"passed true"},
		},
		"a scale-up must finish": {
			threeNodes + "timeline: [{scale: deploy/web, replicas: 10}]", web + "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 3}}}", "",
			[]string{"broken: deployment/web was still rolling out *", "why: Quota"},
		},
		"the run goes on until a bound is reached": {
			threeNodes + "timeline: [{apply: new.yaml}]\nexpect: [{pending: all, atMost: 30m}]", web, deployment("api", 1, "nodeSelector: {a: b}", ""), []string{"broken: pod/api-* was still Pending after 30m*"},
		},
		"or is met": {
			threeNodes + "timeline: [{setImage: deploy/web, image: b}]\ntiming: {startup: 20m}\nexpect: [{rollout: all, atMost: 2h}]", web, "", []string{"held: deployment/web rolled out in 40m*"},
		},
		"evictions are no progress": {
			threeNodes + "timeline: [{memoryPressure: all, memory: 99%}, {at: 1m, setImage: deploy/web, image: b}]\ntiming: {startup: 1m}\nexpect: [{rollout: all, atMost: 10m}]",
			deployment("web", 2, "tolerations: [{operator: Exists}]", probe+"resources: {requests: {memory: 1Gi}}"), "", []string{"broken: deployment/web was still rolling out after 1*m*"},
		},
		"pressures add up": {
			threeNodes + "timeline: [{memoryPressure: all, memory: 10%, for: 2m}, {at: 1m, memoryPressure: all, memory: 100%}]", web, "", []string{"deployment/web: least 0, end 0 of 2"},
		},
		"a liveness probe kills what starts slowly": {
			threeNodes + "timeline: [{apply: new.yaml}]\npods: [{of: deploy/api, startup: 90s}]\nduration: 10m", web,
			deployment("api", 1, "", probe+"livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 2}"), []string{"broken: deployment/api had 0 of 1 *", "why: LivenessProbe"},
		},
		"a bad release of an init container, and of a Job": {
			threeNodes + "timeline: [{setImage: deploy/web, container: setup, image: b, release: neverReady}, {apply: new.yaml, release: crashes}]",
			deployment("web", 1, "initContainers: [{name: setup, image: a}]", ""),
			"{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: c}]}}}}",
			[]string{"why: InitContainerStuck", "* job/migrate has failed"},
		},
		"what an apply takes away is noted": {
			threeNodes + "timeline: [{apply: new.yaml}]", web, deployment("web", 0, "", probe), []string{"deployment/web wanted 2 Pods at first, *", "service/web had Pods at the start, *"},
		},
		"a port that no container names serves nothing": {
			threeNodes + "timeline: [{demand: svc/web, curve: 10}]", strings.Replace(web, "ports: [{port: 80}]", "ports: [{port: 80, targetPort: http}], trafficDistribution: PreferSameZone", 1), "",
			[]string{"broken: *, all with no endpoint to go to", "why: WrongPort", "The requests to service/web are divided evenly, *"},
		},
		"a start that does not come up is no pass": {
			threeNodes, deployment("web", 1, "nodeSelector: {a: b}", ""), "", []string{"broken: deployment/web had 0 of 1 available at 0s", "broken: pod/web-* was still Pending after 15m"},
		},
		"power that returns in time costs no Pod": {
			threeNodes + "timeline: [{lose: node/sim-1, for: 2m}, {at: 1m, lose: zone=a, for: 2m}]", deployment("web", 3, "", probe), "",
			[]string{"3m node/sim-1 is Ready again", "deployment/web: least 2, end 3 of 3", "created 0, deleted 0"},
		},
		"an upgrade takes a batch at a time": {
			threeNodes + "timeline: [{upgrade: all, batch: 2}]\ntiming: {nodeBoot: 2m}", web, "", []string{"50s node/sim-1 and node/sim-2 turn NotReady", "4m The upgrade has finished"},
		},
		"an upgrade that is cut short has not finished": {
			threeNodes + "timeline: [{upgrade: all}]\nduration: 30s\nexpect: [{drain: all, atMost: 1h}]", web, "", []string{"broken: the rehearsal ended before the turn of node/sim-2, with 2 nodes to go"},
		},
		"a drain cordons all first, and evicts a bare Pod": {
			threeNodes + "timeline: [{drain: zone!=c}]", deployment("web", 3, "", probe) + "---\n{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {nodeName: sim-1, containers: [{name: a, image: a}]}}", "",
			[]string{"created 2, deleted 3", "Nothing replaces pod/bare, *"},
		},
		"a chart comes up without the programs that it counts on": {
			threeNodes + "timeline: [{drain: node/sim-1}]\nnamespace: shop", chart, "",
			[]string{
				"shop/statefulset/db: least 2, end 2 of 3", "broken: shop/pod/db-* was still Pending *", "The mutating webhooks of inject are not called.",
				"Nothing defines the kind ServiceMonitor.*", "The Secret shop/keys is taken to exist.", "The storage driver disk.example.com *",
				"The readiness gate example.com/balancer *", "No controller or conversion webhook runs for the custom resources of example.com.",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			says(t, must(files{"r.yaml": c.rehearsal, "m.yaml": c.manifest, "new.yaml": c.applied}.play(t, Options{})), c.want...)
		})
	}
}

// chart has things before what they need. Its webhooks would refuse everything, since nothing answers.
const chart = `
{apiVersion: example.com/v2, kind: Site, metadata: {name: a}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: inject}, webhooks: [{name: a.example.com,
  sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: shop, name: absent}},
  rules: [{operations: ["*"], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}]}]}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 3, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {readinessGates: [{conditionType: example.com/balancer}], containers: [{name: main, image: db,
    env: [{name: A, valueFrom: {secretKeyRef: {name: keys, key: a}}}], volumeMounts: [{name: data, mountPath: /data}]}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: monitoring.coreos.com/v1, kind: ServiceMonitor, metadata: {name: db}}
---
{apiVersion: v1, kind: Pod, metadata: {name: test, annotations: {helm.sh/hook: test}}, spec: {}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: sites.example.com}, spec: {group: example.com, scope: Namespaced,
  names: {kind: Site, plural: sites}, conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: shop, name: absent}}}},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}, {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}]}}
`

func TestDirectoriesAndKustomizations(t *testing.T) {
	says(t, must(files{
		"r.yaml":                    "start: {nodes: [{count: 1}], manifests: [apps]}",
		"apps/README.md":            "not: [a manifest",
		"apps/a/a.yml":              "\ufeff" + strings.ReplaceAll(deployment("a", 1, "", ""), "\n", "\r\n"),
		"apps/b/kustomization.yaml": "resources: []",
		"apps/b/rendered":           deployment("b", 2, "", ""),
	}.play(t, Options{})), "deployment/a: least 1, end 1 of 1", "deployment/b: least 2, end 2 of 2")
}

func TestMistakesThatOnlyTheClusterShows(t *testing.T) {
	web := deployment("web", 1, "", "")
	for _, c := range []struct{ rehearsal, manifest, want string }{
		{"timeline:\n- {scale: deploy/webb, replicas: 1}", web, "*r.yaml:3: there is no deployment/webb: did you mean web?"},
		{"expect:\n- {available: shop/deploy/web, atLeast: 1}", web, "*r.yaml:3: there is no shop/deployment/web: did you mean default/deployment/web?"},
		{"timeline:\n- drain: node/sim1", web, "*r.yaml:3: there is no node/sim1: did you mean sim-1*"},
		{"timeline:\n- lose: zone=eu", web, "*r.yaml:3: no node matches zone=eu: *zone=a*"},
		{"timeline:\n- lose: zome=a", web, "*r.yaml:3: no node matches zome=a: did you mean zone?"},
		{"expect:\n- {pending: app=wep, atMost: 1m}", web, "*r.yaml:3: no Pod matches app=wep: did you mean app=web?"},
		{"timeline: [{drain: node/sim-1}]\nexpect:\n- {drain: node/sim-2, atMost: 1m}", web, "*r.yaml:4: no step drains node/sim-2"},
		{"timeline:\n- {setImage: deploy/web, image: b, container: mian}", web, `*r.yaml:3: deployment/web has no container "mian": did you mean main?`},
		{"timeline:\n- {apply: m.yaml, release: crashes}", web, "*r.yaml:3: release: the step brings in no image *"},
		{"timeline:\n- apply: n.yaml", web, "*r.yaml:3: there is no *n.yaml: did you mean m.yaml*"},
		{"", deployment("web", -1, "", ""), "*m.yaml: Deployment web: *spec.replicas: Invalid value*"},
		{"", deployment("web", 1, "", "imag: a"), "*m.yaml:3: Deployment web: there is no field spec.template.spec.containers*.imag: did you mean image*"},
		{"", deployment("web", 2_000_000, "", ""), "*m.yaml: Deployment web: a workload may have at most *"},
		{"timeline:\n- {scale: deploy/web, replicas: 2000000}", web, "*r.yaml:3: replicas: the most is 150000"},
		{"timeline: [{setImage: deploy/web, image: 'web:1'}]\nexpect:\n- {rollout: deploy/web, atMost: 1s}", web, "*r.yaml:4: no step starts a rollout of *"},
		{"duration: 5m\nexpect:\n- {pending: all, atMost: 10m}", web, "*r.yaml:4: atMost: no Pod can be Pending *"},
		{"timeline: [{demand: svc/web, curve: 1}]\nexpect:\n- {lostRequests: all, atMost: 1%}", web, "*r.yaml:4: atMost: a percentage depends *"},
		{"", strings.ReplaceAll(web, "apps/v1", "extensions/v1beta1"), "*m.yaml: Deployment web: *did you mean apps/v1?"},
		{"", strings.ReplaceAll(web, "Deployment", "Deploymnet"), "*m.yaml: Deploymnet web: *did you mean Deployment?"},
		{"", "# nothing\n---\n", `*r.yaml:1: "m.yaml" holds no object`},
		{"", "a: [", "*r.yaml:1: *m.yaml: document 1: *"},
	} {
		if _, err := (files{"r.yaml": threeNodes + c.rehearsal, "m.yaml": c.manifest}).play(t, Options{}); !matches(fmt.Sprint(err), c.want) {
			t.Errorf("got  %v\nwant %s", err, c.want)
		}
	}
}

func TestSeedsShowTheWorst(t *testing.T) {
	// The one Pod is on the node that is lost, or is not.
	f := files{"r.yaml": threeNodes + "timeline: [{lose: zone=b}]\nduration: 1m", "m.yaml": deployment("web", 1, "", "")}
	worst, failed := must(f.play(t, Options{Seeds: 10})), []uint64{}
	for _, trial := range worst.Seeds {
		if !trial.Passed {
			failed = append(failed, trial.Seed)
		}
	}
	if len(failed) == 0 || len(failed) == 10 || worst.Passed || worst.Seed != failed[0] {
		t.Fatalf("it shows seed %d, and these failed: %v", worst.Seed, failed)
	}
	says(t, must(f.play(t, Options{Seed: worst.Seed})), digest(worst)...)
}

func TestProgressAndCancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := must(scenario.Parse("r.yaml", []byte("start: {nodes: [{count: 1}]}\ntimeline: [{at: 1m, lose: all}]\nduration: 1h")))
	var last Progress
	_, err := Run(ctx, s, Options{Progress: func(p Progress) {
		if last = p; p.Now >= time.Minute {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || last.Now != time.Minute || last.End != time.Hour {
		t.Errorf("got %v after %+v", err, last)
	}
}

// BenchmarkZoneLoss gives the speed of the hour itself, and that with the 3,000 Pods brought up first.
func BenchmarkZoneLoss(b *testing.B) {
	f := files{"r.yaml": `
start: {nodes: [{count: 100, zones: [a, b, c]}], manifests: [m.yaml]}
timeline: [{demand: service/app-0, curve: 1000, perPod: 100}, {at: 5m, lose: zone=b}]
duration: 1h
expect: [{available: all, atLeast: 75%}, {pending: all, atMost: 1m}, {lostRequests: all, atMost: 0}]`}
	for i := range 100 {
		f["m.yaml"] += deployment(fmt.Sprint("app-", i), 30, "", "readinessProbe: {tcpSocket: {port: 80}}, resources: {requests: {cpu: 100m, memory: 128Mi}}")
	}
	defer debug.SetGCPercent(debug.SetGCPercent(GCPercent)) // as the command does
	var hours time.Duration
	for b.Loop() {
		var began time.Time
		r := must(f.play(b, Options{Progress: func(p Progress) {
			if p.End == 0 {
				began = time.Now()
			}
		}}))
		if hours += time.Since(began); r.Pods.Total[0][1] != 3000 || r.Pods.Created < 900 || r.Workloads[0].Available.Last() != 30 {
			b.Fatal(strings.Join(digest(r), "\n"))
		}
	}
	b.ReportMetric(float64(b.N)*time.Hour.Seconds()/hours.Seconds(), "x-real-time")
	b.ReportMetric(float64(b.N)*time.Hour.Seconds()/b.Elapsed().Seconds(), "x-with-start")
}

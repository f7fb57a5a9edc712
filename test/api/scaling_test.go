package api

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
)

// scalingCase is a workload at one moment, its metrics and its autoscaler.
type scalingCase struct {
	replicas int
	pods     []casePod
	// totals are the series of its external metric. The first is also its object's.
	totals []string
	spec   string
}

type casePod struct {
	name, phase, ready, request string
	started, turned             time.Duration
	// milli is what it reports of every metric, unless it is negative.
	milli    int
	deleting bool
}

func randomCase(name string, random *rand.Rand) *scalingCase {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	c, load := &scalingCase{replicas: random.IntN(9)}, 10+random.IntN(200)
	for i := range max(c.replicas+random.IntN(3)-1, 0) {
		pod := casePod{name: fmt.Sprint(name, "-", i), phase: "Running", ready: "True", request: "100m", started: time.Hour, turned: time.Hour, milli: load + random.IntN(20)}
		switch random.IntN(30) {
		case 0, 1, 2:
			pod.milli = -1
		case 3, 4:
			pod.phase, pod.ready = pick("Pending", "Failed"), "False"
		case 5, 6:
			pod.ready, pod.turned = "False", []time.Duration{time.Hour, time.Minute}[random.IntN(2)]
		case 7, 8:
			pod.started, pod.turned, pod.ready = 3*time.Minute, []time.Duration{3 * time.Minute, 0}[random.IntN(2)], pick("True", "True", "False")
		case 9:
			pod.deleting = true
		case 10:
			pod.request = pick("", "300m", "300m")
		}
		c.pods = append(c.pods, pod)
	}
	for range random.IntN(4) {
		c.totals = append(c.totals, fmt.Sprint(random.IntN(400), "m"))
	}
	var metrics []string
	for range 1 + random.IntN(4)/3 {
		share, each, whole := fmt.Sprintf(`{"type": "Utilization", "averageUtilization": %d}`, 30+random.IntN(120)),
			fmt.Sprintf(`{"type": "AverageValue", "averageValue": "%dm"}`, 30+random.IntN(120)), fmt.Sprintf(`{"type": "Value", "value": "%dm"}`, 50+random.IntN(300))
		resource, metric := `{"name": "`+pick("cpu", "cpu", "memory")+`", "target": `+pick(share, share, each), `{"metric": {"name": "`+name+`"}, "target": `
		metrics = append(metrics, pick(
			`{"type": "Resource", "resource": `+resource+`}}`, `{"type": "Resource", "resource": `+resource+`}}`,
			`{"type": "ContainerResource", "containerResource": `+resource+`, "container": "app"}}`,
			`{"type": "Pods", "pods": `+metric+each+`}}`,
			`{"type": "Object", "object": `+metric+pick(each, whole)+`, "describedObject": {"apiVersion": "v1", "kind": "Service", "name": "front"}}}`,
			`{"type": "External", "external": `+metric+pick(each, whole)+`}}`,
		))
	}
	rules := func() string {
		return `{"stabilizationWindowSeconds": ` + pick("0", "0", "0", "0", "600") + pick("", "", `, "tolerance": "0.3"`, `, "tolerance": "0.01"`) + pick("", "",
			fmt.Sprintf(`, "selectPolicy": %q, "policies": [{"type": "Pods", "value": %d, "periodSeconds": 60}, {"type": "Percent", "value": %d, "periodSeconds": 60}]`,
				pick("Min", "Max", "Disabled"), 1+random.IntN(3), 10+random.IntN(80))) + "}"
	}
	behavior := `"behavior": {"scaleUp": ` + rules() + `, "scaleDown": ` + rules() + `}, `
	c.spec = fmt.Sprintf(`{%s"minReplicas": %s, "maxReplicas": %s, "metrics": [%s], "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": %q}}`,
		pick("", behavior, behavior, behavior), pick("1", "1", "2"), pick("7", "30", "30"), strings.Join(metrics, ", "), name)
	return c
}

// addAdapter registers a server for all three metrics APIs.
func (s *server) addAdapter(cases map[string]*scalingCase) {
	now, authority := s.clock.Now().Format(time.RFC3339), must(auth.NewAuthority())
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parts := strings.Split(r.URL.Path, "/")
		api, c, kind := strings.Join(parts[2:min(4, len(parts))], "/"), cases[parts[len(parts)-1]], "MetricValueList"
		if w.Header().Set("Content-Type", "application/json"); len(parts) <= 4 {
			_, _ = fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": %q, "resources": [{"name": "any", "kind": "Any", "verbs": ["get"]}]}`, api)
			return
		}
		var items []string
		selected, ofPods := strings.CutPrefix(r.URL.Query().Get("labelSelector"), "case=")
		if ofPods {
			c = cases[selected]
		}
		for _, pod := range c.pods {
			if ofPods && pod.milli >= 0 {
				items = append(items, fmt.Sprintf(`{"metadata": {"name": %q}, "describedObject": {"name": %[1]q}, "timestamp": %q, "value": "%[3]dm", "window": "30s",
					"containers": [{"name": "app", "usage": {"cpu": "%[3]dm", "memory": "%[3]dm"}}]}`, pod.name, now, pod.milli))
			}
		}
		for i, total := range c.totals {
			if !ofPods && (i == 0 || parts[2] == "external.metrics.k8s.io") {
				items = append(items, fmt.Sprintf(`{"timestamp": %q, "value": %q}`, now, total))
			}
		}
		if other := map[string]string{"metrics.k8s.io": "PodMetricsList", "external.metrics.k8s.io": "ExternalMetricValueList"}[parts[2]]; other != "" {
			kind = other
		}
		_, _ = fmt.Fprintf(w, `{"apiVersion": %q, "kind": %q, "items": [%s]}`, api, kind, strings.Join(items, ","))
	}))
	backend.TLS = &tls.Config{Certificates: []tls.Certificate{must(authority.IssueServer("adapter.default.svc"))}}
	backend.StartTLS()
	s.t.Cleanup(backend.Close)
	s.expect(201, "", "POST", services, `{"metadata": {"name": "adapter"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	for _, name := range []string{"v1beta1.metrics.k8s.io", "v1beta2.custom.metrics.k8s.io", "v1beta1.external.metrics.k8s.io"} {
		version, group, _ := strings.Cut(name, ".")
		s.expect(201, "", "POST", "/apis/apiregistration.k8s.io/v1/apiservices", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"group": %q, "version": %q,
			"groupPriorityMinimum": 100, "versionPriority": 100, "service": {"namespace": "default", "name": "adapter", "port": %d}, "caBundle": %q}}`,
			name, group, version, backend.Listener.Addr().(*net.TCPAddr).Port, base64.StdEncoding.EncodeToString(authority.Certificate)))
	}
	s.letPass(0)
}

// stage sets the cases up on a cluster in which nothing but an autoscaler would touch them.
func (s *server) stage(cases map[string]*scalingCase, now time.Time) {
	s.addAdapter(cases)
	const deployments, pods = "/apis/apps/v1/namespaces/default/deployments", "/api/v1/namespaces/default/pods"
	setStatus := func(path, status string) {
		s.expect(200, "", "PATCH", path+"/status", `{"status": `+status+`}`, "Content-Type", "application/merge-patch+json")
	}
	for name, c := range cases {
		s.expect(201, "", "POST", deployments, fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"replicas": %d, "selector": {"matchLabels": {"case": %[1]q}},
			"template": {"metadata": {"labels": {"case": %[1]q}}, "spec": {"containers": [{"name": "app", "image": "app"}]}}}}`, name, c.replicas))
		setStatus(deployments+"/"+name, fmt.Sprintf(`{"replicas": %d}`, max(len(c.pods), 1)))
		for _, pod := range c.pods {
			requests := strings.ReplaceAll(fmt.Sprintf(`{"cpu": %q, "memory": %[1]q}`, pod.request), `{"cpu": "", "memory": ""}`, "{}")
			s.expect(201, "", "POST", pods, fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"case": %q}, "finalizers": ["example.com/hold"]},
				"spec": {"containers": [{"name": "app", "image": "app", "resources": {"requests": %s}}]}}`, pod.name, name, requests))
			setStatus(pods+"/"+pod.name, fmt.Sprintf(`{"phase": %q, "startTime": %q, "conditions": [{"type": "Ready", "status": %q, "lastTransitionTime": %q}]}`,
				pod.phase, now.Add(-pod.started).Format(time.RFC3339), pod.ready, now.Add(-pod.turned).Format(time.RFC3339)))
			if pod.deleting {
				s.expect(202, "", "DELETE", pods+"/"+pod.name, "")
			}
		}
		s.expect(201, "", "POST", "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers", fmt.Sprintf(`{"metadata": {"name": %q}, "spec": %s}`, name, c.spec))
	}
}

// firstVerdicts returns the first status that each autoscaler gets after begin is called.
func (s *server) firstVerdicts(count int, begin func()) map[string]string {
	watch := must(s.AutoscalingV2().HorizontalPodAutoscalers("default").Watch(s.t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(120))}))
	defer watch.Stop()
	var beginning sync.WaitGroup
	defer beginning.Wait()
	beginning.Go(begin)
	verdicts := map[string]string{}
	for event := range watch.ResultChan() {
		a := event.Object.(*v2.HorizontalPodAutoscaler)
		if len(a.Status.Conditions) == 0 || verdicts[a.Name] != "" {
			continue
		}
		verdict := fmt.Sprintf("%d to %d\n%s", a.Status.CurrentReplicas, a.Status.DesiredReplicas, must(json.Marshal(a.Status.CurrentMetrics)))
		for _, c := range a.Status.Conditions {
			// Upstream names whichever Pod comes first in a map.
			message, _, _ := strings.Cut(c.Message, " of Pod ")
			verdict += fmt.Sprintln(c.Type, c.Status, c.Reason, message)
		}
		if verdicts[a.Name] = verdict; len(verdicts) == count {
			break
		}
	}
	return verdicts
}

func TestUpstreamsAutoscalerDecidesAlike(t *testing.T) {
	t.Parallel()
	program, err := exec.LookPath("kube-controller-manager")
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs kube-controller-manager")
	}
	cases, random := map[string]*scalingCase{}, rand.New(rand.NewPCG(*scalingSeed, 1))
	for i := range *scalingCases {
		cases[fmt.Sprint("c", i)] = randomCase(fmt.Sprint("c", i), random)
	}
	noAccounts := []string{"--disable-admission-plugins=ServiceAccount"}

	ours := startWithout(t, []string{cluster.Scheduler}, newBackend(t), noAccounts)
	if err := errors.Join(ours.cluster.Switch("deployment", false), ours.cluster.Switch("podgc", false)); err != nil {
		t.Fatal(err)
	}
	ours.stage(cases, ours.clock.Now())
	got := ours.firstVerdicts(len(cases), func() { _ = ours.clock.Settle() })

	// Upstream goes by the wall clock, and so must the times of the Pods and their metrics.
	theirs := startAt(t, time.Now(), cluster.Parts, newBackend(t), noAccounts)
	theirs.stage(cases, theirs.clock.Now())
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(clientapi.Config{
		Clusters:  map[string]*clientapi.Cluster{"proa": {Server: theirs.config.Host, CertificateAuthorityData: theirs.config.CAData}},
		AuthInfos: map[string]*clientapi.AuthInfo{"proa": {ClientCertificateData: theirs.config.CertData, ClientKeyData: theirs.config.KeyData}},
		Contexts:  map[string]*clientapi.Context{"proa": {Cluster: "proa", AuthInfo: "proa"}}, CurrentContext: "proa",
	}, kubeconfig); err != nil {
		t.Fatal(err)
	}
	upstream := exec.CommandContext(t.Context(), program, "--kubeconfig", kubeconfig, "--secure-port=0", "--leader-elect=false", "--use-service-account-credentials=false",
		"--controllers=horizontal-pod-autoscaler-controller", "--horizontal-pod-autoscaler-sync-period=2s", "--kube-api-qps=5000", "--kube-api-burst=5000",
		"--feature-gates=HPAConfigurableTolerance=true")
	t.Cleanup(func() { _ = upstream.Wait() })
	want := theirs.firstVerdicts(len(cases), func() {
		if err := upstream.Start(); err != nil {
			t.Error(err)
		}
	})
	for name, c := range cases {
		if diff := cmp.Diff(want[name], got[name]); diff != "" || want[name] == "" {
			t.Errorf("%+v\n%s", *c, diff)
		}
	}
}

var (
	scalingSeed  = flag.Uint64("scaling-seed", 1, "chooses the cases on which autoscalers are compared")
	scalingCases = flag.Int("scaling-cases", 150, "how many of them there are")
)

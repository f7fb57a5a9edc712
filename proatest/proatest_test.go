package proatest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/proatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const configMap = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}` + "\n"

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func start(t *testing.T, options ...proatest.Option) (*proatest.Cluster, *kubernetes.Clientset) {
	t.Parallel()
	c := proatest.New(t, append([]proatest.Option{proatest.Frozen(epoch)}, options...)...)
	return c, kubernetes.NewForConfigOrDie(c.RESTConfig())
}

func pods(t *testing.T, client *kubernetes.Clientset) []corev1.Pod {
	return must(client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{})).Items
}

// recorder is a test that may fail.
type recorder struct {
	exampleT
	failure, log string
}

func (r *recorder) Failed() bool                    { return r.failure != "" }
func (r *recorder) Logf(format string, args ...any) { r.log += fmt.Sprintf(format, args...) }

func (r *recorder) Fatalf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func record(test func(proatest.T)) *recorder {
	r, done := &recorder{}, make(chan struct{})
	go func() {
		defer close(done)
		defer r.end()
		test(r)
	}()
	<-done
	return r
}

func TestASeedGivesOneHistory(t *testing.T) {
	t.Parallel()
	history := func(seed uint64) string {
		c := proatest.New(t, proatest.Frozen(epoch), proatest.Seed(seed))
		c.Apply(web)
		c.FailNode("sim-2")
		c.Advance(time.Hour)
		return string(must(json.Marshal(pods(t, kubernetes.NewForConfigOrDie(c.RESTConfig())))))
	}
	first := history(7)
	expect(t, "the same seed", history(7), first)
	expect(t, "another seed gives the same", history(8) == first, false)
}

func TestTheClusterAnswersClientsUnasked(t *testing.T) {
	t.Parallel()
	c := proatest.New(t)
	client := kubernetes.NewForConfigOrDie(c.RESTConfig()).CoreV1().Pods("default")
	watch := must(client.Watch(t.Context(), metav1.ListOptions{}))
	defer watch.Stop()
	before := time.Now()
	c.Advance(time.Hour)
	pod := must(client.Create(t.Context(), &corev1.Pod{
		// A timer must fire too, as the wall clock moves.
		ObjectMeta: metav1.ObjectMeta{Name: "p", Annotations: map[string]string{"sim.proa/start-after": "20ms"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "c", Image: "i"}}},
	}, metav1.CreateOptions{}))
	for pod.Status.Phase != corev1.PodRunning {
		pod = (<-watch.ResultChan()).Object.(*corev1.Pod)
	}
	if now := c.Clock().Now(); now.Before(before.Add(time.Hour)) || now.After(time.Now().Add(time.Hour+time.Second)) {
		t.Errorf("the clock says %v, and the wall %v", now, time.Now())
	}
}

func TestClock(t *testing.T) {
	c, _ := start(t)
	clock, fired := c.Clock(), time.Time{}
	timer, ticker, stopped := clock.NewTimer(time.Minute), clock.NewTicker(time.Minute), clock.NewTimer(time.Minute)
	clock.AfterFunc(90*time.Second, func() { fired = clock.Now() })
	expect(t, "Stop", stopped.Stop(), true)
	c.Advance(59 * time.Second)
	expect(t, "early", len(timer.C())+len(ticker.C()), 0)
	c.Advance(time.Minute)
	expect(t, "the timer", <-timer.C(), epoch.Add(time.Minute))
	expect(t, "the function", fired, epoch.Add(90*time.Second))
	expect(t, "a tick", <-ticker.C(), epoch.Add(time.Minute))
	expect(t, "Reset", timer.Reset(time.Second), false)
	c.Advance(time.Second)
	expect(t, "the next tick", <-ticker.C(), <-timer.C())
	expect(t, "the stopped timer", len(stopped.C()), 0)
	expect(t, "Since", clock.Since(epoch), 2*time.Minute)
}

func TestPodFaults(t *testing.T) {
	c, client := start(t)
	c.Apply("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: a, image: i}, {name: b, image: i}]}}")
	status := func(i int) corev1.ContainerStatus { return pods(t, client)[0].Status.ContainerStatuses[i] }
	c.SetReady("p", false)
	expect(t, "ready", status(0).Ready, false)
	c.SetReady("default/p", true)
	c.Advance(time.Second)
	expect(t, "ready", status(0).Ready, true)
	c.Exit("p", "b", 3)
	expect(t, "the other's restarts", status(0).RestartCount, 0)
	expect(t, "the exit code", status(1).LastTerminationState.Terminated.ExitCode, 3)

	node := pods(t, client)[0].Spec.NodeName
	c.FailNode(node)
	c.Advance(time.Minute)
	c.RecoverNode(node)
	c.Advance(time.Minute)
	expect(t, "after a reboot", fmt.Sprint(status(0).RestartCount, status(0).Ready), "1 true")
}

func TestAScriptFailsALivenessProbeAndStopsSlowly(t *testing.T) {
	c, client := start(t)
	c.Script("", proatest.Script{LiveFor: 55 * time.Second, StopAfter: 20 * time.Second})
	c.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i,
  livenessProbe: {tcpSocket: {port: 80}, periodSeconds: 10, failureThreshold: 1}}]}}`)
	restarts := func() int32 { return pods(t, client)[0].Status.ContainerStatuses[0].RestartCount }
	c.Advance(74 * time.Second)
	expect(t, "restarts while it lives and stops", restarts(), 0)
	c.Advance(11 * time.Second)
	expect(t, "restarts a period later", restarts(), 1)

	must(0, client.CoreV1().Pods("default").Delete(t.Context(), "p", metav1.DeleteOptions{}))
	c.Advance(19 * time.Second)
	expect(t, "Pods while it stops", len(pods(t, client)), 1)
	c.Advance(time.Second)
	expect(t, "Pods afterwards", len(pods(t, client)), 0)
}

func TestUsage(t *testing.T) {
	c, client := start(t, proatest.Nodes(proa.NodeGroup{Count: 1}))
	c.Script("", proatest.Script{CPU: "250m", Memory: "64Mi"})
	const form = "{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {restartPolicy: Never, containers: [{name: c, image: i, resources: {limits: {memory: %s}}}]}}"
	c.Apply(fmt.Sprintf(form, "a", "32Mi"))
	c.Apply(fmt.Sprintf(form, "b", "64Mi"))
	expect(t, "the reason", pods(t, client)[0].Status.ContainerStatuses[0].State.Terminated.Reason, "OOMKilled")
	summary := string(must(client.RESTClient().Get().AbsPath("/api/v1/nodes/sim-1/proxy/stats/summary").DoRaw(t.Context())))
	expect(t, "the node, all Pods, one Pod and its container in "+summary, strings.Count(summary, `"usageNanoCores":250000000`), 4)
}

// covers: plane.controller-switches
func TestPausedControllers(t *testing.T) {
	c, client := start(t, proatest.Paused("job-controller", "scheduler"))
	c.Apply("{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}")
	expect(t, "Pods", len(pods(t, client)), 0)
	c.Resume("job")
	expect(t, "the phase", pods(t, client)[0].Status.Phase, corev1.PodPending)
	c.Resume("scheduler")
	expect(t, "the phase", pods(t, client)[0].Status.Phase, corev1.PodRunning)
	c.Pause("replicaset")
	c.Apply(web)
	expect(t, "ReplicaSets", len(must(client.AppsV1().ReplicaSets("").List(t.Context(), metav1.ListOptions{})).Items), 1)
	expect(t, "Pods", len(pods(t, client)), 1)
}

func TestAPIServerFlags(t *testing.T) {
	c, client := start(t, proatest.APIServerFlags("--default-not-ready-toleration-seconds=7"))
	c.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: app, image: "app:1"}]}}`)
	pod := must(client.CoreV1().Pods("default").Get(t.Context(), "p", metav1.GetOptions{}))
	expect(t, "seconds tolerated", *pod.Spec.Tolerations[0].TolerationSeconds, 7)
}

func TestServe(t *testing.T) {
	c, client := start(t)
	c.Serve("hooks/guard", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		_ = json.NewDecoder(r.Body).Decode(&review)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "no Pods today"}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	c.Apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: guard}, webhooks: [{
  name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: hooks, name: guard}},
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]}]}`)
	c.Apply(web)
	status := fmt.Sprint(must(client.AppsV1().Deployments("default").Get(t.Context(), "web", metav1.GetOptions{})).Status)
	expect(t, status, strings.Contains(status, "no Pods today"), true)
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	c, client := start(t)
	const form = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s # a comment\n"
	dir := t.TempDir()
	for name, content := range map[string]string{
		"a.yaml":    "\ufeff---\r\n" + strings.ReplaceAll(fmt.Sprintf(form+"---\n# nothing\n---\n\n---\n"+form+"...\n", "a", "b"), "\n", "\r\n"),
		"c.yml":     "\ufeff" + fmt.Sprintf(form, "c"),
		"d.json":    "{\n\t\"apiVersion\": \"v1\", \"kind\": \"List\", \"items\": [{\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {\"name\": \"d\"}}]}",
		"e.yaml":    "\xff\xfe" + strings.Join(strings.Split(fmt.Sprintf(form+"---\n"+form, "e", "f"), ""), "\x00") + "\x00", // UTF-16
		"g.yaml":    "--- " + strings.Replace(configMap, `"c"`, `"g"`, 1),
		"h.json":    `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "h"}, "data": {"k": "\/\ud83d\ude00"}}`,
		"empty.yml": "", "README.md": "not a manifest",
	} {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	c.ApplyFiles(dir)
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		must(client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{}))
	}
}

func TestMistakesFailTheTest(t *testing.T) {
	t.Parallel()
	for want, mistake := range map[string]func(*proatest.Cluster){
		"document 2":                  func(c *proatest.Cluster) { c.Apply(web + "---\n: ]") },
		`no kind "Site"`:              func(c *proatest.Cluster) { c.Apply("{apiVersion: example.com/v1, kind: Site, metadata: {name: s}}") },
		"replics":                     func(c *proatest.Cluster) { c.Apply(strings.Replace(web, "replicas", "replics", 1)) },
		"absent.yaml":                 func(c *proatest.Cluster) { c.ApplyFiles("absent.yaml") },
		"holds no object":             func(c *proatest.Cluster) { c.ApplyFiles(os.DevNull) },
		`no controller "deploys"`:     func(c *proatest.Cluster) { c.Pause("deploys") },
		`"sim-9" not found`:           func(c *proatest.Cluster) { c.FailNode("sim-9") },
		"no Pod default/p":            func(c *proatest.Cluster) { c.Exit("p", "", 1) },
		"sim.proa/cpu":                func(c *proatest.Cluster) { c.Script("", proatest.Script{CPU: "lots"}) },
		"ExitCode needs RunFor":       func(c *proatest.Cluster) { c.Script("", proatest.Script{ExitCode: 1}) },
		"sim.proa/memory":             func(c *proatest.Cluster) { c.Script("", proatest.Script{Memory: "1e30"}) },
		`"hooks/" is not a Service`:   func(c *proatest.Cluster) { c.Serve("hooks/", http.NotFoundHandler()) },
		`"a.b.svc" is not a Service`:  func(c *proatest.Cluster) { c.Route("a.b.svc", "127.0.0.1:1") },
		"the handler is nil":          func(c *proatest.Cluster) { c.Serve("hook", nil) },
		`"web.yaml" is not an object`: func(c *proatest.Cluster) { c.Apply("web.yaml") },
		"expected <document start>":   func(c *proatest.Cluster) { c.Apply(configMap + configMap) },
		"time does not go back":       func(c *proatest.Cluster) { c.Advance(-1) },
	} {
		if got := record(func(t proatest.T) { mistake(proatest.New(t)) }).failure; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	got := record(func(t proatest.T) {
		proatest.New(t, proatest.Nodes(proa.NodeGroup{Count: 1, Taints: []corev1.Taint{{Key: "k", Effect: "Never"}}}))
	}).failure
	expect(t, got, strings.Contains(got, `Unsupported value: "Never"`), true)
	got = record(func(t proatest.T) { proatest.New(t, proatest.Frozen(time.Time{})) }).failure
	expect(t, got, strings.Contains(got, "Frozen needs a time"), true)
}

func TestSettingsThatCannotWorkAreNamed(t *testing.T) {
	c, client := start(t)
	c.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: p, annotations: {sim.proa/exit-code: "1"}}, spec: {containers: [{name: c, image: i}]}}`)
	must(client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "big", Labels: map[string]string{"sim.proa/node": "true"}},
		Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{"pods": resource.MustParse("500")}},
	}, metav1.CreateOptions{}))
	c.Settle()
	warnings := must(client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "type=Warning"})).String()
	expect(t, warnings, strings.Contains(warnings, "it needs sim.proa/run-for") && strings.Contains(warnings, "at most 253"), true)
}

func TestAFailedTestShowsEvents(t *testing.T) {
	t.Parallel()
	log := record(func(t proatest.T) {
		proatest.New(t, proatest.Nodes()).Apply(web)
		t.Fatalf("not ready")
	}).log
	expect(t, log, strings.Contains(log, "Warning  FailedScheduling  Pod default/web-"), true)
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		t := &exampleT{}
		proatest.New(t)
		b.StopTimer()
		t.end()
		b.StartTimer()
	}
}

// BenchmarkDay has ten nodes, 100 Pods that stay and a Job every ten minutes.
func BenchmarkDay(b *testing.B) {
	c := proatest.New(b, proatest.Frozen(epoch), proatest.Nodes(proa.NodeGroup{Count: 10}))
	c.Apply(strings.Replace(web, "replicas: 3", "replicas: 100", 1))
	c.Script("job-name", proatest.Script{RunFor: time.Minute})
	c.Apply(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {schedule: "*/10 * * * *",
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}}}}`)
	for b.Loop() {
		c.Advance(24 * time.Hour)
	}
}

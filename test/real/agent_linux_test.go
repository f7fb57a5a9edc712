package real

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/testhost"
)

// kubeletFlag writes a KubeletConfiguration with some fields, and returns the flag that names it.
func kubeletFlag(t *testing.T, fields string) string {
	path := filepath.Join(t.TempDir(), "kubelet.yaml")
	if err := os.WriteFile(path, []byte("{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, "+fields+"}"), 0o600); err != nil {
		t.Fatal(err)
	}
	return "--kubelet-config=" + path
}

func TestProbesAndHooks(t *testing.T) {
	realCluster(t).sideBySide(map[string]func(*cluster){
		"handlers": probeHandlers, "defaults": probeDefaults, "hooks": lifecycleHooks, "pending": whyPending,
	})
}

// onHost listens at the address that a Pod on the host's network has.
func onHost(c *cluster) (listener net.Listener, port int) {
	listener = must(net.Listen("tcp", c.onlyNode().Status.Addresses[0].Address+":0"))
	return listener, listener.Addr().(*net.TCPAddr).Port
}

func serveOnHost(c *cluster, handler http.HandlerFunc) (port int) {
	listener, port := onHost(c)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: patience}}
	server.Start()
	c.t.Cleanup(server.Close)
	return port
}

// covers: probe.handlers
func probeHandlers(c *cluster) {
	web := serveOnHost(c, func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(must(strconv.Atoi(r.URL.Path[1:]))) })
	listener, rpc := onHost(c)
	server, states := grpc.NewServer(), health.NewServer()
	states.SetServingStatus("down", healthv1.HealthCheckResponse_NOT_SERVING)
	healthv1.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	// Each probe, and what it says if it fails.
	probes := [][2]string{
		{fmt.Sprintf("httpGet: {port: %d, path: /200}", web)},
		{fmt.Sprintf("httpGet: {port: %d, path: /399}", web)},
		{fmt.Sprintf("httpGet: {port: %d, path: /400}", web), "statuscode: 400"},
		{fmt.Sprintf("tcpSocket: {port: %d}", web)},
		{"tcpSocket: {port: 1}", c.onlyNode().Status.Addresses[0].Address + ":1: connect: connection refused"},
		{fmt.Sprintf("grpc: {port: %d}", rpc)},
		{fmt.Sprintf("grpc: {port: %d, service: down}", rpc), `responded with "NOT_SERVING"`},
		{`exec: {command: [app, exit, "0"]}`},
		{`exec: {command: [app, echo, unwell, then, exit, "1"]}`, "unwell"},
	}
	var containers []string
	for i, probe := range probes {
		containers = append(containers, fmt.Sprintf("{name: c%d, image: %s, args: [sleep], readinessProbe: {periodSeconds: 1, timeoutSeconds: 30, %s}}", i, appImage, probe[0]))
	}
	c.apply("{apiVersion: v1, kind: Pod, metadata: {name: probed}, spec: {hostNetwork: true, containers: [" + strings.Join(containers, ", ") + "]}}")
	for _, probe := range probes {
		if probe[1] != "" {
			c.awaitEventOf("probed", probe[1])
		}
	}
	c.awaitPod("probed", "ready where its probes pass", func(pod *corev1.Pod) bool {
		for i, status := range pod.Status.ContainerStatuses {
			if status.Ready != (probes[i][1] == "") {
				return false
			}
		}
		return true
	})
	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "probed", metav1.DeleteOptions{}))
	c.expectIn("a named gRPC port", c.RESTClient().Post().AbsPath("/api/v1/namespaces/default/pods").SetHeader("Content-Type", "application/yaml").
		Body([]byte(sizedPod("named", "readinessProbe: {grpc: {port: rpc}}", ""))).Do(c.t.Context()).Error(), "cannot unmarshal string")
}

// covers: probe.defaults
func probeDefaults(c *cluster) {
	slow := serveOnHost(c, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c.apply(sizedPod("slow", fmt.Sprintf("args: [sleep], livenessProbe: {periodSeconds: 1, httpGet: {port: %d}}", slow), "hostNetwork: true, restartPolicy: Never"))
	c.awaitEventOf("slow", "context deadline exceeded")
	c.awaitEventOf("slow", "failed liveness probe")
	probe := c.awaitPod("slow", "stopped", func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].State.Terminated != nil }).Spec.Containers[0].LivenessProbe
	c.expectIn("the defaults", fmt.Sprint(probe.TimeoutSeconds, probe.InitialDelaySeconds, probe.SuccessThreshold, probe.FailureThreshold), "1 0 1 3")
	for _, kind := range []string{"liveness", "startup"} {
		c.expectIn(kind, c.RESTClient().Post().AbsPath("/api/v1/namespaces/default/pods").SetHeader("Content-Type", "application/yaml").
			Body([]byte(sizedPod("twice", kind+"Probe: {successThreshold: 2, tcpSocket: {port: 1}}", ""))).Do(c.t.Context()).Error(), "must be 1")
	}
}

// The script node-hooks times the grace period.
// covers: container.lifecycle-hooks
func lifecycleHooks(c *cluster) {
	called, answer := make(chan string), make(chan struct{})
	port := serveOnHost(c, func(_ http.ResponseWriter, r *http.Request) {
		select {
		case called <- r.URL.Path:
			<-answer
		case <-r.Context().Done():
		}
	})
	defer close(answer)
	hooks := fmt.Sprintf("lifecycle: {postStart: {httpGet: {port: %d, path: /start}}, preStop: {httpGet: {port: %[1]d, path: /stop}}}", port)
	c.apply(sizedPod("hooked", "args: [sleep], "+hooks, "hostNetwork: true, terminationGracePeriodSeconds: 600"))
	c.expectIn("the first hook", <-called, "/start")
	c.awaitHeldUp("hooked", "ContainerCreating")
	answer <- struct{}{}
	c.awaitPod("hooked", "ready", ready)
	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "hooked", metav1.DeleteOptions{}))
	c.expectIn("the second hook", <-called, "/stop")
	c.expectIn("the container during preStop", must(c.exec("hooked", "echo", "alive")), "alive")
	answer <- struct{}{}
	c.awaitNoPod("hooked")

	c.apply(sizedPod("spoiled", `args: [sleep], lifecycle: {postStart: {exec: {command: [app, exit, "1"]}}}`, "restartPolicy: Never"))
	c.awaitEventOf("spoiled", "PostStartHook failed")
	c.awaitPod("spoiled", "stopped", func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].State.Terminated != nil })

	c.startSized("stuck", "args: [sleep], lifecycle: {preStop: {exec: {command: [app, sleep]}}}", "terminationGracePeriodSeconds: 1")
	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "stuck", metav1.DeleteOptions{}))
	c.awaitNoPod("stuck")
}

// covers: observe.describe
func whyPending(c *cluster) {
	c.apply(sizedPod("huge", "resources: {requests: {cpu: 9999}}", ""))
	c.awaitEventOf("huge", "1 Insufficient cpu")
	c.apply(sizedPod("choosy", "", "nodeSelector: {no: such}"))
	c.awaitEventOf("choosy", "didn't match Pod's node affinity/selector")
	c.startFrom("imageless", testhost.Registry(c.t)+"/absent:1", "Always", "")
	c.awaitHeldUp("imageless", "ErrImagePull", "ImagePullBackOff")
	c.awaitEventOf("imageless", "Failed to pull image")
	_, err := c.CoreV1().Pods("default").GetLogs("imageless", &corev1.PodLogOptions{}).Stream(c.t.Context())
	c.expectIn("its logs", err, "is waiting to start")
}

// covers: plane.node-agent
func TestStaticPods(t *testing.T) {
	testhost.Require(t)
	c, dir := newCluster(t), t.TempDir()
	flag := kubeletFlag(t, "staticPodPath: "+dir)
	c.up(flag)
	c.run("image", "load", testhost.Archive(t, appImage))
	name := "file-" + c.onlyNode().Name
	put := func(file, content string) {
		c.check(os.WriteFile(filepath.Join(dir, ".draft"), []byte(content), 0o600))
		c.check(os.Rename(filepath.Join(dir, ".draft"), filepath.Join(dir, file)))
	}
	running := func(other *corev1.Pod) *corev1.Pod {
		return c.awaitPod(name, "ready", func(pod *corev1.Pod) bool { return ready(pod) && (other == nil || pod.UID != other.UID) })
	}
	run := func(pod *corev1.Pod) string { return pod.Status.ContainerStatuses[0].ContainerID }

	put("secretive.yaml", sizedPod("secretive", "envFrom: [{secretRef: {name: any}}]", ""))
	put("pod.yaml", sizedPod("file", "args: [echo, one, then, serve], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}", ""))
	first := running(nil)
	c.expectIn("its logs", c.logs(name, corev1.PodLogOptions{}), "one")

	// Neither deleting the mirror, nor restarting Proa, nor a bad edit reaches the container.
	c.check(c.CoreV1().Pods("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
	second := running(first)
	c.signal(syscall.SIGKILL)
	c.up(flag)
	awaitReading := func(marker string) {
		put(marker+".yaml", sizedPod(marker, "", ""))
		c.awaitPod(marker+"-"+c.onlyNode().Name, "ready", ready)
	}
	awaitReading("before")
	put("pod.yaml", "spec: [")
	awaitReading("after")
	c.expectIn("its container", run(running(nil)), run(first))
	log := must(os.ReadFile(filepath.Join(c.dir, "proa.log")))
	c.expectIn("the log", string(log), "static pods may not reference secrets")
	c.expectIn("the log", string(log), "pod.yaml")

	put("pod.yaml", sizedPod("file", "args: [echo, two, then, sleep]", ""))
	if run(running(second)) == run(first) {
		t.Error("the edit changed nothing")
	}
	c.check(os.Remove(filepath.Join(dir, "pod.yaml")))
	c.awaitNoPod(name)
}

// The script node-pressure has the grace periods, budgets and replacements.
// covers: disrupt.node-pressure
func TestAFullDiskCostsImagesAndThenPods(t *testing.T) {
	c := realCluster(t)
	unused := testhost.Registry(t) + "/unused:1"
	testhost.Push(t, unused, buildOf(t, "unused"))
	c.startFrom("brief", unused, "Always", "")
	c.awaitPod("brief", "ready", ready)
	c.check(c.CoreV1().Pods("default").Delete(t.Context(), "brief", metav1.DeleteOptions{}))
	c.awaitNoPod("brief")
	c.startSized("victim", "args: [ignore-term, then, sleep]", "terminationGracePeriodSeconds: 3600")

	c.signal(syscall.SIGTERM)
	c.up(kubeletFlag(t, "evictionHard: {nodefs.available: 1Ei}, imageMinimumGCAge: 1ns"))
	evicted := c.awaitPod("victim", "evicted", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	c.expectIn("its status", evicted.Status.Reason+": "+evicted.Status.Message, "Evicted: The node was low on resource: ephemeral-storage")
	if images := c.run("image", "list"); strings.Contains(images, "unused") {
		t.Errorf("an unused image outlasted the Pod:\n%s", images)
	}
}

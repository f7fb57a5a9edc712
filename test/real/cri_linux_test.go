package real

import (
	"net"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/testhost"
)

const servedPod = `apiVersion: v1
kind: Pod
metadata: {name: served, labels: {app: served}}
spec: {containers: [{name: app, image: ` + appImage + `, readinessProbe: {exec: {command: [/bin/app, get, "http://localhost:8080"]}, periodSeconds: 1, timeoutSeconds: 30}}]}
---
apiVersion: v1
kind: Service
metadata: {name: front}
spec: {selector: {app: served}, ports: [{port: 80, targetPort: 8080}]}`

// withoutContainerd is the same cluster, with its commands as they are typed.
func (c *cluster) withoutContainerd() *cluster {
	plain := *c
	plain.containerd = nil
	return &plain
}

func (c *cluster) awaitRestarts(name string, count int32) *corev1.Pod {
	c.t.Helper()
	return c.awaitPod(name, "restarted", func(pod *corev1.Pod) bool { return ready(pod) && pod.Status.ContainerStatuses[0].RestartCount == count })
}

func (c *cluster) reachServed() {
	c.t.Helper()
	for _, from := range []string{"client", "served"} {
		c.execUntil(from, func(output string) bool { return output == "served" }, "get", "http://front/hostname")
	}
}

// covers: plane.cri
func TestPodsRunOnACRIRuntime(t *testing.T) {
	containerd := testhost.StartContainerd(t)
	c := newClusterOn(t, containerd)
	plain := c.withoutContainerd()
	runtime := containerd.Pods
	sandboxes := func() map[string]string {
		ids := map[string]string{}
		for _, found := range must(runtime.ListPodSandbox(t.Context(), &cri.ListPodSandboxRequest{})).Items {
			ids[found.Labels["io.kubernetes.pod.name"]] = found.Id
		}
		return ids
	}

	// What is wrong with a socket is told before any node is registered.
	listener := must(net.Listen("unix", filepath.Join(t.TempDir(), "s")))
	withoutCRI := grpc.NewServer()
	go func() { _ = withoutCRI.Serve(listener) }()
	up := []string{"up", "--detach", "--port", "0", "--container-runtime-endpoint", "unix://" + listener.Addr().String()}
	refused(t, plain.command(up...), "does not serve CRI v1", "cri-dockerd")
	withoutCRI.Stop()
	refused(t, plain.command(up...), "no container runtime answers", "start containerd")

	plain.up()
	plain.signal(syscall.SIGTERM)
	refused(t, c.command("up", "--detach", "--port", "0"), "are on the built-in runtime", "proa down")
	c.run("down")

	archive := testhost.Archive(t, appImage)
	c.run("image", "load", archive)
	byHand := &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: "by-hand", Namespace: "default", Uid: "1"},
		Linux:    &cri.LinuxPodSandboxConfig{CgroupParent: "/"},
		Labels:   map[string]string{"io.kubernetes.pod.name": "by-hand", "io.kubernetes.pod.namespace": "default", "io.kubernetes.pod.uid": "1"},
	}
	stranger := must(runtime.RunPodSandbox(t.Context(), &cri.RunPodSandboxRequest{Config: byHand})).PodSandboxId
	defer func() {
		must(runtime.RemovePodSandbox(t.Context(), &cri.RemovePodSandboxRequest{PodSandboxId: stranger}))
	}()
	strangers := must(runtime.CreateContainer(t.Context(), &cri.CreateContainerRequest{PodSandboxId: stranger, SandboxConfig: byHand, Config: &cri.ContainerConfig{
		Metadata: &cri.ContainerMetadata{Name: "app"}, Image: &cri.ImageSpec{Image: testhost.PauseImage}, Labels: byHand.Labels,
	}})).ContainerId
	must(runtime.StartContainer(t.Context(), &cri.StartContainerRequest{ContainerId: strangers}))
	lasting := func() []string { // containerd keeps files, and is started again.
		return slices.DeleteFunc(survey(t), func(line string) bool {
			return strings.HasPrefix(line, "file /run/containerd") || strings.HasPrefix(line, "process") && strings.Contains(line, " containerd --config")
		})
	}
	var clean []string
	c.keepTrying("the stranger's two processes", func() bool { // The runtime answers before the last one has its command line.
		clean = lasting()
		return strings.Count(strings.Join(clean, "\n"), "/cmdline /bin/app sleep") == 2
	})

	c.up()
	c.apply(clientPod + "\n---\n" + servedPod)
	c.awaitPod("client", "ready", ready)
	before := c.awaitPod("served", "ready", ready).Status
	c.expectIn("the container's ID", before.ContainerStatuses[0].ContainerID, "containerd://")
	c.expectIn("the node's runtime", must(c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items[0].Status.NodeInfo.ContainerRuntimeVersion, "containerd://")
	c.reachServed()
	address := must(c.CoreV1().Services("default").Get(t.Context(), "front", metav1.GetOptions{})).Spec.ClusterIP
	c.hostKnocks(at(address, 80), "open")
	answer, _ := c.exec("client", "get", "https://kubernetes.default/version")
	c.expectIn("the API's answer to a Pod that does not trust it", answer, "certificate")
	c.expectIn("the log", c.logs("served", corev1.PodLogOptions{}), "listening on 8080\n")
	c.expectIn("the list of images", c.run("image", "list"), appImage)
	refused(t, c.command("image", "remove", appImage), "in use", "")
	refused(t, plain.command("image", "load", archive), "CRI has no way to load", "ctr -n k8s.io images import")

	c.signal(syscall.SIGKILL)
	refused(t, plain.command("up", "--detach", "--port", "0"), "are on the runtime at "+containerd.Endpoint, "proa down")
	c.up()
	c.reachServed()
	if diff := cmp.Diff(before, c.awaitPod("served", "ready", ready).Status); diff != "" {
		t.Errorf("the Pod was disturbed:\n%s", diff)
	}

	containerd.Restart()
	containerd.Run("tasks", "kill", "--signal", "SIGKILL", sandboxes()["served"])
	if after := c.awaitRestarts("served", 1).Status; after.PodIP == before.PodIP {
		t.Errorf("the Pod still has the address of its dead sandbox, %s", after.PodIP)
	}
	c.reachServed()

	c.run("down")
	if left := sandboxes(); len(left) != 1 || left["by-hand"] != stranger {
		t.Errorf("the runtime is left with %v", left)
	}
	if diff := cmp.Diff(clean, lasting()); diff != "" {
		t.Errorf("the host is not as it was:\n%s", diff)
	}
	c.up()
	c.awaitRestarts("client", 1)
}

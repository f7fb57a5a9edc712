package real

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"

	"github.com/proa-project/proa/internal/testhost"
)

const clientPod = `apiVersion: v1
kind: Pod
metadata: {name: client}
spec: {containers: [{name: app, image: ` + appImage + `, args: [sleep]}]}`

// web returns examples/web.yaml with the test image in place of nginx.
func web(image string) string {
	example := string(must(os.ReadFile("../../examples/web.yaml")))
	return strings.NewReplacer("nginx:1.27-alpine", image, "containerPort: 80", "containerPort: 8080").Replace(example)
}

// awaitWeb returns the replicas, by name, once exactly three are left and ready on an image.
func (c *cluster) awaitWeb(image string) map[string]corev1.PodStatus {
	c.t.Helper()
	replicas := map[string]corev1.PodStatus{}
	for _, pod := range await(c, c.CoreV1().RESTClient(), "pods", "metadata.name!=client", "three ready replicas of "+image, func(pods []*corev1.Pod) bool {
		return len(pods) == 3 && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return !ready(pod) || pod.Spec.Containers[0].Image != image })
	}) {
		replicas[pod.Name] = pod.Status
	}
	return replicas
}

func (c *cluster) reachAll(replicas map[string]corev1.PodStatus) {
	c.t.Helper()
	c.execUntil("client", func(output string) bool {
		return slices.Equal(slices.Compact(slices.Sorted(slices.Values(strings.Fields(output)))), slices.Sorted(maps.Keys(replicas)))
	}, strings.Fields(strings.Repeat("get http://web/hostname then ", 20))...)
}

func TestADeploymentIsPulledServedAndRolled(t *testing.T) {
	c := realCluster(t)
	pulled := testhost.Registry(t) + "/web:1"
	testhost.Push(t, pulled, testhost.Image(t))
	c.apply(clientPod)
	c.awaitPod("client", "ready", ready)
	var replicas map[string]corev1.PodStatus
	for _, image := range []string{pulled, "images.test/app:2", pulled} {
		c.apply(web(image))
		replicas = c.awaitWeb(image)
		c.reachAll(replicas)
	}
	if sets := must(c.AppsV1().ReplicaSets("default").List(t.Context(), metav1.ListOptions{})).Items; len(sets) != 2 {
		t.Errorf("there are %d ReplicaSets", len(sets))
	}
	if status := c.run("status"); !strings.Contains(status, "1 Ready") || !strings.Contains(status, "4 Running") {
		t.Errorf("status says:\n%s", status)
	}

	one := slices.Sorted(maps.Keys(replicas))[0]
	if logs := c.logs(one, corev1.PodLogOptions{}); logs != "listening on 8080\n" {
		t.Errorf("its logs are %q", logs)
	}
	node := must(c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items[0].Name
	for path, want := range map[string]string{
		"namespaces/default/pods/" + one + "/proxy/hostname":  one,
		"namespaces/default/services/web:http/proxy/hostname": "web-",
		"nodes/" + node + "/proxy/pods":                       `"name":"client"`,
	} {
		if answer, err := c.RESTClient().Get().AbsPath("/api/v1", path).DoRaw(t.Context()); !strings.Contains(string(answer), want) {
			t.Errorf("%s gave %q, %v", path, answer, err)
		}
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	c.check(err)
	url := c.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name(one).SubResource("portforward").URL()
	listening := make(chan struct{})
	forwarder := must(portforward.New(spdy.NewDialer(upgrader, &http.Client{Transport: transport}, "POST", url),
		[]string{":8080"}, t.Context().Done(), listening, io.Discard, io.Discard))
	go func() { _ = forwarder.ForwardPorts() }()
	<-listening
	response, err := http.Get(fmt.Sprint("http://127.0.0.1:", must(forwarder.GetPorts())[0].Local))
	c.check(err)
	defer func() { _ = response.Body.Close() }()
	if answer := string(must(io.ReadAll(response.Body))); answer != one+"\n" {
		t.Errorf("through the forwarded port: %q", answer)
	}
}

// killWhileWriting sends SIGKILL in the middle of a stream of creates, and returns the
// resourceVersion of each that was acknowledged.
func (c *cluster) killWhileWriting(round int) map[string]string {
	const writers, enough = 8, 200
	acknowledged, flowing := map[string]string{}, make(chan struct{})
	var mu sync.Mutex
	var group sync.WaitGroup
	for writer := range writers {
		group.Go(func() {
			for n := 0; ; n++ {
				name := fmt.Sprintf("m-%d-%d-%d", round, writer, n)
				stored, err := c.CoreV1().ConfigMaps("default").Create(c.t.Context(),
					&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"name": name}}, metav1.CreateOptions{})
				if err != nil {
					return
				}
				mu.Lock()
				if acknowledged[name] = stored.ResourceVersion; len(acknowledged) == enough {
					close(flowing)
				}
				mu.Unlock()
			}
		})
	}
	<-flowing
	c.signal(syscall.SIGKILL)
	group.Wait()
	return acknowledged
}

func TestASIGKILLLosesNoWriteAndDisturbsNoContainer(t *testing.T) {
	c := realCluster(t)
	c.apply(clientPod + "\n---\n" + web(appImage))
	c.awaitPod("client", "ready", ready)
	before := c.awaitWeb(appImage)
	c.reachAll(before)
	address := must(c.CoreV1().Services("default").Get(t.Context(), "web", metav1.GetOptions{})).Spec.ClusterIP

	acknowledged := map[string]string{}
	for round := range 3 {
		maps.Copy(acknowledged, c.killWhileWriting(round))
		response, err := http.Get("http://" + address)
		if err != nil {
			t.Fatalf("the Service does not answer while Proa is away: %v", err)
		}
		c.check(response.Body.Close())

		c.up()
		stored := map[string]string{}
		for _, m := range must(c.CoreV1().ConfigMaps("default").List(t.Context(), metav1.ListOptions{})).Items {
			if m.Data["name"] == m.Name {
				stored[m.Name] = m.ResourceVersion
			}
		}
		for name, version := range acknowledged {
			if stored[name] != version {
				t.Fatalf("%s was acknowledged at %s, and is now at %q", name, version, stored[name])
			}
		}
		c.reachAll(before)
	}

	// A new Pod that runs shows that the agent has been through the old ones.
	c.apply(strings.Replace(clientPod, "name: client", "name: witness", 1))
	c.awaitPod("witness", "ready", ready)
	c.check(c.CoreV1().Pods("default").Delete(t.Context(), "witness", metav1.DeleteOptions{}))
	if diff := cmp.Diff(before, c.awaitWeb(appImage)); diff != "" {
		t.Errorf("the Pods were disturbed:\n%s", diff)
	}
	for name := range before {
		if logs := c.logs(name, corev1.PodLogOptions{}); logs != "listening on 8080\n" {
			t.Errorf("the logs of %s are %q", name, logs)
		}
	}
}

func TestNoConnectionGoesToASimulatedPod(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	c.run("image", "load", testhost.Archive(t, appImage))
	c.up("--nodes", "1", "--sim-nodes", "1")
	c.apply(strings.Replace(web(appImage), "      containers:", "      nodeName: sim-1\n      containers:", 1))
	c.awaitWeb(appImage)
	c.apply(strings.Replace(clientPod, "spec: {", "spec: {nodeName: testhost, ", 1))
	c.awaitPod("client", "ready", ready)
	if got, _ := c.exec("client", "get", "http://web"); !strings.Contains(got, "refused") {
		t.Errorf("the Service gave %q", got)
	}
}

package real

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/proa-project/proa/internal/testhost"
)

// usageOf returns nil until a Pod has been measured.
func (c *cluster) usageOf(pod string) (used *v1beta1.PodMetrics) {
	if answer, err := c.RESTClient().Get().RequestURI("/apis/metrics.k8s.io/v1beta1/namespaces/default/pods/" + pod).DoRaw(c.t.Context()); err == nil {
		c.check(json.Unmarshal(answer, &used))
	}
	return used
}

func (c *cluster) awaitPods(what string, passes func([]*corev1.Pod) bool) []*corev1.Pod {
	c.t.Helper()
	return await(c, c.CoreV1().RESTClient(), "pods", "", what, passes)
}

// A node of a pool is in another process, so its numbers come over the wire.
func TestLoadBringsPodsAndThenANode(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	flags := []string{"--node-pool", "0-1,real,linger=1s,label=spare=yes"}
	c.up(flags...)
	c.run("image", "load", testhost.Archive(t, appImage))
	c.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: burner}, spec: {selector: {matchLabels: {app: burner}}, template: {metadata: {labels: {app: burner}},
		spec: {terminationGracePeriodSeconds: 0, containers: [{name: app, image: %q, args: [allocate, "30", then, spin], ports: [{containerPort: 1, hostPort: 9001}],
			resources: {requests: {cpu: 20m}, limits: {cpu: 100m}}}]}}}}`, appImage))
	pod := c.awaitPods("the first Pod", func(pods []*corev1.Pod) bool { return len(pods) == 1 && ready(pods[0]) })[0]

	// The cgroup is read all along, so that it can be compared over the very same window.
	_, group := cgroupsOf(pod)
	type reading struct {
		at  time.Time
		cpu time.Duration
	}
	var readings []reading
	var used *v1beta1.PodMetrics
	c.keepTrying("a measure over a whole window", func() bool {
		// One of the two is there, by the version of cgroups.
		spent := time.Duration(max(group.Number("cpuacct.usage"), 1000*group.Counters("cpu.stat")["usage_usec"]))
		readings = append(readings, reading{time.Now(), spent})
		used = c.usageOf(pod.Name)
		return used != nil
	})
	last, first := readings[len(readings)-1], readings[0]
	for _, r := range readings {
		if last.at.Sub(r.at) >= used.Window.Duration {
			first = r
		}
	}
	usage := used.Containers[0].Usage
	if cores := float64(last.cpu-first.cpu) / float64(last.at.Sub(first.at)); math.Abs(usage.Cpu().AsApproximateFloat64()/cores-1) > 0.1 {
		t.Errorf("the API says %v, and the cgroup %.3f CPUs", usage.Cpu(), cores)
	}
	if memory := float64(group.Memory() - group.Counters("memory.stat")["inactive_file"]); math.Abs(usage.Memory().AsApproximateFloat64()/memory-1) > 0.1 {
		t.Errorf("the API says %v, and the cgroup %.0f bytes", usage.Memory(), memory)
	}

	// The second Pod cannot have the port on the first node.
	c.apply(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: burner}, spec: {maxReplicas: 2,
		scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: burner}, metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}`)
	twoReady := func(pods []*corev1.Pod) bool { return len(pods) == 2 && ready(pods[0]) && ready(pods[1]) }
	c.awaitPods("a second Pod", func(pods []*corev1.Pod) bool { return len(pods) == 2 })
	c.awaitPods("a node for it", twoReady)
	if added := must(c.CoreV1().Nodes().Get(t.Context(), "pool-1", metav1.GetOptions{})); added.Labels["spare"] != "yes" || added.Labels[corev1.LabelHostname] != "pool-1" || added.Status.Capacity.Cpu().IsZero() {
		t.Errorf("the new node is %v", added)
	}

	c.signal(syscall.SIGTERM)
	c.up(flags...)
	for _, pod := range c.awaitPods("both after a restart", twoReady) {
		if pod.Status.ContainerStatuses[0].RestartCount > 0 {
			t.Errorf("%s was restarted", pod.Name)
		}
	}
	c.check(c.AppsV1().Deployments("default").Delete(t.Context(), "burner", metav1.DeleteOptions{}))
	c.keepTrying("the node's going", func() bool { return len(must(c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items) == 1 })
	if left := must(os.ReadDir(filepath.Join(c.dir, "nodes"))); len(left) != 1 {
		t.Errorf("the data directory still has %v", left)
	}
}

func TestARealPoolKeepsItsNodeWithoutAStore(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	for range 2 {
		c.up("--in-memory", "--node-pool", "1-1,real")
		c.run("image", "load", testhost.Archive(t, appImage))
		c.apply(claim("data", "1Gi", ""))
		c.start(podOf("user", "terminationGracePeriodSeconds: 0, nodeSelector: {autoscaler.proa/pool: pool, kubernetes.io/os: linux}, "+claiming("data"), mounting))
		if nodes := must(c.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})).Items; len(nodes) != 2 {
			t.Errorf("there are %d nodes", len(nodes))
		}
		c.run("down")
	}
}

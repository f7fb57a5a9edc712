package real

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// covers: disrupt.pod-overhead, resource.exit-137
func TestOverheadKillsAndEviction(t *testing.T) {
	c := realCluster(t)
	testOverhead(c)
	c.apply(sizedPod("hungry", "args: [allocate, '100'], resources: {limits: {memory: 32Mi}}", ""))
	testKilledForSlowness(c)
	c.awaitKilled("hungry", "OOMKilled")
	for _, name := range []string{"hungry", "stubborn"} {
		c.check(c.CoreV1().Pods("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
		c.awaitNoPod(name)
	}

	// The padded Pod uses more than this one, but stays within its overhead.
	c.startSized("plain", "resources: {requests: {memory: 1Mi}}, "+holding(10), "")
	c.signal(syscall.SIGTERM)
	settings := filepath.Join(t.TempDir(), "kubelet.yaml")
	c.check(os.WriteFile(settings, []byte(`{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration,
evictionHard: {memory.available: 99.99%}}`), 0o600))
	c.up("--kubelet-config", settings)
	c.awaitPod("plain", "evicted", func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodFailed && pod.Status.Reason == "Evicted"
	})
	evictions := await(c, c.CoreV1().RESTClient(), "events", "reason=Evicted", "an eviction", func(events []*corev1.Event) bool { return len(events) > 0 })
	first := slices.MinFunc(evictions, func(a, b *corev1.Event) int {
		return must(strconv.Atoi(a.ResourceVersion)) - must(strconv.Atoi(b.ResourceVersion))
	})
	c.expectIn("the first to be evicted", first.InvolvedObject.Name, "plain")
}

// holding makes a container ready once it has taken some memory.
func holding(mebibytes int) string {
	return fmt.Sprintf("args: [allocate, '%d', then, serve], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}", mebibytes)
}

func testKilledForSlowness(c *cluster) {
	c.startSized("stubborn", "args: [ignore-term, then, serve], readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}", "terminationGracePeriodSeconds: 1")
	must(c.CoreV1().Pods("default").Patch(c.t.Context(), "stubborn", types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/containers/0/image", "value": "images.test/app:2"}]`), metav1.PatchOptions{}))
	c.awaitKilled("stubborn", "Error")
}

func testOverhead(c *cluster) {
	class := func(name, cpu string) {
		must(c.NodeV1().RuntimeClasses().Create(c.t.Context(), &nodev1.RuntimeClass{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Handler: "runc",
			Overhead: &nodev1.Overhead{PodFixed: corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse("128Mi")}},
		}, metav1.CreateOptions{}))
	}
	class("light", "100m")
	class("heavy", "1000")
	const resources = "resources: {requests: {cpu: 50m, memory: 1Mi}, limits: {cpu: 1, memory: 64Mi}}"
	whole, own := cgroupsOf(c.startSized("padded", resources+", "+holding(40), "runtimeClassName: light"))
	c.expectLimits(whole, 153, "110ms 192")
	c.expectLimits(own, 51, "100ms 64")
	c.apply(sizedPod("overweight", resources, "runtimeClassName: heavy"))
	c.awaitNoRoom("overweight")
	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "overweight", metav1.DeleteOptions{}))

	refusal := func(more string) error {
		var pod corev1.Pod
		c.check(yaml.Unmarshal([]byte(sizedPod("refused", resources, more)), &pod))
		_, err := c.CoreV1().Pods("default").Create(c.t.Context(), &pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	c.expectIn("stating an overhead", refusal("runtimeClassName: light, overhead: {cpu: 1m}"), "doesn't match RuntimeClass's defined Overhead")
	c.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight}, spec: {hard: {requests.cpu: 250m}}}")
	await(c, c.CoreV1().RESTClient(), "resourcequotas", "", "the quota counted", func(quotas []*corev1.ResourceQuota) bool {
		return len(quotas) == 1 && quotas[0].Status.Used.Name("requests.cpu", resource.DecimalSI).MilliValue() == 150
	})
	c.check(refusal(""))
	c.expectIn("overhead past a quota", refusal("runtimeClassName: light"), "exceeded quota")
	c.check(c.CoreV1().ResourceQuotas("default").Delete(c.t.Context(), "tight", metav1.DeleteOptions{}))
}

package real

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	goruntime "runtime"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/testhost"
)

func TestResources(t *testing.T) {
	realCluster(t).sideBySide(map[string]func(*cluster){
		"requests": testRequests, "throttling": testThrottling, "out of memory": testOutOfMemory,
		"memory volume": testMemoryVolume, "statistics": testStatistics,
	})
}

// sizedPod has one container. fields adds to that, and more to the Pod's spec.
func sizedPod(name, fields, more string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {containers: [{name: app, image: %s, %s}], %s}}", name, appImage, fields, more)
}

func (c *cluster) startSized(name, fields, more string) *corev1.Pod {
	c.t.Helper()
	c.apply(sizedPod(name, fields, more))
	return c.awaitPod(name, "ready", ready)
}

// cgroupsOf finds a Pod's cgroup, and that of its first container, wherever the node keeps them.
func cgroupsOf(pod *corev1.Pod) (whole, first cgroup.Group) {
	for _, dir := range must(cgroup.Current()) {
		_ = filepath.WalkDir(dir.Mount, func(path string, entry fs.DirEntry, err error) error { // Other groups come and go.
			if err == nil && entry.Name() == "pod"+string(pod.UID) {
				dir.Path = strings.TrimPrefix(path, dir.Mount)
				whole = append(whole, dir)
				return fs.SkipAll
			}
			return nil
		})
	}
	return whole, whole.Child(filepath.Base(pod.Status.ContainerStatuses[0].ContainerID))
}

// expectLimits allows for v2's coarser scale of shares.
func (c *cluster) expectLimits(group cgroup.Group, shares int64, limits string) {
	c.t.Helper()
	if got := fmt.Sprint(group.Quota(), group.MemoryLimit()>>20); got != limits || max(group.Shares()-shares, shares-group.Shares()) > 14 {
		c.t.Errorf("%v has %d shares and limits %s, want %d and %s", group, group.Shares(), got, shares, limits)
	}
}

func (c *cluster) onlyNode() *corev1.Node {
	return &must(c.CoreV1().Nodes().List(c.t.Context(), metav1.ListOptions{})).Items[0]
}

func (c *cluster) awaitNoRoom(name string) {
	c.t.Helper()
	await(c, c.CoreV1().RESTClient(), "pods", "metadata.name="+name, name+" refused", func(pods []*corev1.Pod) bool {
		return len(pods) == 1 && strings.Contains(fmt.Sprint(pods[0].Status.Conditions), "Insufficient cpu")
	})
}

// covers: resource.requests
func testRequests(c *cluster) {
	whole, own := cgroupsOf(c.startSized("modest", "resources: {requests: {cpu: 200m}}", ""))
	c.expectLimits(whole, 204, "0s 0")
	c.expectLimits(own, 204, "0s 0")
	// That Pod is idle, and this one has only a limit.
	c.apply(sizedPod("immodest", fmt.Sprintf("resources: {limits: {cpu: %dm}}", c.onlyNode().Status.Allocatable.Cpu().MilliValue()-100), ""))
	c.awaitNoRoom("immodest")
}

// covers: resource.cpu-throttling
func testThrottling(c *cluster) {
	_, own := cgroupsOf(c.startSized("throttled", "args: [spin], resources: {requests: {cpu: 10m}, limits: {cpu: 100m}}", ""))
	c.expectLimits(own, 10, "10ms 0")
	const series = `container_cpu_cfs_throttled_periods_total{container="app",.*pod="throttled"}`
	before := c.awaitMetric("cadvisor", series, 1)
	c.awaitMetric("cadvisor", series, before+2)
	if status := c.awaitPod("throttled", "ready", ready).Status.ContainerStatuses[0]; status.RestartCount != 0 {
		c.t.Errorf("it was restarted: %+v", status)
	}
	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "throttled", metav1.DeleteOptions{}))
}

func (c *cluster) awaitKilled(name, reason string) {
	c.t.Helper()
	pod := c.awaitPod(name, "restarted", func(pod *corev1.Pod) bool {
		status := pod.Status.ContainerStatuses[0]
		return status.RestartCount > 0 && status.LastTerminationState.Terminated != nil
	})
	if last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated; last.ExitCode != 137 || last.Reason != reason || pod.Status.Phase != corev1.PodRunning {
		c.t.Errorf("it is %s after %+v", pod.Status.Phase, last)
	}
}

const inMemory, mountedScratch = "volumes: [{name: scratch, emptyDir: {medium: Memory}}]", "volumeMounts: [{name: scratch, mountPath: /scratch}]"

// covers: resource.memory-oom
func testOutOfMemory(c *cluster) {
	c.apply(sizedPod("hungry", "args: [allocate, '100'], resources: {limits: {memory: 32Mi}}", ""))
	c.awaitKilled("hungry", "OOMKilled")
	c.expectKilledByFiles("hoarder")
}

func (c *cluster) expectKilledByFiles(name string) {
	c.t.Helper()
	c.apply(sizedPod(name, "args: [allocate, '16', then, fill, /scratch/file, '40'], resources: {limits: {memory: 48Mi}}, "+mountedScratch, "restartPolicy: Never, "+inMemory))
	pod := c.awaitPod(name, "failed", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	c.expectIn("the reason", pod.Status.ContainerStatuses[0].State.Terminated.Reason, "OOMKilled")
}

// covers: storage.memory-empty-dir
func testMemoryVolume(c *cluster) {
	expectSize := func(pod string, bytes int64) {
		c.t.Helper()
		page := int64(os.Getpagesize())
		mount := regexp.MustCompile(`/scratch tmpfs \S+`).FindString(must(c.exec(pod, "cat", "/proc/mounts")))
		c.expectIn("the volume", mount, fmt.Sprintf("size=%dk", (bytes+page-1)/page*page>>10))
	}
	c.startSized("unbounded", mountedScratch, inMemory)
	expectSize("unbounded", c.onlyNode().Status.Allocatable.Memory().Value())
	c.startSized("bounded", "resources: {limits: {memory: 96Mi}}, "+mountedScratch, inMemory)
	expectSize("bounded", 96<<20)
	must(c.exec("bounded", "fill", "/scratch/file", "30"))
	if used := c.statsOf("bounded"); *used.Containers[0].Memory.WorkingSetBytes < 29<<20 || *used.Memory.WorkingSetBytes < 29<<20 || *used.EphemeralStorage.UsedBytes > 10<<20 {
		c.t.Errorf("it uses %d bytes of memory and %d of disk", *used.Memory.WorkingSetBytes, *used.EphemeralStorage.UsedBytes)
	}
	c.expectKilledByFiles("overfull")
}

func (c *cluster) cpusOf(pod string) string {
	return regexp.MustCompile(`Cpus_allowed_list:\t(\S+)`).FindStringSubmatch(must(c.exec(pod, "cat", "/proc/self/status")))[1]
}

// covers: resource.guaranteed, resource.cpu-units
func TestGuaranteedPodsAndTheirCPUs(t *testing.T) {
	testhost.Require(t)
	all := regexp.MustCompile(`Cpus_allowed_list:\t(\S+)`).FindStringSubmatch(string(must(os.ReadFile("/proc/self/status"))))[1]
	const whole, part = "resources: {limits: {cpu: 1, memory: 64Mi}}", "resources: {limits: {cpu: 500m, memory: 64Mi}}"
	c := realCluster(t)
	// try runs a Pod by itself, since a small node has room for no more.
	try := func(fields, more string, class corev1.PodQOSClass, exclusive bool, then ...func(*corev1.Pod)) {
		t.Helper()
		pod := c.startSized("tried", fields, more)
		if cpus := c.cpusOf("tried"); pod.Status.QOSClass != class || (cpus != all) != exclusive || exclusive && strings.ContainsAny(cpus, ",-") {
			t.Errorf("with %s %s it is %s, on CPUs %s of %s", fields, more, pod.Status.QOSClass, cpus, all)
		}
		for _, check := range then {
			check(pod)
		}
		c.check(c.CoreV1().Pods("default").Delete(t.Context(), "tried", metav1.DeleteOptions{}))
		c.awaitNoPod("tried")
	}
	try("resources: {requests: {cpu: 0.5m}}", "", corev1.PodQOSBurstable, false, func(pod *corev1.Pod) {
		if request := pod.Spec.Containers[0].Resources.Requests["cpu"]; request.String() != "1m" {
			t.Errorf("a request finer than 1m was kept as %s", &request)
		}
	})
	try(whole, "initContainers: [{name: aside, restartPolicy: Always, image: "+appImage+", args: [sleep]}]", corev1.PodQOSBurstable, false)
	try("", "resources: {requests: {cpu: 1, memory: 64Mi}, limits: {cpu: 1, memory: 64Mi}}", corev1.PodQOSGuaranteed, false)
	try(whole, "", corev1.PodQOSGuaranteed, false, func(pod *corev1.Pod) {
		const smaller = `{"cpu": "100m", "memory": "96Mi"}`
		must(c.CoreV1().Pods("default").Patch(t.Context(), pod.Name, types.StrategicMergePatchType,
			[]byte(`{"spec": {"containers": [{"name": "app", "resources": {"requests": `+smaller+`, "limits": `+smaller+`}}]}}`), metav1.PatchOptions{}, "resize"))
		pod = c.awaitPod(pod.Name, "resized", func(pod *corev1.Pod) bool {
			now := pod.Status.ContainerStatuses[0].Resources
			return now != nil && now.Limits.Cpu().MilliValue() == 100
		})
		c.expectIn("its class and restarts", fmt.Sprint(pod.Status.QOSClass, " ", pod.Status.ContainerStatuses[0].RestartCount), "Guaranteed 0")
		group, own := cgroupsOf(pod)
		c.expectLimits(group, 102, "10ms 96")
		c.expectLimits(own, 102, "10ms 96")
	})

	if goruntime.NumCPU() < 2 {
		return // The static policy keeps one CPU for everything else.
	}
	c.run("down")
	settings := filepath.Join(t.TempDir(), "kubelet.yaml")
	reserved := all[:strings.IndexAny(all, ",-")]
	c.check(os.WriteFile(settings, []byte("{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, cpuManagerPolicy: static, reservedSystemCPUs: '"+reserved+"'}"), 0o600))
	c.up("--kubelet-config", settings)
	try(whole, "", corev1.PodQOSGuaranteed, true)
	try(part, "", corev1.PodQOSGuaranteed, false)
	try("resources: {limits: {cpu: 1}}", "", corev1.PodQOSBurstable, false)
}

package oci

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/meter"
)

const (
	mebibyte = 1 << 20
	waiting  = "echo up then sleep"
)

// sized gives a Pod's container resources in YAML, and makes the Pod Burstable.
func sized(t testing.TB, pod *corev1.Pod, resources string) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Status.QOSClass, pod.Spec.Containers[0].Resources = corev1.PodQOSBurstable, corev1.ResourceRequirements{}
	check(t, yaml.UnmarshalStrict([]byte("{"+resources+"}"), &pod.Spec.Containers[0].Resources))
	return pod
}

// configure restarts the runtime with other settings.
func (n *node) configure(change func(*runtime.Settings)) {
	change(&n.config.Settings)
	n.reopen()
}

func (n *node) groups(c runtime.Container) (pod, own cgroup.Group) {
	found := n.container(c.ID)
	return n.cgroups.pod(found.sandbox), n.cgroups.container(found)
}

// expectShares allows for the coarser scale of v2.
func expectShares(t *testing.T, group cgroup.Group, want int64) {
	t.Helper()
	if got := group.Shares(); got != want && (!group.Unified() || max(got-want, want-got) > 40) {
		t.Errorf("%s has %d shares, want %d", group[0].Path, got, want)
	}
}

func TestWeightsFollowPodsAcrossARestart(t *testing.T) {
	n := newNode(t)
	n.configure(func(s *runtime.Settings) { s.AllPods.Millicores, s.AllPods.MemoryBytes = 3000, 512*mebibyte })
	first, idle := sized(t, newPod(waiting), "requests: {cpu: 500m}"), newPod(waiting)
	idle.Status.QOSClass = corev1.PodQOSBestEffort
	root := n.cgroups.node()
	c := n.start(first)
	expect(t, read(t, fmt.Sprintf("/proc/%d/cgroup", n.pid(c))), "/burstable/pod"+string(first.UID)+"/")
	expect(t, read(t, fmt.Sprintf("/proc/%d/oom_score_adj", n.pid(n.start(idle)))), "1000")
	expectShares(t, root, 3072)
	expectShares(t, root.Child("besteffort"), 2)
	expectShares(t, root.Child("burstable"), 512)
	if limit := root.MemoryLimit(); limit != 512*mebibyte {
		t.Errorf("all Pods may have %d bytes", limit)
	}

	n.configure(func(s *runtime.Settings) { s.AllPods.MemoryBytes = 0 })
	n.start(sized(t, newPod(waiting), "requests: {cpu: 2}"))
	expectShares(t, root.Child("burstable"), 2560)
	check(t, n.StopSandbox(t.Context(), first.UID))
	expectShares(t, root.Child("burstable"), 2048)
	if pods := root.Child("burstable").Children(); len(pods) != 1 || root.MemoryLimit() != 0 {
		t.Errorf("left are %v, under a limit of %d", pods, root.MemoryLimit())
	}
}

func TestResize(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		pod := sized(t, newPod("allocate 20 then "+waiting), "requests: {cpu: 250m}, limits: {cpu: 1, memory: 64Mi}")
		c := n.startReady(pod)
		whole, own := n.groups(c)
		has := func(shares int64, quota time.Duration, mebibytes int64) {
			t.Helper()
			n.exec(c, "exit 0")
			for _, group := range []cgroup.Group{whole, own} {
				expectShares(t, group, shares)
				if group.Quota() != quota || group.MemoryLimit() != mebibytes*mebibyte {
					t.Errorf("%s has %v and %d bytes", group[0].Path, group.Quota(), group.MemoryLimit())
				}
			}
			expectShares(t, n.cgroups.node().Child("burstable"), shares)
		}
		check(t, n.Resize(t.Context(), sized(t, pod, "requests: {cpu: 1}, limits: {cpu: 2, memory: 128Mi}")))
		has(1024, 200*time.Millisecond, 128)
		check(t, n.Resize(t.Context(), sized(t, pod, "requests: {cpu: 500m}, limits: {cpu: 900m, memory: 56Mi}")))
		has(512, 90*time.Millisecond, 56)
		err := n.Resize(t.Context(), sized(t, pod, "limits: {cpu: 3, memory: 8Mi}"))
		expect(t, fmt.Sprint(err), "cannot decrease memory limits: ", `attempting to set container "main" memory limit (8388608) below current usage`)
		has(512, 90*time.Millisecond, 56)
	})
}

func TestCommandsHaveTheirContainersOOMScore(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		var output strings.Builder
		_, err := n.Exec(t.Context(), n.start(newPod(waiting)).ID, strings.Fields("app cat then cat /proc/self/oom_score_adj"),
			runtime.Streams{Stdin: strings.NewReader("score "), Stdout: &output})
		check(t, err)
		expect(t, output.String(), "score 1000")
	})
}

func TestPin(t *testing.T) {
	cores, err := meter.Cores()
	check(t, err)
	cpus := slices.Concat(cores...)
	first, last := strconv.Itoa(cpus[0]), strconv.Itoa(cpus[len(cpus)-1])
	eachEngine(t, func(t *testing.T, n *node) {
		c := n.start(newPod(waiting), func(spec *runtime.ContainerSpec) { spec.CPUs = last })
		status := fmt.Sprintf("/proc/%d/status", n.pid(c))
		expect(t, read(t, status), "Cpus_allowed_list:\t"+last+"\n")
		check(t, n.Pin(t.Context(), c.ID, first))
		inside, _ := n.exec(c, "cat /proc/self/status")
		for _, got := range []string{inside, read(t, status)} {
			expect(t, got, "Cpus_allowed_list:\t"+first+"\n")
		}
	})
}

func TestTaskLimitAndSwap(t *testing.T) {
	n := newNode(t)
	for _, limited := range []bool{false, true} {
		n.configure(func(s *runtime.Settings) { s.PodTasks, s.LimitedSwap, s.SingleProcessOOMKill = 77, limited, limited })
		whole, own := n.groups(n.start(sized(t, newPod(waiting), "requests: {memory: 32Mi}, limits: {memory: 64Mi}")))
		if got := whole.Number("pids.max"); got != 77 {
			t.Errorf("the Pod may have %d tasks", got)
		}
		if !own.Unified() {
			if got := own.Read("memory.swappiness"); got != "0" {
				t.Errorf("its swappiness is %s", got)
			}
			continue
		}
		if swap := own.Number("memory.swap.max"); swap > 0 != (limited && meter.Memory()["SwapTotal"] > 0) {
			t.Errorf("with LimitedSwap %v it may swap %d bytes", limited, swap)
		}
		if together := own.Number("memory.oom.group") == 1; together == limited {
			t.Errorf("with SingleProcessOOMKill %v its processes die together: %v", limited, together)
		}
	}
}

func TestHugePagesAreLimitedOrRefused(t *testing.T) {
	n := newNode(t)
	pod := sized(t, newPod(waiting), "requests: {hugepages-2Mi: 4Mi}, limits: {hugepages-2Mi: 4Mi}")
	if !n.cgroups.base.Has("hugetlb") {
		_, err := n.StartSandbox(t.Context(), sandboxSpec(pod))
		expect(t, fmt.Sprint(err), "the hugetlb cgroup controller is not available")
		return
	}
	whole, own := n.groups(n.start(pod))
	_, other := n.groups(n.start(newPod(waiting)))
	file := map[bool]string{true: "hugetlb.2MB.max", false: "hugetlb.2MB.limit_in_bytes"}[own.Unified()]
	expect(t, strings.Join([]string{whole.Read(file), own.Read(file), other.Read(file)}, " "), "4194304 4194304 0")
}

func TestAPodGetsBackACgroupThatWasPruned(t *testing.T) {
	n := newNode(t)
	pod := sized(t, newPod("exit 0"), "limits: {memory: 64Mi}")
	c := n.start(pod)
	n.wait(c)
	whole, _ := n.groups(c)
	check(t, n.RemoveContainer(t.Context(), c.ID))
	check(t, n.cgroups.node().Remove())
	n.reopen()
	n.output(pod)
	if whole.MemoryLimit() != 64*mebibyte {
		t.Errorf("the Pod may have %d bytes", whole.MemoryLimit())
	}
}

func TestUsage(t *testing.T) {
	n := newNode(t)
	pod := newPod("allocate 30 then write /tmp/file text then " + waiting)
	c := n.startReady(pod)
	used, err := n.PodUsage(t.Context(), pod.UID, true)
	check(t, err)
	if len(used.Containers) != 1 {
		t.Fatalf("got %+v", used)
	}
	machine, err := n.NodeUsage(t.Context())
	check(t, err)
	own := used.Containers[0]
	for name, usage := range map[string]runtime.Usage{"container": own.Usage, "Pod": used.Usage, "Pods": machine.Pods, "node": machine.Usage} {
		if usage.WorkingSet < 25*mebibyte || usage.RSS < 25*mebibyte || usage.Memory < usage.WorkingSet || usage.CPU <= 0 || usage.Tasks < 1 || usage.PageFaults == 0 {
			t.Errorf("the %s uses %+v", name, usage)
		}
	}
	if own.ID != c.ID || own.Layer.Bytes == 0 || own.Logs.Inodes != 1 {
		t.Errorf("the container: %+v", own)
	}
	if machine.MemoryCapacity <= machine.WorkingSet || machine.MaxTasks <= machine.Tasks || machine.Disk.Available <= 0 || machine.StartedAt.After(c.StartedAt) {
		t.Errorf("the node: %+v", machine)
	}
	check(t, n.StopSandbox(t.Context(), pod.UID))
	if used, err := n.PodUsage(t.Context(), pod.UID, true); err != nil || used.Memory != 0 || used.Containers != nil {
		t.Errorf("once stopped: %+v, %v", used, err)
	}
}

// BenchmarkNodeUsage times what an idle node does every few seconds.
func BenchmarkNodeUsage(b *testing.B) {
	n := newNode(b)
	n.start(newPod(waiting))
	for b.Loop() {
		_, err := n.NodeUsage(b.Context())
		check(b, err)
	}
}

// BenchmarkPodCgroup times what the tree adds to the start of a Pod.
func BenchmarkPodCgroup(b *testing.B) {
	tree, pod := newNode(b).cgroups.tree, sized(b, newPod(""), "requests: {cpu: 100m}, limits: {cpu: 1, memory: 64Mi}")
	check(b, tree.Prepare())
	for b.Loop() {
		check(b, tree.AddPod(pod))
		b.StopTimer()
		check(b, tree.RemovePod(pod.UID, pod.Status.QOSClass))
		b.StartTimer()
	}
}

package qos

import (
	"cmp"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/meter"
)

const burstable, bestEffort, podPrefix = "burstable", "besteffort", "pod"

var classDirs = map[corev1.PodQOSClass]string{corev1.PodQOSBurstable: burstable, corev1.PodQOSBestEffort: bestEffort}

// Path is the place of a Pod's group below the tree's root.
func Path(pod types.UID, class corev1.PodQOSClass) string {
	return path.Join(classDirs[class], podPrefix+string(pod))
}

// Tree is the cgroups of a node's Pods. All its state can be read back from the kernel, so a
// new Tree takes over from an earlier one.
type Tree struct {
	// Root holds all Pods.
	Root cgroup.Group
	// Policy is that of this machine.
	Policy func() Policy

	base cgroup.Group

	mu sync.Mutex
	// weights has the shares of each Burstable Pod. It is nil until the tree is prepared.
	weights map[types.UID]int64
}

// NewTree names a tree below base. Nothing is made before the first Pod.
func NewTree(base cgroup.Group, name string, settings runtime.Settings) *Tree {
	return &Tree{Root: base.Child(name), base: base, Policy: sync.OnceValue(func() Policy {
		machine := meter.Memory()
		policy := Policy{Settings: settings, Memory: machine["MemTotal"], PageSizes: slices.Sorted(maps.Keys(meter.HugePages()))}
		if base.Unified() { // v1 cannot limit swap by itself.
			policy.Swap = machine["SwapTotal"]
		}
		return policy
	})}
}

// Group names a Pod's group. Those of its containers are children of it, named by their IDs.
func (t *Tree) Group(pod types.UID, class corev1.PodQOSClass) cgroup.Group {
	return t.Root.Child(Path(pod, class))
}

// Prepare makes the groups above the Pods, or brings those that are there in line with the
// settings. AddPod calls it.
func (t *Tree) Prepare() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.weights != nil {
		return nil
	}
	t.base.Obtain()
	if err := cmp.Or(t.Root.Create(), t.base.Delegate(), t.Root.Delegate(), t.limitRoot()); err != nil {
		return err
	}
	for _, name := range []string{burstable, bestEffort} {
		class := t.Root.Child(name)
		if err := cmp.Or(class.Create(), class.Delegate()); err != nil {
			return err
		}
	}
	if err := t.Root.Child(bestEffort).SetShares(cgroup.MinShares); err != nil {
		return err
	}
	t.weights = map[types.UID]int64{}
	for _, name := range t.Root.Child(burstable).Children() {
		t.weights[types.UID(strings.TrimPrefix(name, podPrefix))] = t.Root.Child(burstable).Child(name).Shares()
	}
	return t.balance()
}

func (t *Tree) limitRoot() error {
	policy := t.Policy()
	all, swap := policy.AllPods, new(int64(0))
	if policy.LimitedSwap {
		swap = nil
	}
	if all.Millicores > 0 {
		if err := t.Root.SetShares(shares(all.Millicores)); err != nil {
			return err
		}
	}
	// Pods that already use more are for eviction to deal with, not the kernel.
	if all.MemoryBytes == 0 || all.MemoryBytes > t.Root.Memory() {
		if err := t.Root.SetMemory(all.MemoryBytes, swap); err != nil {
			return err
		}
	}
	if t.Root.Has("pids") {
		if err := t.Root.SetTasks(all.Tasks); err != nil {
			return err
		}
	}
	return t.Root.AvoidSwap()
}

// balance gives the Burstable Pods together the sum of their weights. It is called with mu held.
func (t *Tree) balance() error {
	var sum int64
	for _, weight := range t.weights {
		if weight > cgroup.MinShares { // That stands for no request.
			sum += weight
		}
	}
	return t.Root.Child(burstable).SetShares(sum)
}

// weigh notes a Pod's shares, which are zero once it is gone.
func (t *Tree) weigh(pod types.UID, class corev1.PodQOSClass, shares int64) error {
	if class != corev1.PodQOSBurstable {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.weights == nil {
		return nil
	}
	if t.weights[pod] = shares; shares == 0 {
		delete(t.weights, pod)
	}
	return t.balance()
}

// AddPod makes a Pod's group and gives it its limits. After a failure, call RemovePod.
func (t *Tree) AddPod(pod *corev1.Pod) error {
	if err := t.Prepare(); err != nil {
		return err
	}
	group, limits := t.Group(pod.UID, pod.Status.QOSClass), t.Policy().Pod(pod)
	if err := group.Create(); err != nil {
		return err
	}
	return cmp.Or(group.Limit(limits), group.Delegate(), t.weigh(pod.UID, pod.Status.QOSClass, limits.Shares))
}

// Admit readies a Pod's group for a container, and returns that container's limits and OOM score.
func (t *Tree) Admit(spec runtime.ContainerSpec) (limits cgroup.Limits, oomScore int, err error) {
	group := t.Group(spec.Pod.UID, spec.Pod.Status.QOSClass)
	// When a unit stops, systemd removes the groups below it that happen to be empty.
	if !group.Only("memory").Exists() {
		err = t.AddPod(spec.Pod)
	}
	if err == nil && ownsCPUs(spec) {
		err = group.SetQuota(0, 0)
	}
	return t.Policy().Container(spec), max(t.Policy().OOMScore(spec.Pod, spec.Container), lowestScore()), err
}

// lowestScore is our own unless we have a privilege that a Proa inside a container may lack.
var lowestScore = sync.OnceValue(func() int {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	if err == nil && sets[0].Effective&(1<<unix.CAP_SYS_RESOURCE) != 0 {
		return -1000
	}
	text, _ := os.ReadFile("/proc/self/oom_score_adj")
	own, _ := strconv.Atoi(strings.TrimSpace(string(text))) // Unreadable counts as 0.
	return own
})

// RemovePod kills what is in a Pod's group and removes it, if it is there.
func (t *Tree) RemovePod(pod types.UID, class corev1.PodQOSClass) error {
	if err := t.Group(pod, class).Remove(); err != nil {
		return err
	}
	return t.weigh(pod, class, 0)
}

// Remove kills every Pod, removes the tree and undoes what it did to its base.
func (t *Tree) Remove() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.weights = nil
	return cmp.Or(t.Root.Remove(), t.base.Release())
}

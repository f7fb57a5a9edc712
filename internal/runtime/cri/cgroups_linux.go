package cri

import (
	"errors"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/godbus/dbus/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/meter"
	"github.com/proa-project/proa/internal/runtime/qos"
)

// cgroups places a node's Pods. Their tree is at the top of the hierarchy, since a runtime takes
// one absolute path for all controllers. The runtime makes the groups of containers.
//
// With the systemd driver the tree is slices, which systemd makes on demand and which carry no limits.
type cgroups struct {
	top     cgroup.Group
	name    string
	systemd bool
	tree    *qos.Tree
	meter   meter.Meter
	hasSwap bool
}

func openCgroups(config Config, systemd bool) (*cgroups, error) {
	top, err := cgroup.Current()
	if err != nil {
		return nil, err
	}
	for i := range top {
		top[i].Path = "/"
	}
	name := "proa-" + config.ID
	return &cgroups{top: top, name: name, systemd: systemd, tree: qos.NewTree(top, name, config.Settings), hasSwap: meter.Memory()["SwapTotal"] > 0}, nil
}

func (c *cgroups) prepare(log *slog.Logger) error {
	switch {
	case c.systemd && c.tree.Policy().PodTasks > 0:
		return errors.New("podPidsLimit cannot be enforced on a runtime with the systemd cgroup driver: leave it out, or give the runtime the cgroupfs driver")
	case c.systemd:
		log.Warn("the runtime has the systemd cgroup driver: each container has its limits, but a Pod, a QoS class and all Pods together have neither limits nor CPU weights")
	case c.tree.Root.Exists():
		return c.tree.Prepare()
	}
	return nil
}

// place returns the path of a group, given its names from the top down.
func (c *cgroups) place(names ...string) string {
	if !c.systemd {
		return "/" + path.Join(names...)
	}
	// A slice's name is that of its parent, a dash, and its own.
	var place, unit string
	for _, name := range names {
		unit += strings.ReplaceAll(name, "-", "_")
		place += "/" + unit + ".slice"
		unit += "-"
	}
	return place
}

func (c *cgroups) podPath(pod types.UID, class corev1.PodQOSClass) string {
	return c.place(strings.Split(c.name+"/"+qos.Path(pod, class), "/")...)
}

func (c *cgroups) node() cgroup.Group { return c.top.Child(c.place(c.name)) }

func (c *cgroups) pod(s *sandbox) cgroup.Group { return c.top.Child(c.podPath(s.uid, s.QOS)) }

// leaf returns the name of a container's group, in which each runtime and driver wraps its ID differently.
func (c *cgroups) leaf(of *container) string {
	for _, name := range c.pod(of.sandbox).Children() {
		if strings.Contains(name, of.id()) && !strings.Contains(name, "conmon") {
			return name
		}
	}
	return of.id()
}

func (c *cgroups) container(of *container) cgroup.Group { return c.pod(of.sandbox).Child(c.leaf(of)) }

func (c *cgroups) addPod(pod *corev1.Pod) error {
	if !c.systemd {
		return c.tree.AddPod(pod)
	}
	if whole := pod.Spec.Resources; whole != nil && len(whole.Limits) > 0 && len(pod.Spec.Containers)+len(pod.Spec.InitContainers) > 1 {
		return errors.New("limits that a Pod's containers share cannot be enforced on a runtime with the systemd cgroup driver: give each container its own")
	}
	return nil
}

func (c *cgroups) admit(spec runtime.ContainerSpec) (limits cgroup.Limits, oomScore int, err error) {
	if c.systemd {
		return c.tree.Policy().Container(spec), c.tree.Policy().OOMScore(spec.Pod, spec.Container), nil
	}
	return c.tree.Admit(spec)
}

func (c *cgroups) removePod(pod types.UID, class corev1.PodQOSClass) error {
	if c.meter.Forget(pod); c.systemd {
		return c.stopSlice(c.podPath(pod, class))
	}
	return c.tree.RemovePod(pod, class)
}

func (c *cgroups) remove() error {
	if c.systemd {
		return c.stopSlice(c.place(c.name))
	}
	return c.tree.Remove()
}

// stopSlice has systemd remove an empty slice, which it would otherwise keep until a reboot.
func (c *cgroups) stopSlice(place string) error {
	if !c.top.Child(place).Exists() {
		return nil
	}
	bus, err := dbus.ConnectSystemBus()
	if err != nil {
		return c.top.Child(place).Remove()
	}
	defer func() { _ = bus.Close() }()
	systemd := bus.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1")
	if systemd.Call("org.freedesktop.systemd1.Manager.StopUnit", 0, path.Base(place), "replace").Err != nil {
		return c.top.Child(place).Remove()
	}
	return nil
}

// resources states limits in the runtime's terms.
func (c *cgroups) resources(l cgroup.Limits) *api.LinuxContainerResources {
	resources := &api.LinuxContainerResources{
		CpuShares: l.Shares, CpuPeriod: l.Period.Microseconds(), CpuQuota: l.Quota.Microseconds(), CpusetCpus: l.CPUs,
		MemoryLimitInBytes: l.Memory, Unified: map[string]string{},
	}
	for _, size := range slices.Sorted(maps.Keys(l.HugePages)) {
		resources.HugepageLimits = append(resources.HugepageLimits, &api.HugepageLimit{PageSize: size, Limit: uint64(l.HugePages[size])})
	}
	if l.KillTogether && c.top.Unified() {
		resources.Unified["memory.oom.group"] = "1"
	}
	// Some runtimes set the second limit by themselves, and then refuse to raise the first alone.
	if l.Swap != nil && l.Memory > 0 && (c.top.Unified() || c.top.Read("memory.memsw.limit_in_bytes") != "") {
		resources.MemorySwapLimitInBytes = l.Memory + *l.Swap
	}
	if l.Swap != nil && c.hasSwap && c.top.Unified() {
		resources.Unified["memory.swap.max"] = strconv.FormatInt(*l.Swap, 10)
	}
	return resources
}

// Cgroup returns the group of a Pod's processes, or nil if it has none.
func (r *Runtime) Cgroup(pod types.UID) cgroup.Group {
	if s, _ := r.sandbox(pod); s != nil {
		return r.cgroups.pod(s)
	}
	return nil
}

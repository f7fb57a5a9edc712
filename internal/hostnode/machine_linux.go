package hostnode

import (
	"fmt"
	"os"
	goruntime "runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/meter"
)

// measure fills in what a node has that gets one of some shares of the machine.
func measure(config *node.Config, dir string, shares int) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return err
	}
	own, err := cgroup.Current()
	if err != nil {
		return err
	}
	bytes := func(n int64) resource.Quantity {
		return *resource.NewQuantity(n/int64(shares)&^1023, resource.BinarySI)
	}
	config.Capacity = corev1.ResourceList{
		corev1.ResourceCPU:              *resource.NewMilliQuantity(int64(goruntime.NumCPU()*1000/shares), resource.DecimalSI),
		corev1.ResourceMemory:           bytes(meter.MemoryCapacity(own)),
		corev1.ResourceEphemeralStorage: bytes(int64(disk.Blocks) * int64(disk.Bsize)), //nolint:unconvert // narrower on some processors
		corev1.ResourcePods:             *resource.NewQuantity(config.Settings.MaxPods, resource.DecimalSI),
	}
	for size, pool := range meter.HugePages() {
		config.Capacity[corev1.ResourceName(corev1.ResourceHugePagesPrefix+resource.NewQuantity(size, resource.BinarySI).String())] = bytes(pool / size / int64(shares) * size * int64(shares))
	}
	if swap := meter.Memory()["SwapTotal"]; swap > 0 {
		config.Info.Swap = &corev1.NodeSwapStatus{Capacity: &swap}
	}
	if !config.Settings.StaticCPUs {
		return nil
	}
	if config.Cores, err = meter.Cores(); err != nil {
		return err
	}
	if has := cpuset.New(slices.Concat(config.Cores...)...); !config.Settings.ReservedCPUs.IsSubsetOf(has) {
		return fmt.Errorf("reservedSystemCPUs is %v, but this machine has only the CPUs %v", config.Settings.ReservedCPUs, has)
	}
	return nil
}

// enforced returns the runtime's settings, with what is not reserved as the bound on all Pods.
func enforced(settings *kubeletconfig.Settings, capacity corev1.ResourceList) runtime.Settings {
	s, reserved := settings.Runtime, settings.Reserved
	if !settings.BoundPods {
		return s
	}
	s.AllPods.Millicores = max(capacity.Cpu().MilliValue()-reserved.Cpu().MilliValue(), 1)
	s.AllPods.MemoryBytes = max(capacity.Memory().Value()-reserved.Memory().Value(), 1)
	if tasks := reserved[kubeletconfig.Tasks]; !tasks.IsZero() {
		all, _ := strconv.ParseInt(textOf("/proc/sys/kernel/pid_max"), 10, 64)
		s.AllPods.Tasks = max(all-tasks.Value(), 0)
	}
	return s
}

// textOf returns "" for a file that this host lacks, since all that are read here are optional.
func textOf(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

func systemInfo() corev1.NodeSystemInfo {
	info := corev1.NodeSystemInfo{
		OperatingSystem: goruntime.GOOS, Architecture: goruntime.GOARCH,
		MachineID: textOf("/etc/machine-id"), BootID: textOf("/proc/sys/kernel/random/boot_id"),
		KernelVersion: textOf("/proc/sys/kernel/osrelease"),
	}
	for line := range strings.Lines(textOf("/etc/os-release")) {
		if name, is := strings.CutPrefix(line, "PRETTY_NAME="); is {
			info.OSImage = strings.Trim(name, "\"\n")
		}
	}
	return info
}

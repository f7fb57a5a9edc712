package oci

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

// The kernel's bounds on CPU weights, and on quotas in microseconds.
const (
	minShares, maxShares = 2, 1 << 18
	cpuPeriod, minQuota  = 100_000, 1000
)

func resources(wanted corev1.ResourceRequirements, node cgroup.Group) *specs.LinuxResources {
	shares := min(max(wanted.Requests.Cpu().MilliValue()*1024/1000, minShares), maxShares)
	limits := &specs.LinuxResources{CPU: &specs.LinuxCPU{Shares: new(uint64(shares))}}
	if milli := wanted.Limits.Cpu().MilliValue(); milli > 0 {
		limits.CPU.Period = new(uint64(cpuPeriod))
		limits.CPU.Quota = new(max(milli*cpuPeriod/1000, minQuota))
	}
	if bytes := wanted.Limits.Memory().Value(); bytes > 0 {
		limits.Memory = &specs.LinuxMemory{Limit: &bytes}
		if node.LimitsSwap() {
			limits.Memory.Swap = &bytes // It counts memory and swap together, so: no swap.
		}
		if node.Unified() {
			limits.Unified = map[string]string{"memory.oom.group": "1"}
		}
	}
	return limits
}

// oomScore orders containers for the kernel to kill when the whole machine is out of
// memory: first those that asked for least.
func oomScore(pod *corev1.Pod, container *corev1.Container) *int {
	score := 1000
	var machine unix.Sysinfo_t
	request := container.Resources.Requests.Memory().Value()
	switch {
	case pod.Status.QOSClass == corev1.PodQOSGuaranteed:
		score = -997
	case pod.Status.QOSClass == corev1.PodQOSBurstable && unix.Sysinfo(&machine) == nil:
		share := float64(request) / (float64(machine.Totalram) * float64(machine.Unit))
		score = min(max(1000-int(1000*min(share, 1)), 3), 999)
	}
	// Going below our own score takes a privilege that a Proa inside a container may lack.
	if !hasCapability(unix.CAP_SYS_RESOURCE) {
		text, _ := os.ReadFile("/proc/self/oom_score_adj")
		own, _ := strconv.Atoi(strings.TrimSpace(string(text))) // Unreadable counts as 0.
		score = max(score, own)
	}
	return &score
}

// limit puts a container's cgroup and resources in its specification, beside the device rules.
func (r *Runtime) limit(c *container, spec runtime.ContainerSpec, config *specs.Spec) error {
	if err := r.cgroups.prepare(); err != nil {
		return err
	}
	limits := resources(spec.Container.Resources, r.cgroups.node())
	limits.Devices = config.Linux.Resources.Devices
	config.Process.OOMScoreAdj = oomScore(spec.Pod, spec.Container)
	config.Linux.Resources, config.Linux.CgroupsPath = limits, r.cgroups.specPath(c)
	if !c.Engine.OwnCgroups {
		return nil
	}
	group := r.cgroups.container(c).Legacy()
	if err := group.Create(); err != nil {
		return err
	}
	config.Linux.Resources, config.Linux.CgroupsPath = nil, ""
	return group.Limit(limits)
}

// limitPod makes the cgroup of a Pod, and unlimitPod removes it if it is there.
func (r *Runtime) limitPod(*sandbox, *corev1.Pod) error { return nil }

func (r *Runtime) unlimitPod(*sandbox) error { return nil }

// Resize implements runtime.Runtime.
func (r *Runtime) Resize(context.Context, *corev1.Pod) error { return errors.ErrUnsupported }

// Pin implements runtime.Runtime.
func (r *Runtime) Pin(context.Context, string, string) error { return errors.ErrUnsupported }

// NodeUsage implements runtime.Meter.
func (r *Runtime) NodeUsage(context.Context) (runtime.NodeUsage, error) {
	return runtime.NodeUsage{}, nil
}

// PodUsage implements runtime.Meter.
func (r *Runtime) PodUsage(context.Context, types.UID, bool) (runtime.PodUsage, error) {
	return runtime.PodUsage{}, nil
}

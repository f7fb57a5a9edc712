package qos

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	totals "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/wire"
)

const (
	// The kernel's bounds on a quota.
	minQuota, maxQuota = time.Millisecond, (1<<44 - 1) * time.Microsecond

	protectedScore, expendableScore = -997, 1000
	criticalPriority                = 2_000_000_000
)

// Policy decides the limits of Pods and containers on one machine.
type Policy struct {
	runtime.Settings
	// Memory is the machine's, in bytes, and Swap the part of its swap that Pods can share.
	Memory, Swap int64
	// PageSizes lists those of its huge pages, in bytes.
	PageSizes []int64
}

func shares(millicores int64) int64 {
	return min(max(min(millicores, 1000*cgroup.MaxShares)*1024/1000, cgroup.MinShares), cgroup.MaxShares)
}

func (p Policy) quota(millicores int64) time.Duration {
	if millicores <= 0 || p.CPUPeriod <= 0 {
		return 0
	}
	microseconds := float64(millicores) * float64(p.CPUPeriod.Microseconds()) / 1000
	return max(time.Duration(min(microseconds, float64(maxQuota.Microseconds())))*time.Microsecond, minQuota)
}

// podLevel returns the resources that a Pod states for itself as a whole.
func podLevel(pod *corev1.Pod) *corev1.ResourceRequirements {
	return cmp.Or(pod.Spec.Resources, &corev1.ResourceRequirements{})
}

func has(list corev1.ResourceList, name corev1.ResourceName) bool {
	amount := list[name]
	return !amount.IsZero()
}

// Pod returns the limits of a Pod's own group, overhead included.
func (p Policy) Pod(pod *corev1.Pod) cgroup.Limits {
	requests, limits := totals.PodRequests(pod, totals.PodResourcesOptions{}), totals.PodLimits(pod, totals.PodResourcesOptions{})
	l := cgroup.Limits{Shares: cgroup.MinShares, Period: p.CPUPeriod, Tasks: max(p.PodTasks, 0), HugePages: p.hugePages(requests)}
	if pod.Status.QOSClass != corev1.PodQOSBestEffort {
		l.Shares = shares(requests.Cpu().MilliValue())
	}
	if bounded(pod, corev1.ResourceCPU) {
		l.Quota = p.quota(limits.Cpu().MilliValue())
	}
	if bounded(pod, corev1.ResourceMemory) {
		l.Memory = limits.Memory().Value()
	}
	return l
}

// bounded reports whether a Pod's limits leave no container free to take any amount.
func bounded(pod *corev1.Pod, name corev1.ResourceName) bool {
	free := func(c corev1.Container) bool { return !has(c.Resources.Limits, name) }
	return has(podLevel(pod).Limits, name) ||
		!slices.ContainsFunc(pod.Spec.Containers, free) && !slices.ContainsFunc(pod.Spec.InitContainers, free)
}

// Container returns the limits of a container. Where it has none of its own, it has the Pod's.
func (p Policy) Container(spec runtime.ContainerSpec) cgroup.Limits {
	own, limits := spec.Container.Resources, corev1.ResourceList{}
	for _, list := range []corev1.ResourceList{podLevel(spec.Pod).Limits, own.Limits} {
		for name, amount := range list {
			if !amount.IsZero() {
				limits[name] = amount
			}
		}
	}
	request, stated := own.Requests[corev1.ResourceCPU]
	if !stated {
		request = limits[corev1.ResourceCPU]
	}
	l := cgroup.Limits{
		Shares: shares(request.MilliValue()), Period: p.CPUPeriod, CPUs: spec.CPUs, HugePages: p.hugePages(limits),
		Memory: limits.Memory().Value(), Swap: new(p.swap(spec.Pod, own)), KillTogether: !p.SingleProcessOOMKill,
	}
	if !ownsCPUs(spec) {
		l.Quota = p.quota(limits.Cpu().MilliValue())
	}
	return l
}

// ownsCPUs reports whether a container has CPUs to itself, where a quota could only get in its way.
func ownsCPUs(spec runtime.ContainerSpec) bool {
	millicores := spec.Container.Resources.Requests.Cpu().MilliValue()
	return spec.CPUs != "" && spec.Pod.Status.QOSClass == corev1.PodQOSGuaranteed && millicores > 0 && millicores%1000 == 0 &&
		!totals.IsPodLevelResourcesSet(spec.Pod)
}

func (p Policy) swap(pod *corev1.Pod, own corev1.ResourceRequirements) int64 {
	request := own.Requests.Memory().Value()
	if !p.LimitedSwap || pod.Status.QOSClass != corev1.PodQOSBurstable || critical(pod) || request == own.Limits.Memory().Value() || request > p.Memory {
		return 0
	}
	return int64(float64(request) / float64(p.Memory) * float64(p.Swap))
}

func critical(pod *corev1.Pod) bool {
	source, sourced := pod.Annotations["kubernetes.io/config.source"]
	return sourced && source != "api" || pod.Spec.Priority != nil && *pod.Spec.Priority >= criticalPriority
}

// hugePages allows what a list names, and no pages of the machine's other sizes.
func (p Policy) hugePages(list corev1.ResourceList) map[string]int64 {
	allowed := map[string]int64{}
	for _, size := range p.PageSizes {
		allowed[pageName(size)] = 0
	}
	for name, amount := range list {
		if text, is := strings.CutPrefix(string(name), corev1.ResourceHugePagesPrefix); is {
			if size, err := wire.ParseQuantity(text); err == nil {
				allowed[pageName(size.Value())] = amount.Value()
			}
		}
	}
	return allowed
}

// pageName spells a size as the kernel's file names do.
func pageName(bytes int64) string {
	switch {
	case bytes >= 1<<30:
		return fmt.Sprintf("%dGB", bytes>>30)
	case bytes >= 1<<20:
		return fmt.Sprintf("%dMB", bytes>>20)
	}
	return fmt.Sprintf("%dKB", bytes>>10)
}

// OOMScore orders containers for the kernel to kill when the whole machine is out of memory:
// first those that asked for least.
func (p Policy) OOMScore(pod *corev1.Pod, c *corev1.Container) int {
	switch {
	case pod.Status.QOSClass == corev1.PodQOSGuaranteed, pod.Spec.PriorityClassName == "system-node-critical" && critical(pod):
		return protectedScore
	case pod.Status.QOSClass != corev1.PodQOSBurstable:
		return expendableScore
	}
	requested := func(c corev1.Container) int64 { return c.Resources.Requests.Memory().Value() }
	request := requested(*c)
	sidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways &&
		slices.ContainsFunc(pod.Spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name })
	if sidecar { // It must not go before any of the containers that it serves.
		least := slices.MinFunc(pod.Spec.Containers, func(a, b corev1.Container) int { return cmp.Compare(requested(a), requested(b)) })
		request = max(request, requested(least))
	}
	if whole := podLevel(pod).Requests.Memory().Value(); whole > 0 { // What no container claims is split evenly.
		claimed := totals.AggregateContainerRequests(pod, totals.PodResourcesOptions{})
		request += (whole - claimed.Memory().Value()) / int64(len(pod.Spec.Containers)+len(pod.Spec.InitContainers))
	}
	score := expendableScore - int(1000*min(request, p.Memory)/p.Memory)
	return min(max(score, expendableScore+protectedScore), expendableScore-1)
}

package kubeletconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/proa-project/proa/internal/node/eviction"
	"github.com/proa-project/proa/internal/node/images"
	"github.com/proa-project/proa/internal/runtime"
)

const (
	longestRestartPeriod = 5 * time.Minute
	// CriticalPriority is that of the system's own Pods.
	CriticalPriority = 2_000_000_000
)

var (
	verifications = []string{"NeverVerifyPreloadedImages", "NeverVerify", "NeverVerifyAllowlistedImages", "AlwaysVerify"}
	defaultHard   = map[string]string{
		"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%", "imagefs.available": "15%", "imagefs.inodesFree": "5%",
	}
	// namespacedSysctls begin the names that the kernel keeps apart for each Pod.
	namespacedSysctls = []string{"kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.", "net."}
)

// faults gathers all that is wrong with a file.
type faults []error

func (f *faults) require(holds bool, field, format string, args ...any) {
	if !holds {
		*f = append(*f, fmt.Errorf(field+": "+format, args...))
	}
}

func (f *faults) oneOf(field, value string, choices ...string) {
	f.require(slices.Contains(choices, value), field, "%q is none of %s", value, strings.Join(choices, ", "))
}

func (f *file) settings() (*Settings, error) {
	f.fill()
	var found faults
	s := &Settings{
		Runtime: f.runtime(&found), Images: f.images(&found), Eviction: f.eviction(&found), Shutdown: f.shutdown(&found),
		RuntimeEndpoint: f.ContainerRuntimeEndpoint, StaticPodPath: f.StaticPodPath, ResolvConf: f.ResolvConf, MaxPods: f.MaxPods,
		Taints: f.RegisterWithTaints, UnsafeSysctls: f.AllowedUnsafeSysctls, MaxRestartPeriod: f.CrashLoopBackOff.MaxContainerRestartPeriod.Duration,
	}
	f.reserve(s, &found)
	found.require(s.MaxPods > 0, "maxPods", "it must be more than 0")
	found.require(s.MaxRestartPeriod >= time.Second && s.MaxRestartPeriod <= longestRestartPeriod,
		"crashLoopBackOff.maxContainerRestartPeriod", "it must be from 1s to 300s")
	for _, pattern := range s.UnsafeSysctls {
		found.require(slices.ContainsFunc(namespacedSysctls, func(prefix string) bool { return strings.HasPrefix(pattern, prefix) }),
			"allowedUnsafeSysctls", "%q would change the whole host: it must begin with one of %s", pattern, strings.Join(namespacedSysctls, ", "))
	}
	return s, errors.Join(found...)
}

func (f *file) runtime(found *faults) runtime.Settings {
	s := runtime.DefaultSettings()
	s.LogDir, s.LogMaxBytes, s.LogMaxFiles = f.PodLogsDir, f.ContainerLogMaxSize.Value(), f.ContainerLogMaxFiles
	s.SeccompDefault, s.SingleProcessOOMKill, s.PodTasks = f.SeccompDefault, f.SingleProcessOOMKill, max(f.PodPidsLimit, 0)
	s.CPUPeriod, s.LimitedSwap = f.CPUCFSQuotaPeriod.Duration, f.MemorySwap.SwapBehavior == "LimitedSwap"
	found.require(s.LogMaxBytes > 0, "containerLogMaxSize", "it must be more than 0")
	found.require(s.LogMaxFiles > 1, "containerLogMaxFiles", "it must be more than 1")
	found.require(s.CPUPeriod >= time.Millisecond && s.CPUPeriod <= time.Second, "cpuCFSQuotaPeriod", "it must be from 1ms to 1s")
	found.oneOf("memorySwap.swapBehavior", f.MemorySwap.SwapBehavior, "NoSwap", "LimitedSwap")
	if !f.CPUCFSQuota {
		s.CPUPeriod = 0
	}
	return s
}

func (f *file) images(found *faults) images.Policy {
	p := images.Policy{
		HighPercent: f.ImageGCHighThresholdPercent, LowPercent: f.ImageGCLowThresholdPercent,
		MinimumAge: f.ImageMinimumGCAge.Duration, MaximumAge: f.ImageMaximumGCAge.Duration,
		Verification: f.ImageVerification, Allowlist: f.ImageAllowlist,
	}
	found.require(0 <= p.LowPercent && p.LowPercent < p.HighPercent && p.HighPercent <= 100,
		"imageGCLowThresholdPercent", "it must be below imageGCHighThresholdPercent, and both from 0 to 100")
	found.require(p.MaximumAge == 0 || p.MaximumAge > p.MinimumAge, "imageMaximumGCAge", "it must be more than imageMinimumGCAge")
	found.oneOf("imagePullCredentialsVerificationPolicy", p.Verification, verifications...)
	return p
}

func (f *file) reserve(s *Settings, found *faults) {
	s.Reserved = corev1.ResourceList{}
	for i, list := range []corev1.ResourceList{f.SystemReserved, f.KubeReserved} {
		field := []string{"systemReserved", "kubeReserved"}[i]
		for _, name := range slices.Sorted(maps.Keys(list)) {
			amount := list[name]
			found.oneOf(field, string(name), "cpu", "memory", "ephemeral-storage", string(Tasks))
			found.require(amount.Sign() >= 0, field, "%s is negative", name)
			amount.Add(s.Reserved[name])
			s.Reserved[name] = amount
		}
	}
	var err error
	s.ReservedCPUs, err = cpuset.Parse(f.ReservedSystemCPUs)
	found.require(err == nil, "reservedSystemCPUs", `%q is not a list such as "0-1,4"`, f.ReservedSystemCPUs)
	if !s.ReservedCPUs.IsEmpty() {
		s.Reserved[corev1.ResourceCPU] = *resource.NewQuantity(int64(s.ReservedCPUs.Size()), resource.DecimalSI)
	}
	for _, part := range f.EnforceNodeAllocatable {
		found.oneOf("enforceNodeAllocatable", part, "pods", "none")
	}
	s.BoundPods, s.StaticCPUs = slices.Contains(f.EnforceNodeAllocatable, "pods"), f.CPUManagerPolicy == "static"
	found.oneOf("cpuManagerPolicy", f.CPUManagerPolicy, "none", "static")
	found.require(!s.StaticCPUs || !s.Reserved.Cpu().IsZero(), "cpuManagerPolicy", "static needs some CPU reserved: set reservedSystemCPUs or kubeReserved")
}

func (f *file) eviction(found *faults) eviction.Policy {
	p := eviction.Policy{Transition: f.EvictionPressureTransitionPeriod.Duration, MaxGraceSeconds: f.EvictionMaxPodGracePeriod}
	hard := f.EvictionHard
	if hard == nil || f.MergeDefaultEvictionSettings {
		hard = maps.Clone(defaultHard)
		maps.Copy(hard, f.EvictionHard)
	}
	amount := func(field, text string) eviction.Amount {
		parsed, err := eviction.ParseAmount(text)
		found.require(err == nil, field, "%v", err)
		return parsed
	}
	for i, amounts := range []map[string]string{hard, f.EvictionSoft} {
		field, soft := []string{"evictionHard", "evictionSoft"}[i], i == 1
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			t := eviction.Threshold{
				Signal: eviction.Signal(name), Free: amount(field, amounts[name]),
				Reclaim: amount("evictionMinimumReclaim", cmp.Or(f.EvictionMinimumReclaim[name], "0")),
			}
			found.require(slices.Contains(eviction.Signals, t.Signal), field, "%q is none of %v", name, eviction.Signals)
			if soft {
				t.Grace = f.EvictionSoftGracePeriod[name].Duration
				found.require(t.Grace > 0, "evictionSoftGracePeriod", "the soft threshold %s needs a grace period", name)
			}
			p.Thresholds = append(p.Thresholds, t)
			if t.Signal == eviction.Memory && slices.Contains(f.EnforceNodeAllocatable, "pods") {
				t.Signal = eviction.PodsMemory
				p.Thresholds = append(p.Thresholds, t)
			}
		}
	}
	return p
}

func (f *file) shutdown(found *faults) []ShutdownStage {
	whole, critical := int64(f.ShutdownGracePeriod.Seconds()), int64(f.ShutdownGracePeriodCriticalPods.Seconds())
	found.require(0 <= critical && critical <= whole, "shutdownGracePeriodCriticalPods", "it must be from 0s to shutdownGracePeriod")
	stages := f.ShutdownGracePeriodByPodPriority
	for _, stage := range stages {
		found.require(stage.Seconds >= 0 && stage.Seconds < 1<<31, "shutdownGracePeriodByPodPriority", "%d is not a number of seconds", stage.Seconds)
	}
	if whole > 0 {
		found.require(len(stages) == 0, "shutdownGracePeriodByPodPriority", "it cannot go with shutdownGracePeriod")
		return []ShutdownStage{{0, whole - critical}, {CriticalPriority, critical}}
	}
	slices.SortFunc(stages, func(a, b ShutdownStage) int { return cmp.Compare(a.Priority, b.Priority) })
	return stages
}

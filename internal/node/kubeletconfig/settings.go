// Package kubeletconfig reads upstream's KubeletConfiguration file.
package kubeletconfig

import (
	"cmp"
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

// Tasks is the name under which processes are reserved.
const Tasks corev1.ResourceName = "pid"

// Settings are how a node behaves.
type Settings struct {
	Runtime  runtime.Settings
	Images   images.Policy
	Eviction eviction.Policy
	// RuntimeEndpoint is the socket of a CRI runtime, or empty for the built-in one.
	RuntimeEndpoint string
	StaticPodPath   string
	ResolvConf      string
	MaxPods         int64
	Taints          []corev1.Taint

	// Reserved is kept from Pods. WholeCapacity offers them what eviction keeps free.
	Reserved      corev1.ResourceList
	WholeCapacity bool
	// BoundPods has the kernel hold the sum of the Pods to what is not reserved.
	BoundPods bool
	// StaticCPUs gives whole CPUs to the containers that qualify, but none of ReservedCPUs.
	StaticCPUs   bool
	ReservedCPUs cpuset.CPUSet

	UnsafeSysctls    []string
	MaxRestartPeriod time.Duration
	// Shutdown is ordered by priority.
	Shutdown []ShutdownStage
}

// ShutdownStage is the time that Pods from some priority up get when the machine shuts down.
type ShutdownStage struct {
	Priority int32 `json:"priority"`
	Seconds  int64 `json:"shutdownGracePeriodSeconds"`
}

// ShutdownDelay is how long all the stages can take.
func (s *Settings) ShutdownDelay() (total time.Duration) {
	for _, stage := range s.Shutdown {
		total += time.Duration(stage.Seconds) * time.Second
	}
	return total
}

// ownDiskPerPercent caps the default disk thresholds of a node that has no file. Its disk is
// then a workstation's, of which a tenth can be a hundred gigabytes.
const ownDiskPerPercent = 100 << 20

// Default returns the settings of a real node that has no file.
func Default() *Settings {
	settings, err := defaultFile().settings()
	if err != nil {
		panic(err) // the defaults are valid
	}
	for i, t := range settings.Eviction.Thresholds {
		if t.Signal.Resource() == corev1.ResourceEphemeralStorage {
			settings.Eviction.Thresholds[i].Free.Quantity = int64(t.Free.Percent * ownDiskPerPercent)
		}
	}
	return settings
}

// Simulated returns the settings of a simulated node that has no file. What its Node states is
// what its Pods can have.
func Simulated() *Settings {
	settings := Default()
	settings.WholeCapacity = true
	return settings
}

// NotSimulated names the fields that are set, but that simulated nodes do not act on: their
// size and taints are their group's, and they read no files.
func (s *Settings) NotSimulated() (fields []string) {
	if s.MaxPods != Default().MaxPods {
		fields = append(fields, "maxPods")
	}
	if len(s.Taints) > 0 {
		fields = append(fields, "registerWithTaints")
	}
	if s.StaticPodPath != "" {
		fields = append(fields, "staticPodPath")
	}
	return fields
}

// ForRealNode returns a copy of the settings, or for nil the defaults, with a flag's endpoint if there is one.
func (s *Settings) ForRealNode(runtimeEndpoint string) *Settings {
	own := *cmp.Or(s, Default())
	own.RuntimeEndpoint = cmp.Or(runtimeEndpoint, own.RuntimeEndpoint)
	return &own
}

// Allocatable returns what a node with some capacity offers to Pods.
func (s *Settings) Allocatable(capacity corev1.ResourceList) corev1.ResourceList {
	if s.WholeCapacity {
		return capacity
	}
	offered := maps.Clone(capacity)
	withhold := func(name corev1.ResourceName, amount resource.Quantity) {
		if left, has := offered[name]; has && !amount.IsZero() {
			left = left.DeepCopy()
			if left.Sub(amount); left.Sign() < 0 {
				left.Set(0)
			}
			offered[name] = left
		}
	}
	for _, name := range slices.Sorted(maps.Keys(capacity)) {
		if withhold(name, s.Reserved[name]); strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			withhold(corev1.ResourceMemory, capacity[name])
		}
	}
	for _, signal := range []eviction.Signal{eviction.Memory, eviction.Disk} {
		whole := capacity[signal.Resource()]
		withhold(signal.Resource(), *resource.NewQuantity(s.Eviction.Hard(signal, whole.Value()), resource.BinarySI))
	}
	return offered
}

package runtime

import "time"

// Settings are the parts of a node's configuration that its runtime enforces.
type Settings struct {
	// LogDir holds NAMESPACE_POD_UID/CONTAINER/ATTEMPT.log. A log is rotated at LogMaxBytes,
	// and a container has at most LogMaxFiles.
	LogDir      string
	LogMaxBytes int64
	LogMaxFiles int

	// SeccompDir holds the Localhost profiles. SeccompDefault confines a container that names none.
	SeccompDir     string
	SeccompDefault bool

	// CPUPeriod is that over which CPU limits hold. With zero they are not enforced.
	CPUPeriod time.Duration
	// PodTasks limits the processes and threads of each Pod, unless it is zero.
	PodTasks int64
	// LimitedSwap lets Burstable containers swap, in proportion to their memory requests.
	LimitedSwap bool
	// SingleProcessOOMKill spares the rest of a container when one process runs out of memory.
	SingleProcessOOMKill bool
	// AllPods bounds the sum of all Pods. A zero is no bound.
	AllPods struct{ Millicores, MemoryBytes, Tasks int64 }
}

// DefaultSettings returns upstream's defaults.
func DefaultSettings() Settings {
	return Settings{
		LogDir: "/var/log/pods", LogMaxBytes: 10 << 20, LogMaxFiles: 5,
		SeccompDir: "/var/lib/kubelet/seccomp", CPUPeriod: 100 * time.Millisecond,
	}
}

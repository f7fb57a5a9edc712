package runtime

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Meter tells what a node and its Pods use.
type Meter interface {
	// NodeUsage is asked every few seconds of an idle node, so its cost must not grow with the Pods.
	NodeUsage(ctx context.Context) (NodeUsage, error)
	// PodUsage returns the zero value for a Pod that has no running sandbox. It fills in Layer and
	// Logs only withDisk, which walks the containers' files.
	PodUsage(ctx context.Context, pod types.UID, withDisk bool) (PodUsage, error)
}

// Usage is what a group of processes takes.
type Usage struct {
	// CPU is all the processor time so far, and Millicores its recent rate.
	CPU        time.Duration
	Millicores int64
	// Periods counts those in which a CPU limit applied, and ThrottledPeriods those in which it bit.
	Periods, ThrottledPeriods int64
	Throttled                 time.Duration

	// WorkingSet is the part of Memory that cannot be reclaimed at once. All are in bytes.
	Memory, WorkingSet, RSS, Cache, Swap int64
	PageFaults, MajorPageFaults          int64
	OOMKills                             int64
	// Tasks counts processes and threads.
	Tasks int64
}

// NodeUsage is what the whole machine uses. A capacity of zero is unknown.
type NodeUsage struct {
	Usage
	StartedAt                              time.Time
	MemoryCapacity, SwapCapacity, MaxTasks int64
	// Pods is the sum of all Pods.
	Pods Usage
	// Disk holds volumes, logs and writable layers. ImageDisk may be the same one.
	Disk, ImageDisk Filesystem
}

// Filesystem is the size of a disk, in bytes and inodes.
type Filesystem struct {
	Capacity, Available, Used, Inodes, FreeInodes int64
}

// DiskUsage is what some files take.
type DiskUsage struct {
	Bytes, Inodes int64
}

// PodUsage is what a Pod uses.
type PodUsage struct {
	Usage
	// Received and Sent count bytes on its own link.
	Received, Sent int64
	// Containers holds those that run, ordered by name.
	Containers []ContainerUsage
}

// ContainerUsage is what a running container uses.
type ContainerUsage struct {
	ID, Name  string
	StartedAt time.Time
	Usage
	Layer, Logs DiskUsage
}

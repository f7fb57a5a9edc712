package endpoint

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	totals "k8s.io/component-helpers/resource"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/proa-project/proa/internal/runtime"
)

// podLink is what a Pod calls its link.
const podLink = "eth0"

// stats answers /stats/summary.
func (h *Handler) stats(w http.ResponseWriter, r *http.Request, pods []*corev1.Pod) {
	if strings.Trim(r.URL.Path, "/") != "stats/summary" {
		http.NotFound(w, r)
		return
	}
	brief, _ := strconv.ParseBool(r.URL.Query().Get("only_cpu_and_memory")) // Anything else is a no.
	read, err := h.read(r.Context(), pods, !brief)
	if err != nil {
		refuse(w, err)
		return
	}
	s := summarizer{reading: read, time: metav1.NewTime(read.at), brief: brief}
	summary := stats.Summary{Node: s.ofNode(h.Node), Pods: []stats.PodStats{}}
	for _, pod := range read.pods {
		summary.Pods = append(summary.Pods, s.ofPod(pod))
	}
	if !brief {
		images, _ := h.Runtime.ListImages(r.Context()) // The rest is worth having without them.
		summary.Node.Runtime = s.ofRuntime(images)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(summary) // a client that has gone cannot be told
}

type summarizer struct {
	*reading
	time  metav1.Time
	brief bool
}

func amount(n int64) *uint64 { return new(uint64(max(n, 0))) }

// left returns nothing for a capacity that is unknown.
func left(capacity, used int64) *uint64 {
	if capacity == 0 {
		return nil
	}
	return amount(capacity - used)
}

func (s summarizer) ofGroup(name string, started time.Time, used runtime.Usage, memoryLimit int64) stats.ContainerStats {
	return stats.ContainerStats{
		Name: name, StartTime: metav1.NewTime(started),
		CPU: &stats.CPUStats{Time: s.time, UsageNanoCores: amount(used.Millicores * 1e6), UsageCoreNanoSeconds: amount(used.CPU.Nanoseconds())},
		Memory: &stats.MemoryStats{
			Time: s.time, AvailableBytes: left(memoryLimit, used.WorkingSet),
			UsageBytes: amount(used.Memory), WorkingSetBytes: amount(used.WorkingSet), RSSBytes: amount(used.RSS),
			PageFaults: amount(used.PageFaults), MajorPageFaults: amount(used.MajorPageFaults),
		},
		Swap: &stats.SwapStats{Time: s.time, SwapUsageBytes: amount(used.Swap)},
	}
}

// ofFiles describes some files, and the disk that they are on.
func (s summarizer) ofFiles(disk runtime.Filesystem, used runtime.DiskUsage) *stats.FsStats {
	files := &stats.FsStats{Time: s.time, UsedBytes: amount(used.Bytes), InodesUsed: amount(used.Inodes)}
	if disk.Capacity > 0 {
		files.CapacityBytes, files.AvailableBytes = amount(disk.Capacity), amount(disk.Available)
		files.Inodes, files.InodesFree = amount(disk.Inodes), amount(disk.FreeInodes)
	}
	return files
}

func (s summarizer) ofNode(name string) stats.NodeStats {
	used := s.node
	whole := s.ofGroup(name, used.StartedAt, used.Usage, used.MemoryCapacity)
	whole.Swap.SwapAvailableBytes = amount(used.SwapCapacity - used.Swap)
	node := stats.NodeStats{
		NodeName: name, StartTime: whole.StartTime, CPU: whole.CPU, Memory: whole.Memory, Swap: whole.Swap,
		SystemContainers: []stats.ContainerStats{s.ofGroup(stats.SystemContainerPods, used.StartedAt, used.Pods, used.MemoryCapacity)},
	}
	if s.brief {
		return node
	}
	node.Fs = s.ofFiles(used.Disk, runtime.DiskUsage{Bytes: used.Disk.Used, Inodes: used.Disk.Inodes - used.Disk.FreeInodes})
	node.Rlimit = &stats.RlimitStats{Time: s.time, NumOfRunningProcesses: &used.Tasks}
	if used.MaxTasks > 0 {
		node.Rlimit.MaxPID = &used.MaxTasks
	}
	return node
}

func (s summarizer) ofRuntime(images []runtime.StoredImage) *stats.RuntimeStats {
	var stored, layers runtime.DiskUsage
	for _, image := range images {
		stored.Bytes += image.Size
	}
	for _, pod := range s.pods {
		for _, c := range pod.used.Containers {
			layers = sum(layers, c.Layer)
		}
	}
	disks := &stats.RuntimeStats{ImageFs: s.ofFiles(s.node.ImageDisk, stored), ContainerFs: s.ofFiles(s.node.Disk, layers)}
	disks.ImageFs.InodesUsed = nil // They are not counted.
	return disks
}

func sum(a, b runtime.DiskUsage) runtime.DiskUsage {
	return runtime.DiskUsage{Bytes: a.Bytes + b.Bytes, Inodes: a.Inodes + b.Inodes}
}

// memoryLimit is zero if any of a Pod's containers may take any amount.
func memoryLimit(pod *corev1.Pod) int64 {
	free := func(c corev1.Container) bool { return c.Resources.Limits.Memory().IsZero() }
	own := pod.Spec.Resources != nil && !pod.Spec.Resources.Limits.Memory().IsZero()
	if !own && slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), free) {
		return 0
	}
	limits := totals.PodLimits(pod, totals.PodResourcesOptions{UseStatusResources: true})
	return limits.Memory().Value()
}

func (s summarizer) ofPod(pod podReading) stats.PodStats {
	whole := s.ofGroup("", pod.startedAt(), pod.used.Usage, memoryLimit(pod.Pod))
	out := stats.PodStats{
		PodRef:    stats.PodReference{Name: pod.Name, Namespace: pod.Namespace, UID: string(runtime.PodID(pod.Pod))},
		StartTime: whole.StartTime, CPU: whole.CPU, Memory: whole.Memory, Swap: whole.Swap,
	}
	var ephemeral runtime.DiskUsage
	for _, c := range pod.used.Containers {
		_, resources := pod.container(c.Name)
		container := s.ofGroup(c.Name, c.StartedAt, c.Usage, resources.Limits.Memory().Value())
		if !s.brief {
			container.Rootfs, container.Logs = s.ofFiles(s.node.Disk, c.Layer), s.ofFiles(s.node.Disk, c.Logs)
			ephemeral = sum(ephemeral, sum(c.Layer, c.Logs))
		}
		out.Containers = append(out.Containers, container)
	}
	if s.brief {
		return out
	}
	for _, volume := range pod.Spec.Volumes {
		used, measured := pod.volumes[volume.Name]
		if !measured {
			continue
		}
		var disk runtime.Filesystem
		if onNodeDisk(volume) {
			disk, ephemeral = s.node.Disk, sum(ephemeral, used)
		}
		out.VolumeStats = append(out.VolumeStats, stats.VolumeStats{Name: volume.Name, FsStats: *s.ofFiles(disk, used)})
	}
	out.EphemeralStorage = s.ofFiles(s.node.Disk, ephemeral)
	out.ProcessStats = &stats.ProcessStats{ProcessCount: amount(pod.used.Tasks)}
	if !pod.Spec.HostNetwork {
		link := stats.InterfaceStats{Name: podLink, RxBytes: amount(pod.used.Received), TxBytes: amount(pod.used.Sent)}
		out.Network = &stats.NetworkStats{Time: s.time, InterfaceStats: link, Interfaces: []stats.InterfaceStats{link}}
	}
	return out
}

// onNodeDisk reports whether a volume counts as ephemeral storage.
func onNodeDisk(volume corev1.Volume) bool {
	return volume.ConfigMap != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumDefault
}

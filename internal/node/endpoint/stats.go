package endpoint

import (
	"encoding/json"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	statsv1 "k8s.io/kubelet/pkg/apis/stats/v1alpha1"

	"github.com/proa-project/proa/internal/runtime"
)

// stats answers /stats/summary with the CPU and memory that each container uses.
func (h *Handler) stats(w http.ResponseWriter, pods []*corev1.Pod) {
	meter, measures := h.Runtime.(runtime.Meter)
	if !measures {
		refuse(w, apierrors.NewBadRequest("only simulated nodes report what their containers use"))
		return
	}
	summary, total := statsv1.Summary{Node: statsv1.NodeStats{NodeName: h.Node}, Pods: []statsv1.PodStats{}}, runtime.Usage{}
	for _, pod := range pods {
		stats := statsv1.PodStats{PodRef: statsv1.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: string(pod.UID)}}
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if usage, running := meter.Usage(status.ContainerID); running {
				cpu, memory := statsOf(usage)
				stats.Containers = append(stats.Containers, statsv1.ContainerStats{Name: status.Name, CPU: cpu, Memory: memory})
				total.Millicores, total.MemoryBytes = total.Millicores+usage.Millicores, total.MemoryBytes+usage.MemoryBytes
			}
		}
		summary.Pods = append(summary.Pods, stats)
	}
	summary.Node.CPU, summary.Node.Memory = statsOf(total)
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(summary) // a client that has gone cannot be told
}

func statsOf(usage runtime.Usage) (*statsv1.CPUStats, *statsv1.MemoryStats) {
	return &statsv1.CPUStats{UsageNanoCores: new(uint64(usage.Millicores) * 1e6)}, &statsv1.MemoryStats{WorkingSetBytes: new(uint64(usage.MemoryBytes))}
}

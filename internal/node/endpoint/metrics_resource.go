package endpoint

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// resourceMetrics are those that metrics-server reads.
func resourceMetrics(p page, r *reading) {
	measure := func(of string, used runtime.Usage, labels ...string) {
		add := p.series(r.at, labels...)
		add(of+"_cpu_usage_seconds_total", "Processor time that the "+of+" has used.", used.CPU.Seconds())
		add(of+"_memory_working_set_bytes", "Memory of the "+of+" that cannot be reclaimed at once.", float64(used.WorkingSet))
		add(of+"_swap_usage_bytes", "Swap that the "+of+" uses.", float64(used.Swap))
	}
	measure("node", r.node.Usage)
	for _, pod := range r.pods {
		measure("pod", pod.used.Usage, "namespace", pod.Namespace, "pod", pod.Name)
		for _, c := range pod.used.Containers {
			labels := []string{"container", c.Name, "namespace", pod.Namespace, "pod", pod.Name}
			measure("container", c.Usage, labels...)
			p.series(time.Time{}, labels...)("container_start_time_seconds", "When the container started, since 1970.", unixSeconds(c.StartedAt))
		}
	}
	p.series(time.Time{})("resource_scrape_error", "1 if some Pod could not be measured.", r.scrapeError())
}

// Sample implements metrics.Sampler, with the same numbers.
func (h *Handler) Sample(ctx context.Context) (*metrics.Sample, error) {
	r, err := h.read(ctx, client.List[*corev1.Pod](h.Cluster, client.Scope{Node: h.Node}.Query()), false)
	if err != nil {
		return nil, err
	}
	point := func(used runtime.Usage, started time.Time) metrics.Point {
		return metrics.Point{At: r.at, Started: started, CPU: used.CPU, WorkingSet: used.WorkingSet, Millicores: used.Millicores}
	}
	sample := &metrics.Sample{Node: point(r.node.Usage, r.node.StartedAt), Containers: map[metrics.Container]metrics.Point{}, Simulated: h.Simulated}
	for _, pod := range r.pods {
		for _, c := range pod.used.Containers {
			sample.Containers[metrics.Container{Pod: object.KeyOf(pod), Name: c.Name}] = point(c.Usage, c.StartedAt)
		}
	}
	return sample, nil
}

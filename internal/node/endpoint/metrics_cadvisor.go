package endpoint

import (
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// podsID is the id label of all Pods together. Dashboards select by it, wherever the cgroup is.
const podsID = "/kubepods"

// cadvisorGroup is a cgroup as cAdvisor labels it. Only a container has all the labels.
type cadvisorGroup struct {
	id, namespace, pod, container, image, name string
}

func (g cadvisorGroup) labels(more ...string) []string {
	return slices.Concat([]string{"id", g.id, "namespace", g.namespace, "pod", g.pod, "container", g.container, "image", g.image, "name", g.name}, more)
}

func cadvisorMetrics(p page, r *reading) {
	p.addUsage(r.at, cadvisorGroup{id: "/"}, r.node.Usage)
	p.addUsage(r.at, cadvisorGroup{id: podsID}, r.node.Pods)
	for _, pod := range r.pods {
		class := strings.ToLower(string(pod.Status.QOSClass))
		if pod.Status.QOSClass == corev1.PodQOSGuaranteed {
			class = ""
		}
		whole := cadvisorGroup{id: path.Join(podsID, class, "pod"+string(runtime.PodID(pod.Pod))), namespace: pod.Namespace, pod: pod.Name}
		p.addUsage(r.at, whole, pod.used.Usage)
		p.series(time.Time{}, whole.labels()...)("container_spec_memory_limit_bytes", memoryLimitHelp, float64(memoryLimit(pod.Pod)))
		for i, c := range pod.used.Containers {
			image, resources := pod.container(c.Name)
			own := whole
			own.container, own.image, own.name = c.Name, image, path.Base(c.ID)
			own.id = path.Join(whole.id, own.name)
			p.addUsage(r.at, own, c.Usage)
			fixed := p.series(time.Time{}, own.labels()...)
			fixed("container_start_time_seconds", "When the container started, since 1970.", float64(c.StartedAt.Unix()))
			addResources(fixed, resources)
			if i == 0 && !pod.Spec.HostNetwork {
				// Upstream counts traffic on a Pod's pause container, and queries expect it to have an image.
				own.id, own.container = whole.id, ""
				link := p.series(r.at, own.labels("interface", podLink)...)
				link("container_network_receive_bytes_total", "Bytes that the Pod has received.", float64(pod.used.Received))
				link("container_network_transmit_bytes_total", "Bytes that the Pod has sent.", float64(pod.used.Sent))
			}
		}
	}
	machine := p.series(time.Time{})
	machine("container_scrape_error", "1 if some Pod could not be measured.", r.scrapeError())
	if r.node.MemoryCapacity > 0 {
		machine("machine_memory_bytes", "The machine's memory.", float64(r.node.MemoryCapacity))
		machine("machine_swap_bytes", "The machine's swap.", float64(r.node.SwapCapacity))
	}
	if r.cpus > 0 {
		machine("machine_cpu_cores", "The machine's logical CPUs.", float64(r.cpus))
	}
}

const memoryLimitHelp = "The memory limit, or 0 for none."

// addResources states CPU limits over the usual period: queries divide the one by the other.
func addResources(add func(name, help string, value float64), resources corev1.ResourceRequirements) {
	const period = 100_000
	add("container_spec_memory_limit_bytes", memoryLimitHelp, float64(resources.Limits.Memory().Value()))
	add("container_spec_cpu_shares", "The CPU request, at 1024 to a CPU.", float64(max(resources.Requests.Cpu().MilliValue()*1024/1000, 2)))
	add("container_spec_cpu_period", "Microseconds over which the CPU limit is stated.", period)
	if millicores := resources.Limits.Cpu().MilliValue(); millicores > 0 {
		add("container_spec_cpu_quota", "Microseconds of processor time allowed in each period.", float64(millicores)*period/1000)
	}
}

func (p page) addUsage(at time.Time, g cadvisorGroup, used runtime.Usage) {
	p.series(at, g.labels("cpu", "total")...)("container_cpu_usage_seconds_total", "Processor time used.", used.CPU.Seconds())
	add := p.series(at, g.labels()...)
	if used.Periods > 0 {
		add("container_cpu_cfs_periods_total", "Periods in which a CPU limit applied.", float64(used.Periods))
		add("container_cpu_cfs_throttled_periods_total", "Periods in which the CPU limit was reached.", float64(used.ThrottledPeriods))
		add("container_cpu_cfs_throttled_seconds_total", "Time spent paused by the CPU limit.", used.Throttled.Seconds())
	}
	add("container_last_seen", "When it was measured, since 1970.", float64(at.Unix()))
	add("container_memory_usage_bytes", "Memory in use, caches included.", float64(used.Memory))
	add("container_memory_working_set_bytes", "Memory that cannot be reclaimed at once.", float64(used.WorkingSet))
	add("container_memory_rss", "Bytes of anonymous memory.", float64(used.RSS))
	add("container_memory_cache", "Bytes of page cache.", float64(used.Cache))
	add("container_memory_swap", "Bytes of swap in use.", float64(used.Swap))
	add("container_oom_events_total", "Processes killed for want of memory.", float64(used.OOMKills))
	add("container_threads", "Processes and threads.", float64(used.Tasks))
	for _, scope := range []string{"container", "hierarchy"} {
		const name, help = "container_memory_failures_total", "Page faults."
		p.series(at, g.labels("scope", scope, "failure_type", "pgfault")...)(name, help, float64(used.PageFaults))
		p.series(at, g.labels("scope", scope, "failure_type", "pgmajfault")...)(name, help, float64(used.MajorPageFaults))
	}
}

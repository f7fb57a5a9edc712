package cluster

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// meters read their figures when asked. The names are upstream's where it has the figure.
func (c *Cluster) meters() []prometheus.Collector {
	all := []prometheus.Collector{prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		c.collect(func(name, help string, kind prometheus.ValueType, value int64, labels prometheus.Labels) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, float64(value))
		})
	})}
	if own, is := c.Backend.(prometheus.Collector); is {
		all = append(all, own)
	}
	return all
}

func (c *Cluster) collect(report func(name, help string, kind prometheus.ValueType, value int64, labels prometheus.Labels)) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	if sizer, is := c.Backend.(store.Sizer); is {
		if size, err := sizer.Size(context.Background()); err == nil {
			report("apiserver_storage_size_bytes", "The size of the store's file.", gauge, size, prometheus.Labels{"storage_cluster_id": "etcd-0"})
		}
	}
	for lease, o := range c.offices.Range {
		var leads int64
		if o.(*office).current().Holder != "" {
			leads = 1
		}
		report("leader_election_master_status", "1 if this server holds the Lease.", gauge, leads, prometheus.Labels{"name": lease.(string)})
	}
	for name, work := range c.Loop.Work() {
		labels := prometheus.Labels{"name": name}
		report("workqueue_depth", "Keys that wait for a component.", gauge, work.Waiting.Load(), labels)
		report("workqueue_adds_total", "Keys that were queued.", counter, work.Queued.Load(), labels)
		report("workqueue_retries_total", "Plans that failed.", counter, work.Failed.Load(), labels)
	}
	pending := map[string]int64{"active": 0, "gated": 0, "unschedulable": 0}
	for _, obj := range c.API.Reader().List(kinds.Pod.Resource(), object.Query{}) {
		if pod := obj.(*corev1.Pod); pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending {
			pending[queueOf(pod)]++
		}
	}
	for queue, count := range pending {
		report("scheduler_pending_pods", "Pods that have no node.", gauge, count, prometheus.Labels{"queue": queue})
	}
	report("proa_snapshot_last_success_timestamp_seconds", "When this server last saved a scheduled snapshot.", gauge, c.savedAt.Load(), nil)
}

func queueOf(pod *corev1.Pod) string {
	if len(pod.Spec.SchedulingGates) > 0 {
		return "gated"
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			return "unschedulable"
		}
	}
	return "active"
}

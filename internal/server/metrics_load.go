package server

import "github.com/prometheus/client_golang/prometheus"

// Each pool appears as a priority level, with a flow schema of the same name.
var (
	poolLabels = []string{"priority_level", "flow_schema"}

	inflightDescription = prometheus.NewDesc("apiserver_current_inflight_requests", "Seats that are taken.", []string{"request_kind"}, nil)
	seatsDescription    = prometheus.NewDesc("apiserver_flowcontrol_current_executing_seats", "Seats that are taken.", poolLabels, nil)
	queuedDescription   = prometheus.NewDesc("apiserver_flowcontrol_current_inqueue_requests", "Requests that wait for a seat.", poolLabels, nil)
	rejectedDescription = prometheus.NewDesc("apiserver_flowcontrol_rejected_requests_total", "Requests that got 429.", append(poolLabels, "reason"), nil)
	auditedDescription  = prometheus.NewDesc("apiserver_audit_event_total", "Audit events that were made.", nil, nil)
	lostDescription     = prometheus.NewDesc("apiserver_audit_error_total", "Audit events that were lost.", []string{"plugin"}, nil)
)

// loadAndAudit reads its figures when asked, so that requests pay nothing for them.
type loadAndAudit struct{ server *Server }

func (l loadAndAudit) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(l, out) }

func (l loadAndAudit) Collect(out chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
	}
	counter := func(d *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(value), labels...)
	}
	pools := l.server.pools
	gauge(inflightDescription, pools.Reads.Stats().Seats, "readOnly")
	gauge(inflightDescription, pools.Writes.Stats().Seats, "mutating")
	for _, pool := range pools.All() {
		stats := pool.Stats()
		gauge(seatsDescription, stats.Seats, pool.Name, pool.Name)
		gauge(queuedDescription, stats.Queued, pool.Name, pool.Name)
		counter(rejectedDescription, int64(stats.QueueFull), pool.Name, pool.Name, "queue-full")
		counter(rejectedDescription, int64(stats.TimedOut), pool.Name, pool.Name, "time-out")
	}
	events, lost := l.server.Auditor.Counts()
	counter(auditedDescription, events)
	for output, n := range lost {
		counter(lostDescription, n, output)
	}
}

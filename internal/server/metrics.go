package server

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/common/expfmt"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/version"
)

// meters has upstream's names and labels, so that its dashboards work.
type meters struct {
	requests    *prometheus.CounterVec
	durations   *prometheus.HistogramVec
	longRunning *prometheus.GaugeVec
	// series maps an outcome to its *outcomeSeries, which saves hashing labels per request.
	series   sync.Map
	registry func() *prometheus.Registry
}

// outcome holds only values that the server knows, so that clients cannot add series.
type outcome struct {
	verb, version, subresource, scope string
	resource                          object.Resource
	dryRun                            bool
	code                              int
}

type outcomeSeries struct {
	count    prometheus.Counter
	duration prometheus.Observer
}

func newMetrics(s *Server) *meters {
	labels := []string{"verb", "group", "version", "resource", "subresource", "scope", "component", "dry_run", "code"}
	m := &meters{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "apiserver_request_total", Help: "Requests that have been answered."}, labels),
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "apiserver_request_duration_seconds", Help: "How long requests took.",
			Buckets: []float64{0.001, 0.005, 0.025, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1, 2, 5, 10, 30, 60},
		}, labels[:8]),
		longRunning: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "apiserver_longrunning_requests", Help: "Open watches and streams."}, labels[:7]),
	}
	m.registry = sync.OnceValue(func() *prometheus.Registry {
		registry, info := prometheus.NewRegistry(), version.Info()
		build := prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "kubernetes_build_info", Help: "Always 1; the labels hold the version.",
			ConstLabels: prometheus.Labels{"major": info.Major, "minor": info.Minor, "git_version": info.GitVersion, "go_version": info.GoVersion, "platform": info.Platform},
		})
		build.Set(1)
		registry.MustRegister(m.requests, m.durations, m.longRunning, build, objectCounts{s.API}, loadAndAudit{s},
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		registry.MustRegister(s.Meters...)
		return registry
	})
	return m
}

var objectsDescription = prometheus.NewDesc("apiserver_resource_objects", "Objects that are stored.", []string{"group", "resource"}, nil)

type objectCounts struct{ api *api.API }

func (objectCounts) Describe(out chan<- *prometheus.Desc) { out <- objectsDescription }

func (o objectCounts) Collect(out chan<- prometheus.Metric) {
	for _, kind := range o.api.Catalog().Stored {
		out <- prometheus.MustNewConstMetric(objectsDescription, prometheus.GaugeValue, float64(o.api.View(kind.Resource()).Len()), kind.Group, kind.Plural)
	}
}

func (c *call) outcome() outcome {
	o := outcome{verb: "other", code: c.code}
	if allVerbs.has(c.Verb) {
		o.verb = c.Verb
	}
	if c.kind == nil || verbsOf(c.kind, c.Subresource) == nil {
		return o
	}
	o.resource, o.version, o.subresource, o.dryRun = c.kind.Resource(), c.kind.Version, c.Subresource, c.query.Has("dryRun")
	switch {
	case c.Key.Name != "" || c.Verb == "create":
		o.scope = "resource"
	case c.Key.Namespace != "":
		o.scope = "namespace"
	default:
		o.scope = "cluster"
	}
	return o
}

func (o outcome) labels() []string {
	verb, renamed := map[string]string{"create": "POST", "update": "PUT", "deletecollection": "DELETE"}[o.verb]
	if !renamed {
		verb = strings.ToUpper(o.verb)
	}
	return []string{
		verb, o.resource.Group, o.version, o.resource.Resource, o.subresource, o.scope, "apiserver",
		map[bool]string{true: "All"}[o.dryRun], strconv.Itoa(o.code),
	}
}

func (m *meters) observe(o outcome, took time.Duration) {
	found, known := m.series.Load(o)
	if !known {
		o.subresource = strings.Clone(o.subresource) // not the whole URL
		labels := o.labels()
		found, _ = m.series.LoadOrStore(o, &outcomeSeries{m.requests.WithLabelValues(labels...), m.durations.WithLabelValues(labels[:8]...)})
	}
	series := found.(*outcomeSeries)
	series.count.Inc()
	series.duration.Observe(took.Seconds())
}

// countOpen counts the call as long-running until done is called.
func (c *call) countOpen() (done func()) {
	gauge := c.metrics.longRunning.WithLabelValues(c.outcome().labels()[:7]...)
	gauge.Inc()
	return gauge.Dec
}

func (c *call) serveMetrics() error {
	families, err := c.metrics.registry().Gather()
	if err != nil {
		return err
	}
	format := expfmt.NewFormat(expfmt.TypeTextPlain)
	out := c.answer(http.StatusOK, string(format))
	defer out.finish(nil)
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(out, family); err != nil {
			break // the client has gone
		}
	}
	return nil
}

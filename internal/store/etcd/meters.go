package etcd

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
)

// meters has upstream's names. It is a prometheus.Collector.
type meters struct {
	durations *prometheus.HistogramVec
	failures  *prometheus.CounterVec
}

func newMeters() *meters {
	labels := []string{"operation"}
	return &meters{
		prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "etcd_request_duration_seconds", Help: "How long calls to etcd took."}, labels),
		prometheus.NewCounterVec(prometheus.CounterOpts{Name: "etcd_request_errors_total", Help: "Calls to etcd that failed."}, labels),
	}
}

func (m *meters) Describe(out chan<- *prometheus.Desc) {
	m.durations.Describe(out)
	m.failures.Describe(out)
}

func (m *meters) Collect(out chan<- prometheus.Metric) {
	m.durations.Collect(out)
	m.failures.Collect(out)
}

func (m *meters) measure(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, call grpc.UnaryInvoker, options ...grpc.CallOption) error {
	began, operation := time.Now(), strings.ToLower(path.Base(method))
	err := call(ctx, method, request, reply, conn, options...)
	if m.durations.WithLabelValues(operation).Observe(time.Since(began).Seconds()); err != nil {
		m.failures.WithLabelValues(operation).Inc()
	}
	return err
}

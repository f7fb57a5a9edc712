package metrics

import (
	"context"
	"net/http"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/proa-project/proa/internal/node/nodecall"
	"github.com/proa-project/proa/internal/object"
)

// Point is what a node or a container had used at one time.
type Point struct {
	At, Started time.Time
	CPU         time.Duration
	WorkingSet  int64
	// Millicores is the rate at that moment, which only a simulated node knows.
	Millicores int64
}

// Container names one on some node.
type Container struct {
	Pod  object.Key
	Name string
}

// Sample holds the Points of a node.
type Sample struct {
	Node       Point
	Containers map[Container]Point
	Simulated  bool
}

// Sampler is the handler of a node in this process, which need not put its numbers into text.
type Sampler interface {
	Sample(ctx context.Context) (*Sample, error)
}

const (
	scrapeTimeout = 10 * time.Second
	longestPage   = 16 << 20
)

func scrape(ctx context.Context, node http.Handler) (*Sample, error) {
	if own, is := node.(Sampler); is {
		return own.Sample(ctx)
	}
	ctx, cancel := context.WithTimeout(apart(ctx), scrapeTimeout) //nolint:forbidigo // the node is outside the process
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/metrics/resource", nil)
	if err != nil {
		return nil, err
	}
	reply := nodecall.Call(node, request, longestPage)
	if reply.Code != http.StatusOK {
		return nil, reply.Failure()
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&reply.Body)
	if err != nil {
		return nil, err
	}
	return sampleOf(families), nil
}

// apart keeps a proxy from taking the call for a server's request, which it aborts by a panic.
func apart(ctx context.Context) context.Context {
	return context.WithValue(ctx, http.ServerContextKey, nil)
}

func sampleOf(families map[string]*dto.MetricFamily) *Sample {
	// The node is the container without a name.
	points := map[Container]Point{}
	read := func(set func(p *Point, value float64, at time.Time), names ...string) {
		for _, name := range names {
			for _, series := range families[name].GetMetric() {
				labels := map[string]string{}
				for _, label := range series.GetLabel() {
					labels[label.GetName()] = label.GetValue()
				}
				of := Container{object.Key{Namespace: labels["namespace"], Name: labels["pod"]}, labels["container"]}
				point := points[of]
				set(&point, series.GetCounter().GetValue()+series.GetGauge().GetValue(), time.UnixMilli(series.GetTimestampMs()))
				points[of] = point
			}
		}
	}
	seconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
	read(func(p *Point, n float64, at time.Time) { p.CPU, p.At = seconds(n), at }, "node_cpu_usage_seconds_total", "container_cpu_usage_seconds_total")
	read(func(p *Point, n float64, _ time.Time) { p.WorkingSet = int64(n) }, "node_memory_working_set_bytes", "container_memory_working_set_bytes")
	read(func(p *Point, n float64, _ time.Time) { p.Started = time.Unix(0, 0).Add(seconds(n)) }, "container_start_time_seconds")
	sample := &Sample{Node: points[Container{}], Containers: points}
	delete(points, Container{})
	return sample
}

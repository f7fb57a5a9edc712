// Package metrics says what nodes and Pods use, in the terms of metrics.k8s.io. It measures a
// node only when asked about it, and keeps no history.
package metrics

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const (
	// An answer is given again for a little under metrics-server's 15 s, so that who asks at
	// that pace gets a new one each time.
	freshFor = 14 * time.Second
	// UsualWindow is the longest time to average over, for one who asks about the present.
	UsualWindow = 35 * time.Second
	// glance is the window when the last sample is too old to be of use.
	glance = time.Second
	// youngest is the age below which a container's start would be all that is measured.
	youngest = 10 * time.Second
	// forgetAfter is how long the samples of a node are kept.
	forgetAfter = 2 * time.Minute
)

// Collector is safe for concurrent use.
type Collector struct {
	Clock loop.Clock
	// Node returns the handler of a node, or nil.
	Node func(name string) http.Handler
	Log  *slog.Logger

	mu      sync.Mutex
	gauges  map[string]*gauge
	sweptAt time.Time
}

// gauge holds the last two samples of a node.
type gauge struct {
	askedAt time.Time

	sync.Mutex
	readAt time.Time
	last   *Sample
	rates  rates
}

// rate is a use between two Points.
type rate struct {
	name                  string
	at                    time.Time
	window                time.Duration
	nanocores, workingSet int64
}

type rates struct {
	node *rate
	pods map[object.Key][]rate
	// young is how long it is until a container that was left out for its age would count, or 0.
	young time.Duration
}

func (c *Collector) gaugeOf(node string) *gauge {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.Clock.Now()
	if now.Sub(c.sweptAt) > forgetAfter {
		kept := map[string]*gauge{}
		for name, g := range c.gauges {
			if now.Sub(g.askedAt) < forgetAfter {
				kept[name] = g
			}
		}
		c.gauges, c.sweptAt = kept, now
	}
	if c.gauges[node] == nil {
		c.gauges[node] = &gauge{}
	}
	c.gauges[node].askedAt = now
	return c.gauges[node]
}

// measure leaves out the nodes that do not answer.
func (c *Collector) measure(ctx context.Context, nodes []string, window time.Duration) map[string]rates {
	slices.Sort(nodes)
	nodes = slices.Compact(nodes)
	results := make([]rates, len(nodes))
	var running sync.WaitGroup
	for i, node := range nodes {
		running.Go(func() { results[i] = c.ratesOf(ctx, node, window) })
	}
	running.Wait()
	byNode := make(map[string]rates, len(nodes))
	for i, node := range nodes {
		byNode[node] = results[i]
	}
	return byNode
}

func (c *Collector) ratesOf(ctx context.Context, name string, window time.Duration) rates {
	node := c.Node(name)
	if node == nil {
		return rates{}
	}
	g := c.gaugeOf(name)
	g.Lock()
	defer g.Unlock()
	now := c.Clock.Now()
	if now.Sub(g.readAt) < cmp.Or(g.rates.young, freshFor) {
		return g.rates
	}
	before := g.last
	if now.Sub(g.readAt) > window {
		before = nil
	}
	sample, err := scrape(ctx, node)
	if err == nil && before == nil && !sample.Simulated {
		passed := make(chan struct{})
		c.Clock.AfterFunc(glance, func() { close(passed) })
		select {
		case <-passed:
		case <-ctx.Done():
		}
		before = sample
		sample, err = scrape(ctx, node)
	}
	if ctx.Err() != nil {
		return rates{} // one caller's haste must not be the next one's answer
	}
	if g.readAt, g.last, g.rates = now, sample, (rates{}); err != nil {
		c.Log.Debug("cannot measure a node", "node", name, "error", err)
	} else {
		g.rates = ratesBetween(before, sample)
	}
	return g.rates
}

// ratesBetween takes a nil before for a simulated node that is asked about this moment.
func ratesBetween(before, after *Sample) rates {
	between := func(name string, from, to Point) *rate {
		if before == nil {
			return &rate{name, to.At, glance, to.Millicores * 1e6, to.WorkingSet}
		}
		window := to.At.Sub(from.At)
		if from.At.IsZero() || window <= 0 || to.CPU < from.CPU {
			return nil
		}
		return &rate{name, to.At, window, int64(float64(to.CPU-from.CPU) / window.Seconds()), to.WorkingSet}
	}
	var earlier Sample
	if before != nil {
		earlier = *before
	}
	all, incomplete := rates{node: between("", earlier.Node, after.Node), pods: map[object.Key][]rate{}}, []object.Key{}
	for container, to := range after.Containers {
		from := earlier.Containers[container]
		if to.Started.After(from.At) {
			from = Point{At: to.Started}
		}
		wait := min(youngest-to.At.Sub(to.Started), youngest)
		if wait > 0 {
			all.young = max(all.young, wait, glance)
		}
		if used := between(container.Name, from, to); used != nil && wait <= 0 {
			all.pods[container.Pod] = append(all.pods[container.Pod], *used)
		} else {
			incomplete = append(incomplete, container.Pod)
		}
	}
	for _, pod := range incomplete {
		delete(all.pods, pod)
	}
	for _, containers := range all.pods {
		slices.SortFunc(containers, func(a, b rate) int { return strings.Compare(a.name, b.name) })
	}
	return all
}

func (r rate) usage() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewScaledQuantity(r.nanocores, resource.Nano),
		corev1.ResourceMemory: *resource.NewQuantity(r.workingSet, resource.BinarySI),
	}
}

func (c *Collector) metaFor(obj object.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: obj.GetLabels(), CreationTimestamp: metav1.NewTime(c.Clock.Now())}
}

// Pods measures those that can be, over no more than a window.
func (c *Collector) Pods(ctx context.Context, pods []*corev1.Pod, window time.Duration) (measured []*v1beta1.PodMetrics) {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" || podstate.Finished(pod) })
	nodes := make([]string, len(pods))
	for i, pod := range pods {
		nodes[i] = pod.Spec.NodeName
	}
	byNode := c.measure(ctx, nodes, window)
	for _, pod := range pods {
		containers := byNode[pod.Spec.NodeName].pods[object.KeyOf(pod)]
		// What is older than the Pod is of another that had its name.
		if len(containers) == 0 || containers[0].at.Before(pod.CreationTimestamp.Time) {
			continue
		}
		of := &v1beta1.PodMetrics{ObjectMeta: c.metaFor(pod), Timestamp: metav1.NewTime(containers[0].at), Window: metav1.Duration{Duration: containers[0].window}}
		of.SetGroupVersionKind(PodKind.GroupVersionKind())
		for _, used := range containers {
			of.Containers = append(of.Containers, v1beta1.ContainerMetrics{Name: used.name, Usage: used.usage()})
		}
		measured = append(measured, of)
	}
	return measured
}

// Nodes measures those that answer.
func (c *Collector) Nodes(ctx context.Context, nodes []*corev1.Node) (measured []*v1beta1.NodeMetrics) {
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	byNode := c.measure(ctx, names, UsualWindow)
	for _, node := range nodes {
		if used := byNode[node.Name].node; used != nil {
			of := &v1beta1.NodeMetrics{ObjectMeta: c.metaFor(node), Timestamp: metav1.NewTime(used.at), Window: metav1.Duration{Duration: used.window}, Usage: used.usage()}
			of.SetGroupVersionKind(NodeKind.GroupVersionKind())
			measured = append(measured, of)
		}
	}
	return measured
}

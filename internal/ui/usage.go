package ui

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/object"
)

const (
	metricsGroup = "metrics.k8s.io"
	// sampleAge is how long a sample answers all who ask.
	sampleAge  = 4 * time.Second
	historyAge = 30 * time.Minute
)

// sample is in millicores and bytes, summed over as many nodes or Pods as were Measured.
type sample struct {
	At       int64 `json:"at"`
	CPU      int64 `json:"cpu"`
	Memory   int64 `json:"memory"`
	Measured int   `json:"measured"`
}

// measurement is a NodeMetrics or a PodMetrics.
type measurement struct {
	Usage      corev1.ResourceList
	Containers []struct{ Usage corev1.ResourceList }
}

// usageHistory has the samples that pages have asked for. The metrics API keeps none.
type usageHistory struct {
	mu      sync.Mutex
	samples map[string][]sample
}

// add records samples, and returns all of a subject's.
func (h *usageHistory) add(subject string, now time.Time, more ...sample) []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.samples == nil {
		h.samples = map[string][]sample{}
	}
	h.samples[subject] = append(h.samples[subject], more...)
	for each, samples := range h.samples {
		if h.samples[each] = slices.DeleteFunc(samples, func(s sample) bool { return now.Sub(time.Unix(s.At, 0)) > historyAge }); len(h.samples[each]) == 0 {
			delete(h.samples, each)
		}
	}
	return append([]sample{}, h.samples[subject]...)
}

// measure takes an object, or a namespace alone, or nothing for all nodes.
func (s *Server) measure(ctx context.Context, query url.Values) ([]sample, error) {
	subject := query.Encode()
	known := s.usage.add(subject, time.Now())
	if len(known) > 0 && time.Since(time.Unix(known[len(known)-1].At, 0)) < sampleAge {
		return known, nil
	}
	measured, err := s.measurements(ctx, query)
	if err != nil || len(measured) == 0 {
		return known, err
	}
	now := time.Now()
	return s.usage.add(subject, now, sum(measured, now)), nil
}

func sum(measured []measurement, now time.Time) sample {
	var cpu, memory resource.Quantity
	add := func(usage corev1.ResourceList) {
		cpu.Add(*usage.Cpu())
		memory.Add(*usage.Memory())
	}
	for _, m := range measured {
		add(m.Usage)
		for _, container := range m.Containers {
			add(container.Usage)
		}
	}
	return sample{now.Unix(), cpu.MilliValue(), memory.Value(), len(measured)}
}

func (s *Server) measurements(ctx context.Context, query url.Values) ([]measurement, error) {
	types, err := s.mirror.Types(ctx)
	if err != nil {
		return nil, err
	}
	nodes, _ := types.Of(object.Resource{Group: metricsGroup, Resource: "nodes"})
	pods, served := types.Of(object.Resource{Group: metricsGroup, Resource: "pods"})
	switch namespace := query.Get("namespace"); {
	case !served:
		return nil, notServed(metricsGroup)
	case query.Get("kind") == "" && namespace == "":
		return s.measureAll(ctx, nodes, "", "")
	case query.Get("kind") == "":
		return s.measureAll(ctx, pods, namespace, "")
	}
	t, key, err := s.named(ctx, query)
	if err != nil {
		return nil, err
	}
	obj, err := s.mirror.Get(ctx, t, key)
	if err != nil {
		return nil, err
	}
	switch obj.(type) {
	case *corev1.Node:
		return s.measureOne(ctx, nodes, key)
	case *corev1.Pod:
		return s.measureOne(ctx, pods, key)
	}
	if selector := selectorOf(obj); selector != nil {
		return s.measureAll(ctx, pods, key.Namespace, metav1.FormatLabelSelector(selector))
	}
	return nil, fmt.Errorf("a %s has no usage of its own", t.Kind)
}

func (s *Server) measureAll(ctx context.Context, t inspect.Type, namespace, selector string) ([]measurement, error) {
	var list struct{ Items []measurement }
	err := s.mirror.Select(ctx, t, namespace, selector, &list)
	return list.Items, err
}

// measureOne returns none for what is too young to have been measured, or not running.
func (s *Server) measureOne(ctx context.Context, t inspect.Type, key object.Key) ([]measurement, error) {
	var one measurement
	err := s.mirror.Do(ctx, t.Read(key), &one)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return []measurement{one}, err
}

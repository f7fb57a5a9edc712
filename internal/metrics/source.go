package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/proa-project/proa/internal/aggregate"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

const customGroup, externalGroup = "custom.metrics.k8s.io", "external.metrics.k8s.io"

// Source is the three metrics APIs as an autoscaler sees them. Its methods are for effects.
type Source struct {
	// Collector is nil if it is disabled. An APIService takes its place.
	Collector  *Collector
	Aggregator *aggregate.Aggregator
	User       *auth.User
}

// Pods measures some Pods of a namespace, which a selector matches. The answer may speak of others too.
func (s Source) Pods(ctx context.Context, namespace string, selector labels.Selector, pods []*corev1.Pod, window time.Duration) ([]*v1beta1.PodMetrics, error) {
	if s.Collector != nil && s.Aggregator.Claimant(v1beta1.SchemeGroupVersion) == nil {
		return s.Collector.Pods(ctx, pods, window), nil
	}
	list, err := get[v1beta1.PodMetrics](ctx, s, v1beta1.SchemeGroupVersion, url.Values{"labelSelector": {selector.String()}}, namespace, "pods")
	measured := make([]*v1beta1.PodMetrics, len(list))
	for i := range list {
		measured[i] = &list[i]
	}
	return measured, err
}

// Value is a custom or an external metric, in any version.
type Value struct {
	DescribedObject struct{ Name string }
	Value           resource.Quantity
}

// Custom reads a metric of one object, or with the name "*" of those that a selector matches.
func (s Source) Custom(ctx context.Context, of object.Resource, key object.Key, selector labels.Selector, metric string, series labels.Selector) ([]Value, error) {
	parts := []string{of.String(), key.Name, metric}
	if of == corev1.Resource("namespaces") {
		parts = []string{"metrics", metric} // only ever its own
	}
	query := url.Values{"labelSelector": {selector.String()}, "metricLabelSelector": {series.String()}}
	for _, version := range []string{"v1beta2", "v1beta1"} {
		if api := (schema.GroupVersion{Group: customGroup, Version: version}); s.Aggregator.Claimant(api) != nil {
			return get[Value](ctx, s, api, query, key.Namespace, parts...)
		}
	}
	return nil, errors.New("no custom metrics API (" + customGroup + ") registered")
}

// External reads the series of a metric that belongs to no object.
func (s Source) External(ctx context.Context, namespace, metric string, series labels.Selector) ([]Value, error) {
	return get[Value](ctx, s, schema.GroupVersion{Group: externalGroup, Version: "v1beta1"}, url.Values{"labelSelector": {series.String()}}, namespace, metric)
}

func get[T any](ctx context.Context, s Source, api schema.GroupVersion, query url.Values, namespace string, parts ...string) ([]T, error) {
	refusal := func(code int) error {
		return apierrors.NewGenericServerResponse(code, http.MethodGet, api.WithResource(parts[0]).GroupResource(), "", "", 0, true)
	}
	service := s.Aggregator.Claimant(api)
	if service == nil {
		return nil, refusal(http.StatusNotFound)
	} else if !aggregate.Available(service) {
		return nil, refusal(http.StatusServiceUnavailable)
	}
	transport, err := s.Aggregator.Transport(service, s.User)
	if err != nil {
		return nil, err
	}
	for name := range query {
		if query.Get(name) == "" {
			query.Del(name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout) //nolint:forbidigo // the server is outside the process
	defer cancel()
	// Validation has made sure that each of the parts is one segment.
	target := &url.URL{Path: path.Join("/apis", api.String(), "namespaces", namespace, path.Join(parts...)), RawQuery: query.Encode()}
	response, err := transport.RoundTrip((&http.Request{Method: http.MethodGet, URL: target, Header: http.Header{"Accept": {"application/json"}}}).WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body := json.NewDecoder(io.LimitReader(response.Body, longestPage))
	if response.StatusCode != http.StatusOK {
		var status metav1.Status
		if body.Decode(&status) == nil && status.Message != "" {
			return nil, fmt.Errorf("%.1000s", status.Message)
		}
		return nil, refusal(response.StatusCode)
	}
	var list struct{ Items []T }
	err = body.Decode(&list)
	return list.Items, err
}

package horizontal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/object"
)

// value is in thousandths. The times are set for a resource.
type value struct {
	milli  int64
	at     time.Time
	window time.Duration
}

// values are by Pod, for the metrics that Pods have.
type values map[string]value

func (v values) total() (sum int64) {
	for _, each := range v {
		sum += each.milli
	}
	return sum
}

// reading is the answer about one metric.
type reading struct {
	values values
	err    error
}

type question func(context.Context) (values, error)

type asker struct {
	source    metrics.Source
	namespace string
	selector  labels.Selector
	pods      []*corev1.Pod
}

// question reads all that it needs of the cluster at once, since an effect may not.
func (a asker) question(cluster client.Reader, spec v2.MetricSpec) question {
	switch spec.Type {
	case v2.ResourceMetricSourceType:
		return a.resource(spec.Resource.Name, "")
	case v2.ContainerResourceMetricSourceType:
		return a.resource(spec.ContainerResource.Name, spec.ContainerResource.Container)
	case v2.PodsMetricSourceType:
		return a.custom(corev1.Resource("pods"), "*", a.selector, spec.Pods.Metric)
	case v2.ObjectMetricSourceType:
		of := spec.Object.DescribedObject
		kind, err := client.KindNamed(cluster, of.APIVersion, of.Kind)
		if err != nil {
			return func(context.Context) (values, error) { return nil, err }
		}
		return a.custom(kind.Resource(), of.Name, labels.Everything(), spec.Object.Metric)
	default:
		return a.external(spec.External.Metric)
	}
}

func (a asker) resource(name corev1.ResourceName, container string) question {
	return func(ctx context.Context) (values, error) {
		measured, err := a.source.Pods(ctx, a.namespace, a.selector, a.pods, metrics.UsualWindow)
		if err != nil {
			return nil, fmt.Errorf("unable to fetch metrics from resource metrics API: %w", err)
		} else if len(measured) == 0 {
			return nil, errors.New("no metrics returned from resource metrics API")
		}
		byPod := values{}
		for _, pod := range measured {
			parts := slices.DeleteFunc(slices.Clone(pod.Containers), func(c v1beta1.ContainerMetrics) bool { return container != "" && c.Name != container })
			used, complete := value{at: pod.Timestamp.Time, window: pod.Window.Duration}, len(parts) > 0
			for _, part := range parts {
				amount, known := part.Usage[name]
				used.milli, complete = used.milli+amount.MilliValue(), complete && known
			}
			if complete {
				byPod[pod.Name] = used
			} else if container != "" && len(parts) == 0 {
				return nil, fmt.Errorf("failed to get container metrics: container %s not present in metrics for pod %s/%s", container, pod.Namespace, pod.Name)
			}
		}
		return byPod, nil
	}
}

func (a asker) custom(of object.Resource, name string, selector labels.Selector, metric v2.MetricIdentifier) question {
	return fromAdapter("custom", metric, func(ctx context.Context, series labels.Selector) ([]metrics.Value, error) {
		list, err := a.source.Custom(ctx, of, object.Key{Namespace: a.namespace, Name: name}, selector, metric.Name, series)
		if err == nil && name != "*" && len(list) != 1 {
			err = fmt.Errorf("the custom metrics API server returned %d results when we asked for exactly one", len(list))
		}
		return list, err
	})
}

func (a asker) external(metric v2.MetricIdentifier) question {
	return fromAdapter("external", metric, func(ctx context.Context, series labels.Selector) ([]metrics.Value, error) {
		list, err := a.source.External(ctx, a.namespace, metric.Name, series)
		for i := range list {
			list[i].DescribedObject.Name = strconv.Itoa(i)
		}
		return list, err
	})
}

func fromAdapter(api string, metric v2.MetricIdentifier, get func(context.Context, labels.Selector) ([]metrics.Value, error)) question {
	return func(ctx context.Context) (values, error) {
		series, err := metav1.LabelSelectorAsSelector(metric.Selector)
		if err != nil {
			return nil, err
		}
		list, err := get(ctx, series)
		if err != nil {
			return nil, fmt.Errorf("unable to fetch metrics from %s metrics API: %w", api, err)
		} else if len(list) == 0 {
			return nil, fmt.Errorf("no metrics returned from %s metrics API", api)
		}
		found := values{}
		for _, each := range list {
			found[each.DescribedObject.Name] = value{milli: each.Value.MilliValue()}
		}
		return found, nil
	}
}

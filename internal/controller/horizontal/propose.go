package horizontal

import (
	"fmt"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// proposal is what one metric makes of a situation.
type proposal struct {
	replicas int32
	// metric names it in messages.
	metric string
	status v2.MetricStatus
}

// propose returns the largest proposal. While any metric is unknown, that is never a smaller size.
func (r *report) propose(s situation, readings []reading) (best proposal, err error) {
	specs := r.autoscaler.Spec.Metrics
	statuses := make([]v2.MetricStatus, len(specs))
	var failures []error
	var firstReason, firstCause string
	for i, spec := range specs {
		p, subject, err := s.assess(spec, readings[i])
		if statuses[i] = p.status; err == nil {
			if best.replicas == 0 || p.replicas > best.replicas {
				best = p
			}
			continue
		}
		reason := "FailedGet" + string(spec.Type) + "Metric"
		if r.warn(reason, err); failures == nil {
			firstReason, firstCause = reason, err.Error()
		}
		statuses[i], failures = v2.MetricStatus{}, append(failures, fmt.Errorf("failed to get %s metric value: %w", subject, err))
	}
	r.status.CurrentMetrics = statuses
	if len(failures) == len(specs) || len(failures) > 0 && best.replicas < s.scale.Spec.Replicas {
		r.set(v2.ScalingActive, false, firstReason, "the HPA was unable to compute the replica count: "+firstCause)
		return best, fmt.Errorf("invalid metrics (%d invalid out of %d), first error is: %w", len(failures), len(specs), failures[0])
	}
	r.set(v2.ScalingActive, true, "ValidMetricFound", "the HPA was able to successfully calculate a replica count from "+best.metric)
	return best, nil
}

func thousandths(n int64) *resource.Quantity { return resource.NewMilliQuantity(n, resource.DecimalSI) }

// milli reads a copy, because a stored Quantity is shared.
func milli(q *resource.Quantity) int64 {
	own := q.DeepCopy()
	return own.MilliValue()
}

// assess also returns what an error's metric is called.
func (s situation) assess(spec v2.MetricSpec, read reading) (p proposal, subject string, err error) {
	var current v2.MetricValueStatus
	switch p.status.Type = spec.Type; spec.Type {
	case v2.ResourceMetricSourceType:
		m := spec.Resource
		p.replicas, p.metric, current, err = s.assessResource(m.Name, "", m.Target, read)
		p.status.Resource = &v2.ResourceMetricStatus{Name: m.Name, Current: current}
		return p, string(m.Name) + " resource", err

	case v2.ContainerResourceMetricSourceType:
		m := spec.ContainerResource
		p.replicas, p.metric, current, err = s.assessResource(m.Name, m.Container, m.Target, read)
		p.status.ContainerResource = &v2.ContainerResourceMetricStatus{Name: m.Name, Container: m.Container, Current: current}
		return p, m.Container + " container", err

	case v2.PodsMetricSourceType:
		m, average := spec.Pods, int64(0)
		if read.err != nil {
			return p, "pods", fmt.Errorf("unable to get metric %s: %w", m.Metric.Name, read.err)
		}
		p.replicas, average, err = s.byAverage(read.values, "", milli(m.Target.AverageValue))
		p.metric, p.status.Pods = "pods metric "+m.Metric.Name, &v2.PodsMetricStatus{Metric: m.Metric, Current: v2.MetricValueStatus{AverageValue: thousandths(average)}}
		return p, "pods", err

	case v2.ObjectMetricSourceType:
		m := spec.Object
		if read.err != nil {
			return p, "object", fmt.Errorf("unable to get metric %s: %s on %s %s/%w", m.Metric.Name, m.DescribedObject.Kind, s.scale.Namespace, m.DescribedObject.Name, read.err)
		}
		perPod := m.Target.Type == v2.AverageValueMetricType
		if p.metric = m.DescribedObject.Kind + " metric " + m.Metric.Name; perPod {
			p.metric = fmt.Sprintf("external metric %s(%+v)", m.Metric.Name, m.Metric.Selector)
		}
		p.replicas, current, err = s.assessTotal(read.values.total(), m.Target, perPod)
		p.status.Object = &v2.ObjectMetricStatus{DescribedObject: m.DescribedObject, Metric: m.Metric, Current: current}
		return p, "object", err

	default:
		m := spec.External
		if subject = m.Metric.Name + " external"; read.err != nil {
			return p, subject, fmt.Errorf("unable to get external metric %s/%s/%+v: %w", s.scale.Namespace, m.Metric.Name, m.Metric.Selector, read.err)
		}
		p.replicas, current, err = s.assessTotal(read.values.total(), m.Target, m.Target.AverageValue != nil)
		p.metric, p.status.External = fmt.Sprintf("external metric %s(%+v)", m.Metric.Name, m.Metric.Selector), &v2.ExternalMetricStatus{Metric: m.Metric, Current: current}
		return p, subject, err
	}
}

func (s situation) assessResource(name corev1.ResourceName, container string, target v2.MetricTarget, read reading) (replicas int32, metric string, current v2.MetricValueStatus, err error) {
	measure, metric := "usage", string(name)+" resource"
	if target.AverageValue == nil {
		if measure = "utilization"; container != "" {
			metric = string(name) + " container resource"
		}
		metric += " utilization (percentage of request)"
	}
	var average int64
	switch {
	case read.err != nil:
		err = fmt.Errorf("unable to get metrics for resource %s: %w", name, read.err)
	case target.AverageValue != nil:
		replicas, average, err = s.byAverage(read.values, name, milli(target.AverageValue))
	default:
		current.AverageUtilization = new(int32)
		replicas, *current.AverageUtilization, average, err = s.byUtilization(read.values, name, container, *target.AverageUtilization)
	}
	if current.AverageValue = thousandths(average); err != nil {
		err = fmt.Errorf("failed to get %s %s: %w", name, measure, err)
	}
	return replicas, metric, current, err
}

func (s situation) assessTotal(total int64, target v2.MetricTarget, perPod bool) (replicas int32, current v2.MetricValueStatus, err error) {
	switch {
	case perPod && target.AverageValue != nil:
		replicas, total = s.byShare(total, milli(target.AverageValue))
		current.AverageValue = thousandths(total)
	case !perPod && target.Value != nil:
		replicas, err = s.byTotal(total, milli(target.Value))
		current.Value = thousandths(total)
	default:
		err = fmt.Errorf("invalid metric source: a target of type %s has no such value", target.Type)
	}
	return replicas, current, err
}

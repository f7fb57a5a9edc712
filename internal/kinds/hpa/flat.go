package hpa

import (
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// metric is a metric's target or its reading, free of the shape that each version and
// source gives it. Conversions go through it.
type metric struct {
	source         autoscalingv2.MetricSourceType
	resource       corev1.ResourceName
	container      string
	id             autoscalingv2.MetricIdentifier
	object         autoscalingv2.CrossVersionObjectReference
	value, average *resource.Quantity
	utilization    *int32
}

func (m metric) current() autoscalingv2.MetricValueStatus {
	return autoscalingv2.MetricValueStatus{Value: m.value, AverageValue: m.average, AverageUtilization: m.utilization}
}

// target infers the type, which v1 has no place for.
func (m metric) target() autoscalingv2.MetricTarget {
	target := autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, Value: m.value, AverageValue: m.average, AverageUtilization: m.utilization}
	if m.utilization != nil {
		target.Type = autoscalingv2.UtilizationMetricType
	} else if m.value != nil && m.average == nil {
		target.Type = autoscalingv2.ValueMetricType
	}
	return target
}

func flattenSpec(s autoscalingv2.MetricSpec) metric {
	m, t := metric{source: s.Type}, autoscalingv2.MetricTarget{}
	switch {
	case s.Object != nil:
		m.id, m.object, t = s.Object.Metric, s.Object.DescribedObject, s.Object.Target
	case s.External != nil:
		m.id, t = s.External.Metric, s.External.Target
	case s.Pods != nil:
		m.id, t = s.Pods.Metric, s.Pods.Target
	case s.Resource != nil:
		m.resource, t = s.Resource.Name, s.Resource.Target
	case s.ContainerResource != nil:
		m.resource, m.container, t = s.ContainerResource.Name, s.ContainerResource.Container, s.ContainerResource.Target
	}
	m.value, m.average, m.utilization = own(t.Value), own(t.AverageValue), t.AverageUtilization
	return m
}

func flattenStatus(s autoscalingv2.MetricStatus) metric {
	m, c := metric{source: s.Type}, autoscalingv2.MetricValueStatus{}
	switch {
	case s.Object != nil:
		m.id, m.object, c = s.Object.Metric, s.Object.DescribedObject, s.Object.Current
	case s.External != nil:
		m.id, c = s.External.Metric, s.External.Current
	case s.Pods != nil:
		m.id, c = s.Pods.Metric, s.Pods.Current
	case s.Resource != nil:
		m.resource, c = s.Resource.Name, s.Resource.Current
	case s.ContainerResource != nil:
		m.resource, m.container, c = s.ContainerResource.Name, s.ContainerResource.Container, s.ContainerResource.Current
	}
	m.value, m.average, m.utilization = own(c.Value), own(c.AverageValue), c.AverageUtilization
	return m
}

func (m metric) spec() autoscalingv2.MetricSpec {
	s := autoscalingv2.MetricSpec{Type: m.source}
	switch m.source {
	case autoscalingv2.ObjectMetricSourceType:
		s.Object = &autoscalingv2.ObjectMetricSource{DescribedObject: m.object, Metric: m.id, Target: m.target()}
	case autoscalingv2.ExternalMetricSourceType:
		s.External = &autoscalingv2.ExternalMetricSource{Metric: m.id, Target: m.target()}
	case autoscalingv2.PodsMetricSourceType:
		s.Pods = &autoscalingv2.PodsMetricSource{Metric: m.id, Target: m.target()}
	case autoscalingv2.ResourceMetricSourceType:
		s.Resource = &autoscalingv2.ResourceMetricSource{Name: m.resource, Target: m.target()}
	case autoscalingv2.ContainerResourceMetricSourceType:
		s.ContainerResource = &autoscalingv2.ContainerResourceMetricSource{Name: m.resource, Container: m.container, Target: m.target()}
	}
	return s
}

func (m metric) status() autoscalingv2.MetricStatus {
	s := autoscalingv2.MetricStatus{Type: m.source}
	switch m.source {
	case autoscalingv2.ObjectMetricSourceType:
		s.Object = &autoscalingv2.ObjectMetricStatus{DescribedObject: m.object, Metric: m.id, Current: m.current()}
	case autoscalingv2.ExternalMetricSourceType:
		s.External = &autoscalingv2.ExternalMetricStatus{Metric: m.id, Current: m.current()}
	case autoscalingv2.PodsMetricSourceType:
		s.Pods = &autoscalingv2.PodsMetricStatus{Metric: m.id, Current: m.current()}
	case autoscalingv2.ResourceMetricSourceType:
		s.Resource = &autoscalingv2.ResourceMetricStatus{Name: m.resource, Current: m.current()}
	case autoscalingv2.ContainerResourceMetricSourceType:
		s.ContainerResource = &autoscalingv2.ContainerResourceMetricStatus{Name: m.resource, Container: m.container, Current: m.current()}
	}
	return s
}

// unlessZero reads an amount that v1 cannot leave out.
func unlessZero(q resource.Quantity) *resource.Quantity {
	if q.IsZero() {
		return nil
	}
	return &q
}

func orZero(q *resource.Quantity) resource.Quantity { return ptr.Deref(q, resource.Quantity{}) }

// own copies a quantity, because encoding one writes to it.
func own(q *resource.Quantity) *resource.Quantity {
	if q == nil {
		return nil
	}
	return new(q.DeepCopy())
}

func (m metric) specV1() autoscalingv1.MetricSpec {
	s := autoscalingv1.MetricSpec{Type: autoscalingv1.MetricSourceType(m.source)}
	switch m.source {
	case autoscalingv2.ObjectMetricSourceType:
		s.Object = &autoscalingv1.ObjectMetricSource{
			Target: autoscalingv1.CrossVersionObjectReference(m.object), MetricName: m.id.Name, Selector: m.id.Selector, TargetValue: orZero(m.value), AverageValue: m.average,
		}
	case autoscalingv2.ExternalMetricSourceType:
		s.External = &autoscalingv1.ExternalMetricSource{MetricName: m.id.Name, MetricSelector: m.id.Selector, TargetValue: m.value, TargetAverageValue: m.average}
	case autoscalingv2.PodsMetricSourceType:
		s.Pods = &autoscalingv1.PodsMetricSource{MetricName: m.id.Name, Selector: m.id.Selector, TargetAverageValue: orZero(m.average)}
	case autoscalingv2.ResourceMetricSourceType:
		s.Resource = &autoscalingv1.ResourceMetricSource{Name: m.resource, TargetAverageUtilization: m.utilization, TargetAverageValue: m.average}
	case autoscalingv2.ContainerResourceMetricSourceType:
		s.ContainerResource = &autoscalingv1.ContainerResourceMetricSource{
			Name: m.resource, Container: m.container, TargetAverageUtilization: m.utilization, TargetAverageValue: m.average,
		}
	}
	return s
}

func (m metric) statusV1() autoscalingv1.MetricStatus {
	s := autoscalingv1.MetricStatus{Type: autoscalingv1.MetricSourceType(m.source)}
	switch m.source {
	case autoscalingv2.ObjectMetricSourceType:
		s.Object = &autoscalingv1.ObjectMetricStatus{
			Target: autoscalingv1.CrossVersionObjectReference(m.object), MetricName: m.id.Name, Selector: m.id.Selector, CurrentValue: orZero(m.value), AverageValue: m.average,
		}
	case autoscalingv2.ExternalMetricSourceType:
		s.External = &autoscalingv1.ExternalMetricStatus{MetricName: m.id.Name, MetricSelector: m.id.Selector, CurrentValue: orZero(m.value), CurrentAverageValue: m.average}
	case autoscalingv2.PodsMetricSourceType:
		s.Pods = &autoscalingv1.PodsMetricStatus{MetricName: m.id.Name, Selector: m.id.Selector, CurrentAverageValue: orZero(m.average)}
	case autoscalingv2.ResourceMetricSourceType:
		s.Resource = &autoscalingv1.ResourceMetricStatus{Name: m.resource, CurrentAverageUtilization: m.utilization, CurrentAverageValue: orZero(m.average)}
	case autoscalingv2.ContainerResourceMetricSourceType:
		s.ContainerResource = &autoscalingv1.ContainerResourceMetricStatus{
			Name: m.resource, Container: m.container, CurrentAverageUtilization: m.utilization, CurrentAverageValue: orZero(m.average),
		}
	}
	return s
}

func flattenSpecV1(s autoscalingv1.MetricSpec) metric {
	m := metric{source: autoscalingv2.MetricSourceType(s.Type)}
	switch {
	case s.Object != nil:
		m.id.Name, m.id.Selector, m.object = s.Object.MetricName, s.Object.Selector, autoscalingv2.CrossVersionObjectReference(s.Object.Target)
		m.value, m.average = unlessZero(s.Object.TargetValue), s.Object.AverageValue
	case s.External != nil:
		m.id.Name, m.id.Selector, m.value, m.average = s.External.MetricName, s.External.MetricSelector, s.External.TargetValue, s.External.TargetAverageValue
	case s.Pods != nil:
		m.id.Name, m.id.Selector, m.average = s.Pods.MetricName, s.Pods.Selector, &s.Pods.TargetAverageValue
	case s.Resource != nil:
		m.resource, m.utilization, m.average = s.Resource.Name, s.Resource.TargetAverageUtilization, s.Resource.TargetAverageValue
	case s.ContainerResource != nil:
		c := s.ContainerResource
		m.resource, m.container, m.utilization, m.average = c.Name, c.Container, c.TargetAverageUtilization, c.TargetAverageValue
	}
	return m
}

func flattenStatusV1(s autoscalingv1.MetricStatus) metric {
	m := metric{source: autoscalingv2.MetricSourceType(s.Type)}
	switch {
	case s.Object != nil:
		m.id.Name, m.id.Selector, m.object = s.Object.MetricName, s.Object.Selector, autoscalingv2.CrossVersionObjectReference(s.Object.Target)
		m.value, m.average = &s.Object.CurrentValue, s.Object.AverageValue
	case s.External != nil:
		m.id.Name, m.id.Selector, m.value, m.average = s.External.MetricName, s.External.MetricSelector, &s.External.CurrentValue, s.External.CurrentAverageValue
	case s.Pods != nil:
		m.id.Name, m.id.Selector, m.average = s.Pods.MetricName, s.Pods.Selector, &s.Pods.CurrentAverageValue
	case s.Resource != nil:
		m.resource, m.utilization, m.average = s.Resource.Name, s.Resource.CurrentAverageUtilization, &s.Resource.CurrentAverageValue
	case s.ContainerResource != nil:
		c := s.ContainerResource
		m.resource, m.container, m.utilization, m.average = c.Name, c.Container, c.CurrentAverageUtilization, &c.CurrentAverageValue
	}
	if m.value != nil && m.average != nil {
		m.value = unlessZero(*m.value)
	}
	return m
}

package hpa

import (
	"fmt"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

func checkMetric(errs *check.Errors, metric *field.Path, m autoscalingv2.MetricSpec) {
	if m.Type == "" {
		errs.Required(metric.Child("type"), "must specify a metric source type")
	}
	check.OneOf(errs, metric.Child("type"), m.Type, "ContainerResource", "External", "Object", "Pods", "Resource")
	given := [...]bool{m.Object != nil, m.External != nil, m.Pods != nil, m.Resource != nil, m.ContainerResource != nil}
	for i, name := range [...]string{"object", "external", "pods", "resource", "containerResource"} {
		switch named := string(m.Type) == strings.ToUpper(name[:1])+name[1:]; {
		case named && !given[i]:
			errs.Required(metric.Child(name), "must populate information for the given metric source")
		case !named && given[i] && check.Count(given[:]...) > 1:
			errs.Forbidden(metric.Child(name), "must populate the given metric source only")
		}
	}
	switch {
	case m.Object != nil:
		at, target := metric.Child("object"), m.Object.Target
		checkReference(errs, at.Child("describedObject"), m.Object.DescribedObject, false)
		checkNamedMetric(errs, at, m.Object.Metric, target)
		if target.Value == nil && target.AverageValue == nil {
			errs.Required(at.Child("target", "averageValue"), "must set either a target value or averageValue")
		}
	case m.External != nil:
		at, target := metric.Child("external"), m.External.Target
		checkNamedMetric(errs, at, m.External.Metric, target)
		switch check.Count(target.Value != nil, target.AverageValue != nil) {
		case 0:
			errs.Required(at.Child("target", "averageValue"), "must set either a target value for metric or a per-pod target")
		case 2:
			errs.Forbidden(at.Child("target", "value"), "may not set both a target value for metric and a per-pod target")
		}
	case m.Pods != nil:
		checkNamedMetric(errs, metric.Child("pods"), m.Pods.Metric, m.Pods.Target)
		if m.Pods.Target.AverageValue == nil {
			errs.Required(metric.Child("pods", "target", "averageValue"), "must specify a positive target averageValue")
		}
	case m.Resource != nil:
		checkResourceMetric(errs, metric.Child("resource"), m.Resource.Name, m.Resource.Target)
	case m.ContainerResource != nil:
		at, source := metric.Child("containerResource"), m.ContainerResource
		checkResourceMetric(errs, at, source.Name, source.Target)
		if source.Name != "" {
			errs.Add(podspec.ValidateContainerResourceName(at.Child("name"), source.Name)...)
		}
		errs.RequiredText(at.Child("container"), source.Container, content.IsDNS1123Label)
	}
}

func checkNamedMetric(errs *check.Errors, at *field.Path, metric autoscalingv2.MetricIdentifier, target autoscalingv2.MetricTarget) {
	errs.RequiredText(at.Child("metric", "name"), metric.Name, content.IsPathSegmentName)
	checkTarget(errs, at.Child("target"), target)
}

func checkResourceMetric(errs *check.Errors, at *field.Path, name corev1.ResourceName, target autoscalingv2.MetricTarget) {
	if name == "" {
		errs.Required(at.Child("name"), "must specify a resource name")
	}
	checkTarget(errs, at.Child("target"), target)
	switch check.Count(target.AverageUtilization != nil, target.AverageValue != nil) {
	case 0:
		errs.Required(at.Child("target", "averageUtilization"), "must set either a target raw value or a target utilization")
	case 2:
		errs.Forbidden(at.Child("target", "averageValue"), "may not set both a target raw value and a target utilization")
	}
}

func checkTarget(errs *check.Errors, at *field.Path, target autoscalingv2.MetricTarget) {
	if target.Type == "" {
		errs.Required(at.Child("type"), "must specify a metric target type")
	}
	if !slices.Contains([]autoscalingv2.MetricTargetType{"Utilization", "Value", "AverageValue"}, target.Type) {
		errs.Invalid(at.Child("type"), target.Type, "must be either Utilization, Value, or AverageValue")
	}
	if target.Value != nil && target.Value.Sign() <= 0 {
		errs.Invalid(at.Child("value"), check.Amount(*target.Value), "must be positive")
	}
	if target.AverageValue != nil && target.AverageValue.Sign() <= 0 {
		errs.Invalid(at.Child("averageValue"), check.Amount(*target.AverageValue), "must be positive")
	}
	check.Positive(errs, at.Child("averageUtilization"), ptr.Deref(target.AverageUtilization, 1))
}

// Targets sums up a valid autoscaler's metrics for kubectl.
func Targets(a *autoscalingv2.HorizontalPodAutoscaler) string {
	const shown = 2
	var items []string
	for i, m := range a.Spec.Metrics[:min(shown, len(a.Spec.Metrics))] {
		var current autoscalingv2.MetricValueStatus
		if i < len(a.Status.CurrentMetrics) && a.Status.CurrentMetrics[i].Type == m.Type {
			current = flattenStatus(a.Status.CurrentMetrics[i]).current()
		}
		items = append(items, describe(flattenSpec(m), current))
	}
	if more := len(a.Spec.Metrics) - shown; more > 0 {
		return fmt.Sprintf("%s + %d more...", strings.Join(items, ", "), more)
	}
	return strings.Join(items, ", ")
}

func describe(m metric, current autoscalingv2.MetricValueStatus) string {
	amount := func(q *resource.Quantity) string {
		if q == nil {
			return "<unknown>"
		}
		return check.Amount(*q)
	}
	average := amount(current.AverageValue) + "/" + amount(m.average)
	switch {
	case m.resource != "" && m.average != nil:
		return fmt.Sprintf("%s: %s", m.resource, average)
	case m.resource != "" && current.AverageUtilization == nil:
		return fmt.Sprintf("%s: <unknown>/%d%%", m.resource, *m.utilization)
	case m.resource != "":
		return fmt.Sprintf("%s: %d%%/%d%%", m.resource, *current.AverageUtilization, *m.utilization)
	case m.source == autoscalingv2.PodsMetricSourceType:
		return average
	case m.average != nil:
		return average + " (avg)"
	}
	return amount(current.Value) + "/" + amount(m.value)
}

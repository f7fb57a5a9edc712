// Package hpa holds the rules of the HorizontalPodAutoscaler, and the conversion between its versions.
package hpa

import (
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// Default fills in an autoscaler.
func Default(a *autoscalingv2.HorizontalPodAutoscaler) {
	a.Annotations = withoutCarriers(a.Annotations)
	fill.Nil(&a.Spec.MinReplicas, 1)
	if len(a.Spec.Metrics) == 0 {
		a.Spec.Metrics = []autoscalingv2.MetricSpec{cpuTarget(80)}
	}
	if behavior := a.Spec.Behavior; behavior != nil {
		double := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
		defaultRules(&behavior.ScaleUp, autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}, double)
		defaultRules(&behavior.ScaleDown, double)
		fill.Nil(&behavior.ScaleUp.StabilizationWindowSeconds, 0)
	}
}

func defaultRules(rules **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	fill.Nil(rules, autoscalingv2.HPAScalingRules{})
	fill.Nil(&(*rules).SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	if (*rules).Policies == nil {
		(*rules).Policies = policies
	}
}

func cpuTarget(percent int32) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
		Name: corev1.ResourceCPU, Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &percent},
	}}
}

// Check checks a defaulted spec.
func Check(errs *check.Errors, at *field.Path, spec *autoscalingv2.HorizontalPodAutoscalerSpec) {
	if *spec.MinReplicas < 1 {
		errs.Invalid(at.Child("minReplicas"), *spec.MinReplicas, "must be greater than or equal to 1")
	}
	check.Positive(errs, at.Child("maxReplicas"), spec.MaxReplicas)
	if spec.MaxReplicas < *spec.MinReplicas {
		errs.Invalid(at.Child("maxReplicas"), spec.MaxReplicas, "must be greater than or equal to `minReplicas`")
	}
	checkReference(errs, at.Child("scaleTargetRef"), spec.ScaleTargetRef, spec.ScaleTargetRef.Kind != "ReplicationController")
	for i, metric := range spec.Metrics {
		checkMetric(errs, at.Child("metrics").Index(i), metric)
	}
	if *spec.MinReplicas == 0 && !slices.ContainsFunc(spec.Metrics, func(m autoscalingv2.MetricSpec) bool {
		return m.Type == autoscalingv2.ObjectMetricSourceType || m.Type == autoscalingv2.ExternalMetricSourceType
	}) {
		errs.Forbidden(at.Child("metrics"), "must specify at least one Object or External metric to support scaling to zero replicas")
	}
	if spec.Behavior != nil {
		checkRules(errs, at.Child("behavior", "scaleUp"), spec.Behavior.ScaleUp)
		checkRules(errs, at.Child("behavior", "scaleDown"), spec.Behavior.ScaleDown)
	}
}

func checkReference(errs *check.Errors, at *field.Path, ref autoscalingv2.CrossVersionObjectReference, needsGroup bool) {
	errs.RequiredText(at.Child("kind"), ref.Kind, content.IsPathSegmentName)
	errs.RequiredText(at.Child("name"), ref.Name, content.IsPathSegmentName)
	if version, err := schema.ParseGroupVersion(ref.APIVersion); err != nil {
		errs.Invalid(at.Child("apiVersion"), ref.APIVersion, err.Error())
	} else if needsGroup && version.Group == "" {
		errs.Invalid(at.Child("apiVersion"), ref.APIVersion, "apiVersion must specify API group")
	}
}

func checkRules(errs *check.Errors, at *field.Path, rules *autoscalingv2.HPAScalingRules) {
	window := ptr.Deref(rules.StabilizationWindowSeconds, 0)
	check.NotNegative(errs, at.Child("stabilizationWindowSeconds"), window)
	if window > 3600 {
		errs.Invalid(at.Child("stabilizationWindowSeconds"), window, "must be less than or equal to 3600")
	}
	check.OptionalOneOf(errs, at.Child("selectPolicy"), rules.SelectPolicy,
		autoscalingv2.DisabledPolicySelect, autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect)
	if len(rules.Policies) == 0 {
		errs.Required(at.Child("policies"), "must specify at least one Policy")
	}
	for i, policy := range rules.Policies {
		at := at.Child("policies").Index(i)
		check.OneOf(errs, at.Child("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		check.Positive(errs, at.Child("value"), policy.Value)
		check.Positive(errs, at.Child("periodSeconds"), policy.PeriodSeconds)
		if policy.PeriodSeconds > 1800 {
			errs.Invalid(at.Child("periodSeconds"), policy.PeriodSeconds, "must be less than or equal to 1800")
		}
	}
	if rules.Tolerance != nil {
		errs.Quantity(at.Child("tolerance"), "", *rules.Tolerance)
	}
}

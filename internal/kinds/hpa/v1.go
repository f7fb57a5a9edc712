package hpa

import (
	"encoding/json"
	"maps"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
)

// These annotations carry what v1 has no fields for.
const (
	metricsKey    = "autoscaling.alpha.kubernetes.io/metrics"
	readingsKey   = "autoscaling.alpha.kubernetes.io/current-metrics"
	conditionsKey = "autoscaling.alpha.kubernetes.io/conditions"
	behaviorKey   = "autoscaling.alpha.kubernetes.io/behavior"
)

// The behavior annotation spells its keys as Go does.
type (
	carriedBehavior struct{ ScaleUp, ScaleDown *carriedRules }
	carriedRules    struct {
		StabilizationWindowSeconds *int32
		SelectPolicy               *autoscalingv2.ScalingPolicySelect
		Policies                   []carriedPolicy
		Tolerance                  *resource.Quantity
	}
	carriedPolicy struct {
		Type                 autoscalingv2.HPAScalingPolicyType
		Value, PeriodSeconds int32
	}
)

func carryRules(r *autoscalingv2.HPAScalingRules) *carriedRules {
	if r == nil {
		return nil
	}
	carried := &carriedRules{StabilizationWindowSeconds: r.StabilizationWindowSeconds, SelectPolicy: r.SelectPolicy, Tolerance: own(r.Tolerance)}
	for _, policy := range r.Policies {
		carried.Policies = append(carried.Policies, carriedPolicy(policy))
	}
	return carried
}

// withoutCarriers does not change its argument.
func withoutCarriers(annotations map[string]string) map[string]string {
	for _, key := range [...]string{metricsKey, readingsKey, conditionsKey, behaviorKey} {
		if _, present := annotations[key]; present {
			annotations = maps.Clone(annotations)
			if delete(annotations, key); len(annotations) == 0 {
				return nil
			}
		}
	}
	return annotations
}

// ToV1 shows an autoscaler in autoscaling/v1.
func ToV1(a *autoscalingv2.HorizontalPodAutoscaler) *autoscalingv1.HorizontalPodAutoscaler {
	spec, status := &a.Spec, &a.Status
	v1 := &autoscalingv1.HorizontalPodAutoscaler{
		TypeMeta: a.TypeMeta, ObjectMeta: a.ObjectMeta,
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(spec.ScaleTargetRef), MinReplicas: spec.MinReplicas, MaxReplicas: spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: status.ObservedGeneration, LastScaleTime: status.LastScaleTime,
			CurrentReplicas: status.CurrentReplicas, DesiredReplicas: status.DesiredReplicas,
		},
	}
	carry := func(key string, value any) {
		text, _ := json.Marshal(value) // API types always encode
		v1.Annotations = labels.Merge(v1.Annotations, labels.Set{key: string(text)})
	}
	var others []autoscalingv1.MetricSpec
	for _, s := range spec.Metrics {
		if m := flattenSpec(s); m.isCPUPercent() && v1.Spec.TargetCPUUtilizationPercentage == nil {
			v1.Spec.TargetCPUUtilizationPercentage = m.utilization
		} else {
			others = append(others, m.specV1())
		}
	}
	if len(others) > 0 {
		carry(metricsKey, others)
	}
	var readings []autoscalingv1.MetricStatus
	for _, s := range status.CurrentMetrics {
		m := flattenStatus(s)
		if readings = append(readings, m.statusV1()); m.isCPUPercent() {
			v1.Status.CurrentCPUUtilizationPercentage = m.utilization
		}
	}
	if len(readings) > 0 {
		carry(readingsKey, readings)
	}
	if spec.Behavior != nil {
		carry(behaviorKey, carriedBehavior{carryRules(spec.Behavior.ScaleUp), carryRules(spec.Behavior.ScaleDown)})
	}
	if len(status.Conditions) > 0 {
		carry(conditionsKey, status.Conditions)
	}
	return v1
}

func (m metric) isCPUPercent() bool {
	return m.source == autoscalingv2.ResourceMetricSourceType && m.resource == corev1.ResourceCPU && m.utilization != nil
}

// carried reads an annotation. One that is malformed counts as absent, as in Kubernetes.
func carried[T any](annotations map[string]string, key string) (value T) {
	if err := json.Unmarshal([]byte(annotations[key]), &value); err != nil {
		var absent T
		return absent
	}
	return value
}

// FromV1 undoes ToV1, but that a target for CPU utilization comes last among the metrics.
func FromV1(v1 *autoscalingv1.HorizontalPodAutoscaler) *autoscalingv2.HorizontalPodAutoscaler {
	spec, status := &v1.Spec, &v1.Status
	a := &autoscalingv2.HorizontalPodAutoscaler{
		TypeMeta: v1.TypeMeta, ObjectMeta: v1.ObjectMeta,
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(spec.ScaleTargetRef), MinReplicas: spec.MinReplicas, MaxReplicas: spec.MaxReplicas,
			Behavior: carried[*autoscalingv2.HorizontalPodAutoscalerBehavior](v1.Annotations, behaviorKey),
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: status.ObservedGeneration, LastScaleTime: status.LastScaleTime,
			CurrentReplicas: status.CurrentReplicas, DesiredReplicas: status.DesiredReplicas,
			Conditions: carried[[]autoscalingv2.HorizontalPodAutoscalerCondition](v1.Annotations, conditionsKey),
		},
	}
	a.Annotations = withoutCarriers(v1.Annotations)
	for _, s := range carried[[]autoscalingv1.MetricSpec](v1.Annotations, metricsKey) {
		a.Spec.Metrics = append(a.Spec.Metrics, flattenSpecV1(s).spec())
	}
	if percent := spec.TargetCPUUtilizationPercentage; percent != nil {
		a.Spec.Metrics = append(a.Spec.Metrics, cpuTarget(*percent))
	}
	for _, s := range carried[[]autoscalingv1.MetricStatus](v1.Annotations, readingsKey) {
		a.Status.CurrentMetrics = append(a.Status.CurrentMetrics, flattenStatusV1(s).status())
	}
	if percent := status.CurrentCPUUtilizationPercentage; percent != nil && a.Status.CurrentMetrics == nil {
		reading := metric{source: autoscalingv2.ResourceMetricSourceType, resource: corev1.ResourceCPU, utilization: percent}
		a.Status.CurrentMetrics = []autoscalingv2.MetricStatus{reading.status()}
	}
	return a
}

// Package vpa knows VerticalPodAutoscalers: their fields, which Pods one is for, and what its
// recommendation makes of a Pod. The controller and admission both go by it.
package vpa

import (
	_ "embed" // for the definitions
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/object"
)

// Definitions are those that `proa install vpa` makes.
//
//go:embed definitions.yaml
var Definitions string

// The API of upstream's add-on. Its Go types are tied to another version of Kubernetes.
var (
	Version     = schema.GroupVersion{Group: "autoscaling.k8s.io", Version: "v1"}
	Autoscalers = object.Resource{Group: Version.Group, Resource: "verticalpodautoscalers"}
	Checkpoints = object.Resource{Group: Version.Group, Resource: "verticalpodautoscalercheckpoints"}
)

// The modes. Auto is an old name of Recreate.
const (
	Off               = "Off"
	Initial           = "Initial"
	Recreate          = "Recreate"
	InPlaceOrRecreate = "InPlaceOrRecreate"
	InPlace           = "InPlace"
	Auto              = "Auto"
)

// Autoscaler is a VerticalPodAutoscaler, as far as Proa reads one.
type Autoscaler struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		TargetRef      autoscalingv1.CrossVersionObjectReference
		UpdatePolicy   UpdatePolicy
		ResourcePolicy struct{ ContainerPolicies []Policy }
		Recommenders   []struct{ Name string }
		StartupBoost   any
	}
	Status Status
}

// UpdatePolicy says what may be done to Pods that exist.
type UpdatePolicy struct {
	UpdateMode                        string
	MinReplicas, EvictAfterOOMSeconds *int32
	EvictionRequirements              []struct {
		Resources         []corev1.ResourceName
		ChangeRequirement string
	}
}

// Policy is for the containers of one name, or with "*" for all others.
type Policy struct {
	ContainerName, Mode, ControlledValues string
	MinAllowed, MaxAllowed                corev1.ResourceList
	ControlledResources                   *[]corev1.ResourceName
	OOMBumpUpRatio, OOMMinBumpUp          *resource.Quantity
	MemoryAggregationIntervalSeconds      *int32
	MemoryAggregationIntervalCount        *int64
	StartupBoost                          any
}

// Status is written whole.
type Status struct {
	Recommendation struct {
		Containers []Recommendation `json:"containerRecommendations,omitempty"`
	} `json:"recommendation"`
	Conditions         []Condition `json:"conditions,omitempty"`
	ObservedGeneration int64       `json:"observedGeneration,omitempty"`
}

// Recommendation is for the requests of one container.
type Recommendation struct {
	ContainerName  string              `json:"containerName"`
	Target         corev1.ResourceList `json:"target"`
	LowerBound     corev1.ResourceList `json:"lowerBound,omitempty"`
	UpperBound     corev1.ResourceList `json:"upperBound,omitempty"`
	UncappedTarget corev1.ResourceList `json:"uncappedTarget,omitempty"`
}

// Condition is one of a Status.
type Condition struct {
	Type               string                 `json:"type"`
	Status             corev1.ConditionStatus `json:"status"`
	LastTransitionTime metav1.Time            `json:"lastTransitionTime"`
	Reason             string                 `json:"reason,omitempty"`
	Message            string                 `json:"message,omitempty"`
}

// Mode returns one of the modes other than Auto.
func (a *Autoscaler) Mode() string {
	if mode := a.Spec.UpdatePolicy.UpdateMode; mode != "" && mode != Auto {
		return mode
	}
	return Recreate
}

// PolicyFor returns the policy of a container.
func (a *Autoscaler) PolicyFor(container string) (found Policy) {
	for _, policy := range a.Spec.ResourcePolicy.ContainerPolicies {
		switch policy.ContainerName {
		case container:
			return policy
		case "*":
			found = policy
		}
	}
	return found
}

// Resources returns those that the policy lets the autoscaler set.
func (p Policy) Resources() []corev1.ResourceName {
	return slices.DeleteFunc([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
		return p.Mode == Off || p.ControlledResources != nil && !slices.Contains(*p.ControlledResources, name)
	})
}

// RecommendationFor returns an empty one if there is none.
func (a *Autoscaler) RecommendationFor(container string) Recommendation {
	for _, recommendation := range a.Status.Recommendation.Containers {
		if recommendation.ContainerName == container {
			return recommendation
		}
	}
	return Recommendation{}
}

package vpa

import (
	"context"
	"fmt"
	"slices"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// Plugin stands in for the add-on's webhook.
var Plugin = admission.Plugin{Mutate: sizeNewPod, Validate: check}

// Horizontals is the collection of HorizontalPodAutoscalers.
var Horizontals = v2.Resource("horizontalpodautoscalers")

func sizeNewPod(_ context.Context, r *admission.Request) error {
	pod, is := r.Object.(*corev1.Pod)
	if !is || r.Operation != admission.Create || r.Cluster.Catalog().StoredAs(Autoscalers) == nil {
		return nil
	}
	if a := For(r.Cluster, pod); a != nil {
		if sized := a.Size(r.Cluster, pod); !object.Equal(sized, pod.Spec.Containers) {
			pod.Spec.Containers = sized
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "vpaUpdates", "Pod resources updated by "+a.Name)
		}
	}
	return nil
}

func check(_ context.Context, r *admission.Request) error {
	if r.Resource != Autoscalers && r.Resource != Horizontals || r.Object == nil || r.Subresource != "" || r.Cluster.Catalog().StoredAs(Autoscalers) == nil {
		return nil
	}
	warn := func(a *Autoscaler, horizontal *v2.HorizontalPodAutoscaler) {
		if conflict := Conflict(a, horizontal); conflict != "" {
			r.Cluster.Warn(conflict)
		}
	}
	if horizontal, is := r.Object.(*v2.HorizontalPodAutoscaler); is {
		for _, a := range Targeting(r.Cluster, r.Key.Namespace, horizontal.Spec.ScaleTargetRef.Kind, horizontal.Spec.ScaleTargetRef.Name) {
			warn(a, horizontal)
		}
	}
	if r.Resource != Autoscalers || r.Object.GetDeletionTimestamp() != nil {
		return nil
	}
	a := wire.As[Autoscaler](r.Object)
	if a == nil {
		return r.Forbid("a field has the wrong type, or a number too many digits")
	}
	for _, horizontal := range r.Cluster.List(Horizontals, object.Query{Namespace: r.Key.Namespace}) {
		warn(a, horizontal.(*v2.HorizontalPodAutoscaler))
	}
	policies := a.Spec.ResourcePolicy.ContainerPolicies
	if a.Spec.StartupBoost != nil || slices.ContainsFunc(policies, func(p Policy) bool { return p.StartupBoost != nil }) {
		r.Cluster.Warn("Proa stores startupBoost, but boosts nothing")
	}
	for i, policy := range policies {
		if mistake := policy.mistake(); mistake != "" {
			return r.Forbid("spec.resourcePolicy.containerPolicies[%d]: %s", i, mistake)
		}
	}
	return nil
}

func (p Policy) mistake() string {
	for _, name := range (Policy{}).Resources() {
		const vast = 1e15
		if p.MinAllowed.Name(name, "").AsApproximateFloat64() > vast || p.MaxAllowed.Name(name, "").AsApproximateFloat64() > vast {
			return fmt.Sprintf("a bound of %s may be at most 1P", name)
		}
		if _, capped := p.MaxAllowed[name]; capped && Amount(p.MaxAllowed, name) < max(Amount(p.MinAllowed, name), 1) {
			return fmt.Sprintf("maxAllowed %s must be positive, and no less than minAllowed", name)
		}
	}
	switch {
	case p.ContainerName == "":
		return `containerName is required: "*" stands for all`
	case p.OOMBumpUpRatio != nil && p.OOMBumpUpRatio.AsApproximateFloat64() < 1:
		return "oomBumpUpRatio must be at least 1"
	case p.OOMMinBumpUp != nil && p.OOMMinBumpUp.Sign() < 0:
		return "oomMinBumpUp must not be negative"
	}
	return ""
}

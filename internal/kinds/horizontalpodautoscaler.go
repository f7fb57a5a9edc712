package kinds

import (
	"strconv"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/hpa"
)

type autoscaler = autoscalingv2.HorizontalPodAutoscaler

// HorizontalPodAutoscaler sets a workload's replicas from metrics.
var HorizontalPodAutoscaler = define(Info{
	Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers",
	ShortNames: []string{"hpa"}, Categories: []string{"all"}, Namespaced: true,
}, Rules[*autoscaler]{
	Default:        hpa.Default,
	PrepareCreate:  func(a *autoscaler, _ time.Time) { a.Status = autoscalingv2.HorizontalPodAutoscalerStatus{} },
	PrepareUpdate:  func(a, old *autoscaler) { a.Status = old.Status },
	ValidateCreate: validateAutoscaler,
	ValidateUpdate: revalidate(validateAutoscaler, nil),
	Subresources: statusSubresource(func(a, old *autoscaler) { a.Spec = old.Spec }, func(a, old *autoscaler) field.ErrorList {
		errs := checkMetaUpdate(&a.ObjectMeta, &old.ObjectMeta)
		check.NotNegative(&errs, statusPath.Child("currentReplicas"), a.Status.CurrentReplicas)
		check.NotNegative(&errs, statusPath.Child("desiredReplicas"), a.Status.DesiredReplicas)
		return errs.List
	}),
	Columns: columns{
		nameColumn, column("Reference", "What is scaled."), column("Targets", "Each metric, and its target."),
		column("MinPods", "The fewest replicas."), column("MaxPods", "The most replicas."), column("Replicas", "How many replicas there are."), ageColumn,
	},
	Row: func(a *autoscaler, now time.Time) metav1.TableRow {
		return row(a.Name, a.Spec.ScaleTargetRef.Kind+"/"+a.Spec.ScaleTargetRef.Name, hpa.Targets(a), strconv.Itoa(int(*a.Spec.MinReplicas)),
			int64(a.Spec.MaxReplicas), int64(a.Status.CurrentReplicas), age(a.CreationTimestamp, now))
	},
})

var horizontalPodAutoscalerV1 = defineVersion(HorizontalPodAutoscaler, "autoscaling", "v1", hpa.FromV1, hpa.ToV1, nil)

func validateAutoscaler(a *autoscaler) field.ErrorList {
	errs := checkCoreMeta(&a.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	hpa.Check(&errs, specPath, &a.Spec)
	return errs.List
}

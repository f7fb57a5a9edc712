package kinds

import (
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"

	"github.com/proa-project/proa/internal/object"
)

// Deployment rolls Pods from one template to the next, through ReplicaSets.
var Deployment = define(Info{
	Group: "apps", Version: "v1", Kind: "Deployment", Plural: "deployments", ShortNames: []string{"deploy"}, Categories: []string{"all"}, Namespaced: true,
}, Rules[*appsv1.Deployment]{
	Default: defaultDeployment,
	PrepareCreate: func(d *appsv1.Deployment, _ time.Time) {
		d.Generation, d.Status = 1, appsv1.DeploymentStatus{}
		podspec.DropDisabled(&d.Spec.Template.Spec)
	},
	PrepareUpdate: func(d, old *appsv1.Deployment) {
		d.Status = old.Status
		podspec.DropDisabled(&d.Spec.Template.Spec)
		// Annotations count, because they are copied to the ReplicaSets.
		if !maps.Equal(d.Annotations, old.Annotations) || !object.Equal(&d.Spec, &old.Spec) {
			d.Generation++
		}
	},
	ValidateCreate: validateDeployment,
	ValidateUpdate: revalidate(validateDeployment, func(errs *check.Errors, d, old *appsv1.Deployment) {
		errs.Immutable(specPath.Child("selector"), d.Spec.Selector, old.Spec.Selector)
	}),
	Warnings: func(d, old *appsv1.Deployment) []string {
		if old == nil {
			return append(hostnameWarnings(d.Name, "Pod names and hostnames"), templateWarnings(&d.Spec.Template)...)
		}
		if d.Generation != old.Generation {
			return templateWarnings(&d.Spec.Template)
		}
		return nil
	},
	Subresources: statusSubresource(func(d, old *appsv1.Deployment) { d.Spec, d.Labels = old.Spec, old.Labels }, validateDeploymentStatus),
	Scale: func(d *appsv1.Deployment) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
		return scaleOf(d.Spec.Replicas, d.Status.Replicas, d.Spec.Selector)
	},
	SetReplicas: func(d *appsv1.Deployment, replicas int32) { d.Spec.Replicas = &replicas },
	Columns: append(columns{
		nameColumn, column("Ready", "How many of the wanted Pods are ready."), column("Up-to-date", "How many Pods have the latest template."),
		column("Available", "How many Pods have been ready for long enough."), ageColumn,
	}, templateColumns...),
	Row: func(d *appsv1.Deployment, now time.Time) metav1.TableRow {
		return workloadRow(&d.Spec.Template, d.Spec.Selector, d.Name, fmt.Sprintf("%d/%d", d.Status.ReadyReplicas, *d.Spec.Replicas),
			int64(d.Status.UpdatedReplicas), int64(d.Status.AvailableReplicas), age(d.CreationTimestamp, now))
	},
})

func defaultDeployment(d *appsv1.Deployment) {
	spec, strategy := &d.Spec, &d.Spec.Strategy
	fill.Nil(&spec.Replicas, 1)
	fill.Nil(&spec.RevisionHistoryLimit, 10)
	fill.Nil(&spec.ProgressDeadlineSeconds, 600)
	fill.Zero(&strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		fill.Nil(&strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		fill.Nil(&strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		fill.Nil(&strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
	}
	podspec.Default(&spec.Template.Spec)
}

func validateDeployment(d *appsv1.Deployment) field.ErrorList {
	errs, spec := checkCoreMeta(&d.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain), &d.Spec
	check.NotNegative(&errs, specPath.Child("replicas"), *spec.Replicas)
	checkReplicated(&errs, spec.Selector, &spec.Template)
	switch at := specPath.Child("strategy"); spec.Strategy.Type {
	case appsv1.RollingUpdateDeploymentStrategyType:
		checkRollingUpdate(&errs, at.Child("rollingUpdate"), spec.Strategy.RollingUpdate)
	case appsv1.RecreateDeploymentStrategyType:
		if spec.Strategy.RollingUpdate != nil {
			errs.Forbidden(at.Child("rollingUpdate"), "may not be specified when strategy `type` is 'Recreate'")
		}
	default:
		errs.Add(field.NotSupported(at, spec.Strategy, []string{"Recreate", "RollingUpdate"}))
	}
	check.NotNegative(&errs, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	check.NotNegative(&errs, specPath.Child("revisionHistoryLimit"), *spec.RevisionHistoryLimit)
	check.NotNegative(&errs, specPath.Child("progressDeadlineSeconds"), *spec.ProgressDeadlineSeconds)
	if *spec.ProgressDeadlineSeconds <= spec.MinReadySeconds {
		errs.Invalid(specPath.Child("progressDeadlineSeconds"), *spec.ProgressDeadlineSeconds, "must be greater than minReadySeconds")
	}
	return errs.List
}

func checkRollingUpdate(errs *check.Errors, at *field.Path, rolling *appsv1.RollingUpdateDeployment) {
	unavailable := checkShareOfPods(errs, at.Child("maxUnavailable"), *rolling.MaxUnavailable)
	if surge := checkCountOrPercent(errs, at.Child("maxSurge"), *rolling.MaxSurge); surge == 0 && unavailable == 0 {
		errs.Invalid(at.Child("maxUnavailable"), *rolling.MaxUnavailable, "may not be 0 when `maxSurge` is 0")
	}
}

// checkCountOrPercent returns the number in value, or 0 if there is none.
func checkCountOrPercent(errs *check.Errors, at *field.Path, value intstr.IntOrString) int {
	if value.Type == intstr.Int {
		check.NotNegative(errs, at, value.IntVal)
	} else {
		errs.Invalid(at, value, validation.IsValidPercent(value.StrVal)...)
		value.StrVal = strings.TrimSuffix(value.StrVal, "%")
	}
	return value.IntValue()
}

func validateDeploymentStatus(d, old *appsv1.Deployment) field.ErrorList {
	errs, s := checkMetaUpdate(&d.ObjectMeta, &old.ObjectMeta), &d.Status
	checkReplicaCounts(&errs, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, s.TerminatingReplicas, s.ObservedGeneration)
	checkShare(&errs, "updatedReplicas", s.UpdatedReplicas, s.Replicas)
	check.NotNegative(&errs, statusPath.Child("unavailableReplicas"), s.UnavailableReplicas)
	checkCollisions(&errs, s.CollisionCount, old.Status.CollisionCount)
	return errs.List
}

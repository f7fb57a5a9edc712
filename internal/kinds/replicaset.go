package kinds

import (
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"

	"github.com/proa-project/proa/internal/object"
)

// ReplicaSet keeps a number of identical Pods running.
var ReplicaSet = define(Info{
	Group: "apps", Version: "v1", Kind: "ReplicaSet", Plural: "replicasets", ShortNames: []string{"rs"}, Categories: []string{"all"}, Namespaced: true,
}, Rules[*appsv1.ReplicaSet]{
	Default: func(rs *appsv1.ReplicaSet) {
		fill.Nil(&rs.Spec.Replicas, 1)
		podspec.Default(&rs.Spec.Template.Spec)
	},
	PrepareCreate: func(rs *appsv1.ReplicaSet, _ time.Time) {
		rs.Generation, rs.Status = 1, appsv1.ReplicaSetStatus{}
		podspec.DropDisabled(&rs.Spec.Template.Spec)
	},
	PrepareUpdate: func(rs, old *appsv1.ReplicaSet) {
		rs.Status = old.Status
		podspec.DropDisabled(&rs.Spec.Template.Spec)
		if !object.Equal(&rs.Spec, &old.Spec) {
			rs.Generation++
		}
	},
	ValidateCreate: validateReplicaSet,
	ValidateUpdate: revalidate(validateReplicaSet, func(errs *check.Errors, rs, old *appsv1.ReplicaSet) {
		errs.Immutable(specPath.Child("selector"), rs.Spec.Selector, old.Spec.Selector)
	}),
	Warnings: func(rs, old *appsv1.ReplicaSet) []string {
		if old == nil {
			return append(hostnameWarnings(rs.Name, "Pod names and hostnames"), templateWarnings(&rs.Spec.Template)...)
		}
		if rs.Generation != old.Generation {
			return templateWarnings(&rs.Spec.Template)
		}
		return nil
	},
	Subresources: statusSubresource(func(rs, old *appsv1.ReplicaSet) { rs.Spec = old.Spec }, validateReplicaSetStatus),
	Scale: func(rs *appsv1.ReplicaSet) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
		return scaleOf(rs.Spec.Replicas, rs.Status.Replicas, rs.Spec.Selector)
	},
	SetReplicas: func(rs *appsv1.ReplicaSet, replicas int32) { rs.Spec.Replicas = &replicas },
	Columns: append(columns{
		nameColumn, countColumn("Desired", "How many Pods there should be."), countColumn("Current", "How many Pods there are."),
		countColumn("Ready", "How many Pods are ready."), ageColumn,
	}, templateColumns...),
	Row: func(rs *appsv1.ReplicaSet, now time.Time) metav1.TableRow {
		return workloadRow(&rs.Spec.Template, rs.Spec.Selector,
			rs.Name, int64(*rs.Spec.Replicas), int64(rs.Status.Replicas), int64(rs.Status.ReadyReplicas), age(rs.CreationTimestamp, now))
	},
	Fields: map[string]func(*appsv1.ReplicaSet) string{
		"status.replicas": func(rs *appsv1.ReplicaSet) string { return strconv.Itoa(int(rs.Status.Replicas)) },
	},
})

func validateReplicaSet(rs *appsv1.ReplicaSet) field.ErrorList {
	errs := checkCoreMeta(&rs.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	check.NotNegative(&errs, specPath.Child("replicas"), *rs.Spec.Replicas)
	check.NotNegative(&errs, specPath.Child("minReadySeconds"), rs.Spec.MinReadySeconds)
	checkReplicated(&errs, rs.Spec.Selector, &rs.Spec.Template)
	return errs.List
}

func validateReplicaSetStatus(rs, old *appsv1.ReplicaSet) field.ErrorList {
	errs, s := checkMetaUpdate(&rs.ObjectMeta, &old.ObjectMeta), &rs.Status
	checkReplicaCounts(&errs, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, s.TerminatingReplicas, s.ObservedGeneration)
	checkShare(&errs, "fullyLabeledReplicas", s.FullyLabeledReplicas, s.Replicas)
	return errs.List
}

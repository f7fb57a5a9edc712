package kinds

import (
	"maps"
	"strconv"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// ReplicationController is the forerunner of the ReplicaSet.
var ReplicationController = define(Info{
	Version: "v1", Kind: "ReplicationController", Plural: "replicationcontrollers", ShortNames: []string{"rc"}, Categories: []string{"all"},
	Namespaced: true, StorageName: "controllers", OrphansByDefault: true,
}, Rules[*corev1.ReplicationController]{
	Default: func(rc *corev1.ReplicationController) {
		fill.Nil(&rc.Spec.Replicas, 1)
		if template := rc.Spec.Template; template != nil {
			podspec.Default(&template.Spec)
			if len(rc.Spec.Selector) == 0 {
				rc.Spec.Selector = maps.Clone(template.Labels)
			}
			if len(rc.Labels) == 0 {
				rc.Labels = maps.Clone(template.Labels)
			}
		}
	},
	PrepareCreate: func(rc *corev1.ReplicationController, _ time.Time) {
		rc.Generation, rc.Status = 1, corev1.ReplicationControllerStatus{}
		if rc.Spec.Template != nil {
			podspec.DropDisabled(&rc.Spec.Template.Spec)
		}
	},
	PrepareUpdate: func(rc, old *corev1.ReplicationController) {
		rc.Status = old.Status
		if rc.Spec.Template != nil {
			podspec.DropDisabled(&rc.Spec.Template.Spec)
		}
		countChange(&rc.ObjectMeta, &rc.Spec, &old.Spec)
	},
	ValidateCreate: validateReplicationController,
	ValidateUpdate: revalidate(validateReplicationController, nil),
	Warnings: func(rc, old *corev1.ReplicationController) (warnings []string) {
		if old == nil {
			warnings = hostnameWarnings(rc.Name, "Pod names and hostnames")
		}
		if specIsNew(rc, old) {
			warnings = append(warnings, templateWarnings(rc.Spec.Template)...)
		}
		return warnings
	},
	Subresources: statusSubresource(func(rc, old *corev1.ReplicationController) { rc.Spec = old.Spec }, func(rc, old *corev1.ReplicationController) field.ErrorList {
		errs, s := checkMetaUpdate(&rc.ObjectMeta, &old.ObjectMeta), &rc.Status
		checkReplicaCounts(&errs, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, nil, s.ObservedGeneration)
		checkShare(&errs, "fullyLabeledReplicas", s.FullyLabeledReplicas, s.Replicas)
		return errs.List
	}),
	Scale: func(rc *corev1.ReplicationController) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
		return scaleOf(rc.Spec.Replicas, rc.Status.Replicas, &metav1.LabelSelector{MatchLabels: rc.Spec.Selector})
	},
	SetReplicas: func(rc *corev1.ReplicationController, replicas int32) { rc.Spec.Replicas = &replicas },
	Columns:     ReplicaSet.Columns,
	Row: func(rc *corev1.ReplicationController, now time.Time) metav1.TableRow {
		return workloadRow(rc.Spec.Template, &metav1.LabelSelector{MatchLabels: rc.Spec.Selector},
			rc.Name, int64(*rc.Spec.Replicas), int64(rc.Status.Replicas), int64(rc.Status.ReadyReplicas), age(rc.CreationTimestamp, now))
	},
	Fields: map[string]func(*corev1.ReplicationController) string{
		"status.replicas": func(rc *corev1.ReplicationController) string { return strconv.Itoa(int(rc.Status.Replicas)) },
	},
})

func validateReplicationController(rc *corev1.ReplicationController) field.ErrorList {
	errs, spec := checkCoreMeta(&rc.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain), &rc.Spec
	check.NotNegative(&errs, specPath.Child("replicas"), *spec.Replicas)
	check.NotNegative(&errs, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	if len(spec.Selector) == 0 {
		errs.Required(specPath.Child("selector"), "")
	}
	at := specPath.Child("template")
	if spec.Template == nil {
		errs.Required(at, "")
		return errs.List
	}
	if !labels.ValidatedSetSelector(spec.Selector).Matches(labels.Set(spec.Template.Labels)) {
		errs.Invalid(at.Child("metadata", "labels"), spec.Template.Labels, "`selector` does not match template `labels`")
	}
	errs.Add(podspec.ValidateTemplate(spec.Template, at)...)
	checkRunsForEver(&errs, "ReplicationController", &spec.Template.Spec)
	return errs.List
}

package kinds

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"

	"github.com/proa-project/proa/internal/object"
)

// StatefulSet runs Pods that keep their names and volumes.
var StatefulSet = define(Info{
	Group: "apps", Version: "v1", Kind: "StatefulSet", Plural: "statefulsets", ShortNames: []string{"sts"}, Categories: []string{"all"}, Namespaced: true,
}, Rules[*appsv1.StatefulSet]{
	Default: defaultStatefulSet,
	PrepareCreate: func(s *appsv1.StatefulSet, _ time.Time) {
		s.Generation, s.Status = 1, appsv1.StatefulSetStatus{}
		dropDisabledFromStatefulSet(&s.Spec)
	},
	PrepareUpdate: func(s, old *appsv1.StatefulSet) {
		s.Status = old.Status
		dropDisabledFromStatefulSet(&s.Spec)
		countChange(&s.ObjectMeta, &s.Spec, &old.Spec)
	},
	ValidateCreate: validateNewStatefulSet,
	ValidateUpdate: revalidate(validateStatefulSet, func(errs *check.Errors, s, old *appsv1.StatefulSet) {
		fixed := func(s *appsv1.StatefulSetSpec) *appsv1.StatefulSetSpec {
			return &appsv1.StatefulSetSpec{
				Selector: s.Selector, VolumeClaimTemplates: s.VolumeClaimTemplates, ServiceName: s.ServiceName, PodManagementPolicy: s.PodManagementPolicy,
			}
		}
		if !object.Equal(fixed(&s.Spec), fixed(&old.Spec)) {
			errs.Forbidden(specPath, "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', "+
				"'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
		}
	}),
	Warnings: func(s, old *appsv1.StatefulSet) (warnings []string) {
		if specIsNew(s, old) {
			warnings = templateWarnings(&s.Spec.Template)
		}
		for i := range s.Spec.VolumeClaimTemplates {
			warnings = append(warnings, claimSpecWarnings(specPath.Child("volumeClaimTemplates").Index(i), &s.Spec.VolumeClaimTemplates[i].Spec)...)
		}
		if *s.Spec.RevisionHistoryLimit < 0 {
			warnings = append(warnings, "spec.revisionHistoryLimit: a negative value retains all historical revisions; a value >= 0 is recommended")
		}
		return warnings
	},
	Subresources: statusSubresource(func(s, old *appsv1.StatefulSet) { s.Spec = old.Spec }, validateStatefulSetStatus),
	Scale: func(s *appsv1.StatefulSet) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
		return scaleOf(s.Spec.Replicas, s.Status.Replicas, s.Spec.Selector)
	},
	SetReplicas: func(s *appsv1.StatefulSet, replicas int32) { s.Spec.Replicas = &replicas },
	Columns:     append(columns{nameColumn, column("Ready", "How many of the wanted Pods are ready."), ageColumn}, templateColumns[:2]...),
	Row: func(s *appsv1.StatefulSet, now time.Time) metav1.TableRow {
		cells := workloadRow(&s.Spec.Template, nil, s.Name, fmt.Sprintf("%d/%d", s.Status.ReadyReplicas, *s.Spec.Replicas), age(s.CreationTimestamp, now)).Cells
		return row(cells[:len(cells)-1]...) // it shows no selector
	},
})

func defaultStatefulSet(s *appsv1.StatefulSet) {
	spec, strategy := &s.Spec, &s.Spec.UpdateStrategy
	fill.Nil(&spec.Replicas, 1)
	fill.Nil(&spec.RevisionHistoryLimit, 10)
	fill.Zero(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		fill.Nil(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		fill.Nil(&strategy.RollingUpdate.Partition, 0)
	}
	fill.Nil(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	fill.Zero(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	fill.Zero(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	podspec.Default(&spec.Template.Spec)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		if named := (metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}); claim.TypeMeta != named {
			claim.TypeMeta = named
		}
		defaultClaim(claim)
	}
}

// dropDisabledFromStatefulSet clears maxUnavailable too: whatever the field's comment says,
// Kubernetes 1.36 has it off by default (kubernetes/kubernetes#137904).
func dropDisabledFromStatefulSet(spec *appsv1.StatefulSetSpec) {
	podspec.DropDisabled(&spec.Template.Spec)
	if rolling := spec.UpdateStrategy.RollingUpdate; rolling != nil {
		fill.Drop(&rolling.MaxUnavailable)
	}
}

// validateNewStatefulSet also checks the parts that cannot change later.
func validateNewStatefulSet(s *appsv1.StatefulSet) field.ErrorList {
	errs, spec := check.Errors{List: validateStatefulSet(s)}, &s.Spec
	errs.OptionalText(specPath.Child("serviceName"), spec.ServiceName, content.IsDNS1123Label)
	for i := range spec.VolumeClaimTemplates {
		errs.Add(podspec.ValidateClaimSpec(specPath.Child("volumeClaimTemplates").Index(i).Child("spec"), &spec.VolumeClaimTemplates[i].Spec)...)
	}
	return errs.List
}

func validateStatefulSet(s *appsv1.StatefulSet) field.ErrorList {
	errs, spec := checkCoreMeta(&s.ObjectMeta, namespaced, apivalidation.NameIsDNSLabel), &s.Spec
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		errs.Invalid(specPath.Child("podManagementPolicy"), policy, "must be 'OrderedReady' or 'Parallel'")
	}
	switch at, strategy := specPath.Child("updateStrategy"), spec.UpdateStrategy; {
	case strategy.Type != appsv1.OnDeleteStatefulSetStrategyType && strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType:
		errs.Invalid(at, strategy, "must be 'RollingUpdate' or 'OnDelete'")
	case strategy.RollingUpdate == nil:
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		errs.Invalid(at.Child("rollingUpdate"), strategy.RollingUpdate, "only allowed for updateStrategy 'RollingUpdate'")
	default:
		check.NotNegativeIfSet(&errs, at.Child("rollingUpdate", "partition"), strategy.RollingUpdate.Partition)
	}
	at, retention := specPath.Child("persistentVolumeClaimRetentionPolicy"), spec.PersistentVolumeClaimRetentionPolicy
	check.OneOf(&errs, at.Child("whenDeleted"), retention.WhenDeleted, "Retain", "Delete")
	check.OneOf(&errs, at.Child("whenScaled"), retention.WhenScaled, "Retain", "Delete")
	check.NotNegative(&errs, specPath.Child("replicas"), *spec.Replicas)
	check.NotNegative(&errs, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	if spec.Ordinals != nil {
		check.NotNegative(&errs, specPath.Child("ordinals.start"), spec.Ordinals.Start)
	}
	if checkWorkloadSelector(&errs, "statefulset", spec.Selector, spec.Template.Labels) {
		errs.Add(podspec.ValidateTemplate(withClaimedVolumes(spec), specPath.Child("template"))...)
	} else {
		errs.Invalid(specPath.Child("selector"), spec.Selector, "")
	}
	checkRunsForEver(&errs, "StatefulSet", &spec.Template.Spec)
	return errs.List
}

// withClaimedVolumes returns the template as each Pod will have it: with the set's claims
// as volumes, and with the hostname left to the controller.
func withClaimedVolumes(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template, claimed := spec.Template, sets.Set[string]{}
	template.Spec.Volumes, template.Spec.Hostname, template.Spec.Subdomain = nil, "", ""
	for i := range spec.VolumeClaimTemplates {
		if name := spec.VolumeClaimTemplates[i].Name; !check.Repeats(claimed, name) {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		}
	}
	for _, volume := range spec.Template.Spec.Volumes {
		if !claimed.Has(volume.Name) {
			template.Spec.Volumes = append(template.Spec.Volumes, volume)
		}
	}
	return &template
}

func validateStatefulSetStatus(set, old *appsv1.StatefulSet) field.ErrorList {
	errs, s := checkMetaUpdate(&set.ObjectMeta, &old.ObjectMeta), &set.Status
	checkReplicaCounts(&errs, s.Replicas, s.ReadyReplicas, s.AvailableReplicas, nil, s.ObservedGeneration)
	checkShare(&errs, "currentReplicas", s.CurrentReplicas, s.Replicas)
	checkShare(&errs, "updatedReplicas", s.UpdatedReplicas, s.Replicas)
	checkCollisions(&errs, s.CollisionCount, old.Status.CollisionCount)
	return errs.List
}

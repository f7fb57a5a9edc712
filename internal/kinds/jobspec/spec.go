// Package jobspec holds the rules of the Job spec, which Jobs and CronJobs share, and of a Job's status.
package jobspec

import (
	"fmt"
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

const (
	// maxIndexed bounds the parallelism of an indexed Job, and the failures that its status lists.
	maxIndexed = 100_000
	// maxIndexedWhenHuge takes its place when there are more completions than that.
	maxIndexedWhenHuge = 10_000

	needsIndexes = "requires indexed completion mode"
)

// IsIndexed reports whether each of a Job's Pods has a number.
func IsIndexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// Default fills in a Job's spec.
func Default(spec *batchv1.JobSpec) {
	if spec.Parallelism == nil {
		fill.Nil(&spec.Completions, 1)
		spec.Parallelism = new(int32(1))
	}
	if spec.BackoffLimitPerIndex != nil {
		fill.Nil(&spec.BackoffLimit, math.MaxInt32)
	}
	fill.Nil(&spec.BackoffLimit, 6)
	fill.Nil(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	fill.Nil(&spec.Suspend, false)
	fill.Nil(&spec.ManualSelector, false)
	if spec.PodFailurePolicy != nil {
		fill.Nil(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	fill.Nil(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	DefaultTemplate(spec)
}

// DefaultTemplate fills in a CronJob's template, which leaves the rest to each of its Jobs.
func DefaultTemplate(spec *batchv1.JobSpec) {
	podspec.Default(&spec.Template.Spec)
	if spec.PodFailurePolicy == nil {
		return
	}
	for _, rule := range spec.PodFailurePolicy.Rules {
		for i := range rule.OnPodConditions {
			fill.Zero(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}

// Check checks all of a spec but its selector.
func Check(errs *check.Errors, at *field.Path, spec *batchv1.JobSpec) {
	check.NotNegativeIfSet(errs, at.Child("parallelism"), spec.Parallelism)
	check.NotNegativeIfSet(errs, at.Child("completions"), spec.Completions)
	check.NotNegativeIfSet(errs, at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds)
	check.NotNegativeIfSet(errs, at.Child("backoffLimit"), spec.BackoffLimit)
	check.NotNegativeIfSet(errs, at.Child("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished)
	check.NotNegativeIfSet(errs, at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex)
	check.NotNegativeIfSet(errs, at.Child("maxFailedIndexes"), spec.MaxFailedIndexes)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		errs.Required(at.Child("backoffLimitPerIndex"), "when maxFailedIndexes is specified")
	}
	if spec.ManagedBy != nil {
		errs.Add(validation.IsDomainPrefixedPath(at.Child("managedBy"), *spec.ManagedBy)...)
		errs.MaxLength(at.Child("managedBy"), *spec.ManagedBy, 63)
	}
	check.OptionalOneOf(errs, at.Child("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	if IsIndexed(spec) {
		checkIndexed(errs, at, spec)
	} else {
		checkNotIndexed(errs, at, spec)
	}
	replacements := []batchv1.PodReplacementPolicy{batchv1.Failed, batchv1.TerminatingOrFailed}
	if spec.PodFailurePolicy != nil {
		checkFailurePolicy(errs, at.Child("podFailurePolicy", "rules"), spec)
		replacements = replacements[:1]
	}
	check.OptionalOneOf(errs, at.Child("podReplacementPolicy"), spec.PodReplacementPolicy, replacements...)

	errs.Add(podspec.ValidateTemplate(&spec.Template, at.Child("template"))...)
	switch at, policy := at.Child("template", "spec", "restartPolicy"), spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways: // the default, so probably left out
		errs.Required(at, `valid values: "OnFailure", "Never"`)
	case policy == corev1.RestartPolicyOnFailure && spec.PodFailurePolicy != nil:
		errs.Invalid(at, policy, `only "Never" is supported when podFailurePolicy is specified`)
	default:
		check.OneOf(errs, at, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}
}

func checkNotIndexed(errs *check.Errors, at *field.Path, spec *batchv1.JobSpec) {
	plain := spec.CompletionMode == nil || *spec.CompletionMode == batchv1.NonIndexedCompletion
	if plain && spec.BackoffLimitPerIndex != nil {
		errs.Invalid(at.Child("backoffLimitPerIndex"), *spec.BackoffLimitPerIndex, needsIndexes)
	}
	if plain && spec.MaxFailedIndexes != nil {
		errs.Invalid(at.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, needsIndexes)
	}
	if spec.SuccessPolicy != nil {
		errs.Invalid(at.Child("successPolicy"), *spec.SuccessPolicy, needsIndexes)
	}
}

func checkIndexed(errs *check.Errors, at *field.Path, spec *batchv1.JobSpec) {
	atMost := func(name string, value *int32, limit int32, when string) {
		if value != nil && *value > limit {
			errs.Invalid(at.Child(name), *value, fmt.Sprintf("must be less than or equal to %d%s", limit, when))
		}
	}
	if spec.Completions == nil {
		errs.Required(at.Child("completions"), "when completion mode is Indexed")
	} else if spec.MaxFailedIndexes != nil && *spec.MaxFailedIndexes > *spec.Completions {
		errs.Invalid(at.Child("maxFailedIndexes"), *spec.MaxFailedIndexes, "must be less than or equal to completions")
	}
	atMost("parallelism", spec.Parallelism, maxIndexed, " when completion mode is Indexed")
	atMost("maxFailedIndexes", spec.MaxFailedIndexes, maxIndexed, "")
	if ptr.Deref(spec.Completions, 0) > maxIndexed && spec.BackoffLimitPerIndex != nil {
		when := fmt.Sprintf(" when completions are above %d and used with backoff limit per index", maxIndexed)
		if spec.MaxFailedIndexes == nil {
			errs.Required(at.Child("maxFailedIndexes"), fmt.Sprintf("must be specified when completions is above %d", maxIndexed))
		}
		atMost("parallelism", spec.Parallelism, maxIndexedWhenHuge, when)
		atMost("maxFailedIndexes", spec.MaxFailedIndexes, maxIndexedWhenHuge, when)
	}
	if spec.SuccessPolicy != nil {
		checkSuccessPolicy(errs, at.Child("successPolicy", "rules"), spec.SuccessPolicy.Rules, ptr.Deref(spec.Completions, 0))
	}
}

// CheckUpdate checks that a Job's spec changed only in the ways that it may.
func CheckUpdate(errs *check.Errors, job, previous *batchv1.Job) {
	at, spec, old := field.NewPath("spec"), &job.Spec, &previous.Spec
	switch {
	case !IsIndexed(spec):
		errs.Immutable(at.Child("completions"), spec.Completions, old.Completions)
	case spec.Completions != nil && !ptr.Equal(spec.Completions, old.Completions) && !ptr.Equal(spec.Completions, spec.Parallelism):
		errs.Invalid(at.Child("completions"), spec.Completions, "can only be modified in tandem with spec.parallelism")
	}
	errs.Immutable(at.Child("selector"), spec.Selector, old.Selector)
	errs.Immutable(at.Child("completionMode"), spec.CompletionMode, old.CompletionMode)
	errs.Immutable(at.Child("podFailurePolicy"), spec.PodFailurePolicy, old.PodFailurePolicy)
	errs.Immutable(at.Child("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, old.BackoffLimitPerIndex)
	errs.Immutable(at.Child("managedBy"), spec.ManagedBy, old.ManagedBy)
	errs.Immutable(at.Child("successPolicy"), spec.SuccessPolicy, old.SuccessPolicy)

	allowed, status := &old.Template, &previous.Status
	if *old.Suspend && status.Active == 0 && (status.StartTime == nil || Holds(status, batchv1.JobSuspended)) {
		allowed = withPlacementOf(allowed, &spec.Template)
	}
	check.Frozen(errs, at.Child("template"), &spec.Template, allowed)
}

// withPlacementOf returns old with the changes that a queue may make to a suspended Job.
func withPlacementOf(old, changed *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	merged := old.DeepCopy()
	merged.Labels, merged.Annotations = changed.Labels, changed.Annotations
	to, from := &merged.Spec, &changed.Spec
	to.NodeSelector, to.Tolerations, to.SchedulingGates = from.NodeSelector, from.Tolerations, from.SchedulingGates
	affinity := ptr.Deref(to.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = ptr.Deref(from.Affinity, corev1.Affinity{}).NodeAffinity
	if to.Affinity = &affinity; affinity == (corev1.Affinity{}) && from.Affinity == nil {
		to.Affinity = nil
	}
	for i := range min(len(to.Containers), len(from.Containers)) {
		to.Containers[i].Resources = from.Containers[i].Resources
	}
	for i := range min(len(to.InitContainers), len(from.InitContainers)) {
		to.InitContainers[i].Resources = from.InitContainers[i].Resources
	}
	return merged
}

// Warnings advises on a valid spec.
func Warnings(at *field.Path, spec *batchv1.JobSpec) (warnings []string) {
	if IsIndexed(spec) && *spec.Completions > maxIndexed && ptr.Deref(spec.Parallelism, 0) > maxIndexedWhenHuge {
		warnings = append(warnings, at.String()+": In Indexed Jobs with a number of completions higher than 10^5 and a parallelism higher than 10^4, "+
			"Kubernetes might not be able to track completedIndexes when a big number of indexes fail")
	}
	return append(warnings, podspec.Warnings(at.Child("template"), &spec.Template.ObjectMeta, &spec.Template.Spec)...)
}

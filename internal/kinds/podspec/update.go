package podspec

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/diff"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"

	"github.com/proa-project/proa/internal/object"
)

const updatableFields = "`spec.containers[*].image`,`spec.initContainers[*].image`,`spec.activeDeadlineSeconds`," +
	"`spec.tolerations` (only additions to existing tolerations)," +
	"`spec.terminationGracePeriodSeconds` (allow it to be set to 1 if it was previously negative)"

// ValidatePodUpdate checks that a Pod's spec changed only in the few ways that it may.
func ValidatePodUpdate(spec, old *corev1.PodSpec) field.ErrorList {
	v, at := validator{spec: spec}, field.NewPath("spec")
	// What may change is put back as it was in rest, which must then equal old.
	rest := *spec
	var ok bool
	if rest.Containers, ok = v.imageUpdates(at.Child(regularList), spec.Containers, old.Containers); !ok {
		return v.List
	}
	if rest.InitContainers, ok = v.imageUpdates(at.Child(initList), spec.InitContainers, old.InitContainers); !ok {
		return v.List
	}
	if !v.deadlineUpdate(at.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, old.ActiveDeadlineSeconds) {
		return v.List
	}
	v.tolerationsUpdate(at.Child("tolerations"), old.Tolerations)
	for i, gate := range spec.SchedulingGates {
		if !slices.Contains(old.SchedulingGates, gate) {
			v.Forbidden(at.Child("schedulingGates").Index(i).Child("name"),
				fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name))
		}
	}
	rest.ActiveDeadlineSeconds, rest.Tolerations, rest.SchedulingGates = old.ActiveDeadlineSeconds, old.Tolerations, old.SchedulingGates
	if len(old.SchedulingGates) > 0 {
		v.gatedUpdate(at, old)
		rest.NodeSelector, rest.Affinity = old.NodeSelector, withNodeAffinityOf(spec.Affinity, old.Affinity)
	}
	if !object.Equal(&rest, old) {
		v.Forbidden(at, "pod updates may not change fields other than "+updatableFields+"\n"+diff.Diff(old.DeepCopy(), rest.DeepCopy()))
	}
	return v.List
}

// imageUpdates returns the containers with their old images, if they are as many as before.
func (v *validator) imageUpdates(at *field.Path, containers, old []corev1.Container) ([]corev1.Container, bool) {
	if len(containers) != len(old) {
		v.Forbidden(at, "pod updates may not add or remove containers")
		return nil, false
	}
	restored := slices.Clone(containers)
	for i := range restored {
		restored[i].Image = old[i].Image
	}
	return restored, true
}

// deadlineUpdate reports whether the rest of the update is worth checking.
func (v *validator) deadlineUpdate(at *field.Path, deadline, old *int64) bool {
	switch {
	case deadline == nil && old != nil:
		v.Invalid(at, deadline, "must not update from a positive integer to nil value")
	case deadline == nil:
	case *deadline < 0 || *deadline > math.MaxInt32:
		v.Invalid(at, *deadline, validation.InclusiveRangeError(0, math.MaxInt32))
		return false
	case old != nil && *deadline > *old:
		v.Invalid(at, *deadline, "must be less than or equal to previous value")
		return false
	}
	return true
}

func (v *validator) tolerationsUpdate(at *field.Path, old []corev1.Toleration) {
	for _, before := range old {
		if !slices.ContainsFunc(v.spec.Tolerations, func(now corev1.Toleration) bool { return now.MatchToleration(&before) }) {
			v.Forbidden(at, "existing toleration can not be modified except its tolerationSeconds")
			return
		}
	}
}

// gatedUpdate lets a Pod that waits at a scheduling gate narrow its choice of nodes.
func (v *validator) gatedUpdate(at *field.Path, old *corev1.PodSpec) {
	for key, value := range old.NodeSelector {
		if now, kept := v.spec.NodeSelector[key]; !kept || now != value {
			v.Invalid(at.Child("nodeSelector"), v.spec.NodeSelector, "only additions to spec.nodeSelector are allowed (no mutations or deletions)")
			break
		}
	}
	terms, before := requiredNodeTerms(v.spec.Affinity), requiredNodeTerms(old.Affinity)
	list := at.Child("affinity", "nodeAffinity", requiredTerms, "nodeSelectorTerms")
	if len(before) > 0 && len(terms) != len(before) {
		v.Invalid(list, terms, "no additions/deletions to non-empty NodeSelectorTerms list are allowed")
		return
	}
	for i := range before {
		if !extends(terms[i].MatchExpressions, before[i].MatchExpressions) || !extends(terms[i].MatchFields, before[i].MatchFields) {
			v.Invalid(list.Index(i), terms[i], "only additions are allowed (no mutations or deletions)")
		}
	}
}

func extends(now, before []corev1.NodeSelectorRequirement) bool {
	return len(now) >= len(before) && object.Equal(now[:len(before)], before)
}

func requiredNodeTerms(affinity *corev1.Affinity) []corev1.NodeSelectorTerm {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

func withNodeAffinityOf(affinity, old *corev1.Affinity) *corev1.Affinity {
	merged, before := ptr.Deref(affinity, corev1.Affinity{}), ptr.Deref(old, corev1.Affinity{})
	if merged.NodeAffinity = before.NodeAffinity; merged == before {
		return old
	}
	return &merged
}

// ValidateProfileAnnotationsKept refuses changes to the annotations that a running Pod was set up by.
func ValidateProfileAnnotationsKept(annotations, old map[string]string) field.ErrorList {
	var errs check.Errors
	compare := func(from, to map[string]string, verb string, alsoValues bool) {
		for key, value := range from {
			if other, kept := to[key]; kept && (other == value || !alsoValues) {
				continue
			}
			at := field.NewPath("metadata", "annotations").Key(key)
			if strings.HasPrefix(key, appArmorPrefix) {
				errs.Forbidden(at, "may not "+verb+" AppArmor annotations")
			} else if key == corev1.MirrorPodAnnotationKey {
				errs.Forbidden(at, "may not "+verb+" mirror pod annotation")
			}
		}
	}
	compare(old, annotations, "remove or update", true)
	compare(annotations, old, "add", false)
	return errs.List
}

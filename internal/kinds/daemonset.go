package kinds

import (
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"

	"github.com/proa-project/proa/internal/object"
)

// DaemonSet runs a Pod on every node that suits it.
var DaemonSet = define(Info{
	Group: "apps", Version: "v1", Kind: "DaemonSet", Plural: "daemonsets", ShortNames: []string{"ds"}, Categories: []string{"all"}, Namespaced: true,
}, Rules[*appsv1.DaemonSet]{
	Default: func(d *appsv1.DaemonSet) {
		if templateGeneration(d) == 0 { // here, so that the writer comes to own it
			setTemplateGeneration(d, 0)
		}
		strategy := &d.Spec.UpdateStrategy
		fill.Zero(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
		if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
			fill.Nil(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		}
		if rolling := strategy.RollingUpdate; rolling != nil {
			fill.Nil(&rolling.MaxSurge, intstr.FromInt32(0))
			if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
				fill.Nil(&rolling.MaxUnavailable, intstr.FromInt32(1))
			}
			fill.Nil(&rolling.MaxUnavailable, intstr.FromInt32(0))
		}
		fill.Nil(&d.Spec.RevisionHistoryLimit, 10)
		podspec.Default(&d.Spec.Template.Spec)
	},
	PrepareCreate: func(d *appsv1.DaemonSet, _ time.Time) {
		d.Generation, d.Status = 1, appsv1.DaemonSetStatus{}
		podspec.DropDisabled(&d.Spec.Template.Spec)
		setTemplateGeneration(d, max(1, templateGeneration(d)))
	},
	PrepareUpdate: func(d, old *appsv1.DaemonSet) {
		d.Status = old.Status
		podspec.DropDisabled(&d.Spec.Template.Spec)
		countChange(&d.ObjectMeta, &d.Spec, &old.Spec)
		generation := templateGeneration(old)
		if !object.Equal(&d.Spec.Template, &old.Spec.Template) {
			generation++
		}
		setTemplateGeneration(d, generation)
	},
	ValidateCreate: validateDaemonSet,
	ValidateUpdate: revalidate(validateDaemonSet, func(errs *check.Errors, d, old *appsv1.DaemonSet) {
		errs.Immutable(specPath.Child("selector"), d.Spec.Selector, old.Spec.Selector)
	}),
	Warnings: func(d, old *appsv1.DaemonSet) []string {
		if old == nil || templateGeneration(d) != templateGeneration(old) {
			return templateWarnings(&d.Spec.Template)
		}
		return nil
	},
	Subresources: statusSubresource(func(d, old *appsv1.DaemonSet) { d.Spec = old.Spec }, validateDaemonSetStatus),
	Columns: append(columns{
		nameColumn, countColumn("Desired", "How many nodes should run the Pod."), countColumn("Current", "How many of them do."),
		countColumn("Ready", "On how many it is ready."), countColumn("Up-to-date", "On how many it has the latest template."),
		countColumn("Available", "On how many it has been ready for long enough."), column("Node Selector", "The labels that its nodes must have."), ageColumn,
	}, templateColumns...),
	Row: func(d *appsv1.DaemonSet, now time.Time) metav1.TableRow {
		s := &d.Status
		return workloadRow(&d.Spec.Template, d.Spec.Selector, d.Name, int64(s.DesiredNumberScheduled), int64(s.CurrentNumberScheduled), int64(s.NumberReady),
			int64(s.UpdatedNumberScheduled), int64(s.NumberAvailable), labels.FormatLabels(d.Spec.Template.Spec.NodeSelector), age(d.CreationTimestamp, now))
	},
})

// templateGeneration counts the changes to the template alone. It is 0 if missing or malformed.
func templateGeneration(d *appsv1.DaemonSet) int64 {
	generation, _ := strconv.ParseInt(d.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64)
	return generation
}

func setTemplateGeneration(d *appsv1.DaemonSet, generation int64) {
	d.Annotations = labels.Merge(d.Annotations, labels.Set{appsv1.DeprecatedTemplateGeneration: strconv.FormatInt(generation, 10)})
}

func validateDaemonSet(d *appsv1.DaemonSet) field.ErrorList {
	errs, spec := checkCoreMeta(&d.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain), &d.Spec
	errs.Selector(specPath.Child("selector"), spec.Selector)
	checkSelects(&errs, "daemonset", spec.Selector, spec.Template.Labels)
	errs.Add(podspec.ValidateTemplate(&spec.Template, specPath.Child("template"))...)
	checkRunsForEver(&errs, "DaemonSet", &spec.Template.Spec)
	check.NotNegative(&errs, specPath.Child("minReadySeconds"), spec.MinReadySeconds)
	check.NotNegative(&errs, specPath.Child("revisionHistoryLimit"), *spec.RevisionHistoryLimit)
	switch at := specPath.Child("updateStrategy"); spec.UpdateStrategy.Type {
	case appsv1.OnDeleteDaemonSetStrategyType:
	case appsv1.RollingUpdateDaemonSetStrategyType:
		at, rolling := at.Child("rollingUpdate"), spec.UpdateStrategy.RollingUpdate
		unavailable, surge := checkShareOfPods(&errs, at.Child("maxUnavailable"), *rolling.MaxUnavailable), checkShareOfPods(&errs, at.Child("maxSurge"), *rolling.MaxSurge)
		switch check.Count(unavailable != 0, surge != 0) {
		case 0:
			errs.Required(at.Child("maxUnavailable"), "cannot be 0 when maxSurge is 0")
		case 2:
			errs.Invalid(at.Child("maxSurge"), *rolling.MaxSurge, "may not be set when maxUnavailable is non-zero")
		}
	default:
		errs.Add(field.NotSupported(at, spec.UpdateStrategy, []string{"RollingUpdate", "OnDelete"}))
	}
	return errs.List
}

func validateDaemonSetStatus(d, old *appsv1.DaemonSet) field.ErrorList {
	errs, s := checkMetaUpdate(&d.ObjectMeta, &old.ObjectMeta), &d.Status
	check.NotNegative(&errs, statusPath.Child("currentNumberScheduled"), s.CurrentNumberScheduled)
	check.NotNegative(&errs, statusPath.Child("numberMisscheduled"), s.NumberMisscheduled)
	check.NotNegative(&errs, statusPath.Child("desiredNumberScheduled"), s.DesiredNumberScheduled)
	check.NotNegative(&errs, statusPath.Child("numberReady"), s.NumberReady)
	check.NotNegative(&errs, statusPath.Child("observedGeneration"), s.ObservedGeneration)
	check.NotNegative(&errs, statusPath.Child("updatedNumberScheduled"), s.UpdatedNumberScheduled)
	check.NotNegative(&errs, statusPath.Child("numberAvailable"), s.NumberAvailable)
	check.NotNegative(&errs, statusPath.Child("numberUnavailable"), s.NumberUnavailable)
	checkCollisions(&errs, s.CollisionCount, old.Status.CollisionCount)
	return errs.List
}

package kinds

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// Namespace scopes names. Its spec's finalizers hold it until its contents are gone.
var Namespace = define(Info{
	Version: "v1", Kind: "Namespace", Plural: "namespaces", ShortNames: []string{"ns"},
	ReturnsDeleted: true, NoDeleteCollection: true,
}, Rules[*corev1.Namespace]{
	PrepareDelete: func(ns *corev1.Namespace, _ time.Time) { ns.Status.Phase = corev1.NamespaceTerminating },
	Default:       defaultNamespace,
	PrepareCreate: func(ns *corev1.Namespace, _ time.Time) {
		ns.Status = corev1.NamespaceStatus{}
		defaultNamespace(ns) // a generated name was not known before
		if !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
			ns.Spec.Finalizers = append(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
		}
	},
	PrepareUpdate:  func(ns, old *corev1.Namespace) { ns.Spec, ns.Status = old.Spec, old.Status },
	ValidateCreate: validateNamespace,
	ValidateUpdate: revalidate(validateNamespace, nil),
	Subresources: map[string]Subresource[*corev1.Namespace]{
		"status": {
			Prepare:  func(ns, old *corev1.Namespace) { ns.Spec = old.Spec },
			Validate: revalidate(validateNamespace, checkNamespacePhase),
			Ignores:  []string{"spec"},
		},
		"finalize": {
			Prepare:  func(ns, old *corev1.Namespace) { ns.Status = old.Status },
			Validate: revalidate(validateNamespace, nil),
			Ignores:  []string{"status"},
		},
	},
	Columns: columns{nameColumn, column("Status", "The status of the namespace"), ageColumn},
	Row: func(ns *corev1.Namespace, now time.Time) metav1.TableRow {
		return row(ns.Name, string(ns.Status.Phase), age(ns.CreationTimestamp, now))
	},
	Fields: map[string]func(*corev1.Namespace) string{
		"status.phase": func(ns *corev1.Namespace) string { return string(ns.Status.Phase) },
	},
})

func defaultNamespace(ns *corev1.Namespace) {
	if ns.Labels[corev1.LabelMetadataName] != ns.Name && ns.Name != "" {
		metav1.SetMetaDataLabel(&ns.ObjectMeta, corev1.LabelMetadataName, ns.Name)
	}
	fill.Zero(&ns.Status.Phase, corev1.NamespaceActive)
}

func validateNamespace(ns *corev1.Namespace) field.ErrorList {
	errs := checkCoreMeta(&ns.ObjectMeta, clusterScoped, apivalidation.ValidateNamespaceName)
	for _, finalizer := range ns.Spec.Finalizers {
		errs.Text(specPath.Child("finalizers"), string(finalizer), content.IsLabelKey)
		errs.Text(specPath.Child("finalizers"), string(finalizer), isStandardOrQualified)
	}
	return errs.List
}

func checkNamespacePhase(errs *check.Errors, ns, _ *corev1.Namespace) {
	switch at, phase := statusPath.Child("Phase"), ns.Status.Phase; {
	case ns.DeletionTimestamp == nil && phase != corev1.NamespaceActive:
		errs.Invalid(at, phase, "may only be 'Active' if `deletionTimestamp` is empty")
	case ns.DeletionTimestamp != nil && phase != corev1.NamespaceTerminating:
		errs.Invalid(at, phase, "may only be 'Terminating' if `deletionTimestamp` is not empty")
	}
}

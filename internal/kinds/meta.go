package kinds

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/object"
)

var (
	metadataPath = field.NewPath("metadata")
	specPath     = field.NewPath("spec")
	statusPath   = field.NewPath("status")
)

// Arguments of checkMeta.
const (
	namespaced    = true
	clusterScoped = false
)

// checkMeta starts the validation of a new object.
func checkMeta(meta *metav1.ObjectMeta, inNamespace bool, nameRule apivalidation.ValidateNameFunc) check.Errors {
	return check.Errors{List: apivalidation.ValidateObjectMeta(meta, inNamespace, nameRule, metadataPath)}
}

// checkCoreMeta is checkMeta with the oldest groups' stricter rule for finalizers.
func checkCoreMeta(meta *metav1.ObjectMeta, inNamespace bool, nameRule apivalidation.ValidateNameFunc) check.Errors {
	errs := checkMeta(meta, inNamespace, nameRule)
	checkFinalizerDomains(&errs, meta)
	return errs
}

// checkMetaUpdate starts the validation of a changed object.
func checkMetaUpdate(meta, old *metav1.ObjectMeta) check.Errors {
	errs := check.Errors{List: apivalidation.ValidateObjectMetaUpdate(meta, old, metadataPath)}
	errs.Add(apivalidation.ValidateFinalizers(meta.Finalizers, metadataPath.Child("finalizers"))...)
	return errs
}

func checkFinalizerDomains(errs *check.Errors, meta *metav1.ObjectMeta) {
	for i, finalizer := range meta.Finalizers {
		errs.Text(metadataPath.Child("finalizers").Index(i), finalizer, isStandardOrQualified)
	}
}

func isStandardOrQualified(finalizer string) []string {
	switch finalizer {
	case string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents:
	default:
		if !strings.Contains(finalizer, "/") {
			return []string{"name is neither a standard finalizer name nor is it fully qualified"}
		}
	}
	return nil
}

// revalidate makes an update's validation from that of a new object and, unless it is nil,
// a check of what changed. A fault that both see is reported once.
func revalidate[T object.Object](whole func(T) field.ErrorList, change func(errs *check.Errors, obj, old T)) func(obj, old T) field.ErrorList {
	return func(obj, old T) field.ErrorList {
		errs := check.Errors{List: whole(obj)}
		for _, fault := range apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, metadataPath) {
			if !slices.ContainsFunc(errs.List, func(known *field.Error) bool { return known.Error() == fault.Error() }) {
				errs.Add(fault)
			}
		}
		if change != nil {
			change(&errs, obj, old)
		}
		return errs.List
	}
}

func statusSubresource[T object.Object](prepare func(obj, old T), validate func(obj, old T) field.ErrorList) map[string]Subresource[T] {
	return map[string]Subresource[T]{"status": {Prepare: prepare, Validate: validate, Ignores: []string{"spec"}}}
}

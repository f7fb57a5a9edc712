package kinds

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/podspec"
)

// PodTemplate stores a template for Pods by itself.
var PodTemplate = define(Info{
	Version: "v1", Kind: "PodTemplate", Plural: "podtemplates", Namespaced: true, ReturnsDeleted: true,
}, Rules[*corev1.PodTemplate]{
	Default: func(t *corev1.PodTemplate) { podspec.Default(&t.Template.Spec) },
	PrepareCreate: func(t *corev1.PodTemplate, _ time.Time) {
		t.Generation = 1
		podspec.DropDisabled(&t.Template.Spec)
	},
	PrepareUpdate: func(t, old *corev1.PodTemplate) {
		podspec.DropDisabled(&t.Template.Spec)
		countChange(&t.ObjectMeta, &t.Template, &old.Template)
	},
	ValidateCreate: validatePodTemplate,
	ValidateUpdate: revalidate(validatePodTemplate, nil),
	Warnings: func(t, old *corev1.PodTemplate) []string {
		if !specIsNew(t, old) {
			return nil
		}
		return podspec.Warnings(field.NewPath("template"), &t.Template.ObjectMeta, &t.Template.Spec)
	},
	Columns: columns{
		nameColumn, column("Containers", templateColumns[0].Description), column("Images", templateColumns[1].Description),
		column("Pod Labels", "The labels in the template."),
	},
	Row: func(t *corev1.PodTemplate, _ time.Time) metav1.TableRow {
		return workloadRow(&t.Template, &metav1.LabelSelector{MatchLabels: t.Template.Labels}, t.Name)
	},
})

func validatePodTemplate(t *corev1.PodTemplate) field.ErrorList {
	errs := checkCoreMeta(&t.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	return append(errs.List, podspec.ValidateTemplate(&t.Template, field.NewPath("template"))...)
}

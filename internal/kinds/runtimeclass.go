package kinds

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// RuntimeClass names a way of running containers.
var RuntimeClass = define(Info{
	Group: nodev1.GroupName, Version: "v1", Kind: "RuntimeClass", Plural: "runtimeclasses", CreateOnUpdate: true, NeedsResourceVersion: true,
}, Rules[*nodev1.RuntimeClass]{
	ValidateCreate: validateRuntimeClass,
	ValidateUpdate: revalidate(validateRuntimeClass, func(errs *check.Errors, c, old *nodev1.RuntimeClass) {
		errs.Immutable(field.NewPath("handler"), c.Handler, old.Handler)
	}),
	Warnings: func(c, _ *nodev1.RuntimeClass) (warnings []string) {
		for _, key := range slices.Sorted(maps.Keys(ptr.Deref(c.Scheduling, nodev1.Scheduling{}).NodeSelector)) {
			if advice := podspec.NodeLabelAdvice(key); advice != "" {
				warnings = append(warnings, "scheduling.nodeSelector: "+advice)
			}
		}
		return warnings
	},
	Columns: columns{nameColumn, column("Handler", "The runtime's name on the node."), ageColumn},
	Row: func(c *nodev1.RuntimeClass, now time.Time) metav1.TableRow {
		return row(c.Name, c.Handler, age(c.CreationTimestamp, now))
	},
})

func validateRuntimeClass(c *nodev1.RuntimeClass) field.ErrorList {
	errs := checkMeta(&c.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	errs.Text(field.NewPath("handler"), c.Handler, content.IsDNS1123Label)
	if c.Overhead != nil {
		errs.Add(podspec.ValidateOverhead(field.NewPath("overhead"), c.Overhead.PodFixed)...)
	}
	if c.Scheduling == nil {
		return errs.List
	}
	errs.Labels(field.NewPath("scheduling", "nodeSelector"), c.Scheduling.NodeSelector)
	list, seen := field.NewPath("scheduling", "tolerations"), sets.Set[corev1.Toleration]{}
	errs.Add(podspec.ValidateTolerations(list.Child("tolerations"), c.Scheduling.Tolerations)...)
	for i, toleration := range c.Scheduling.Tolerations {
		if toleration.TolerationSeconds = nil; check.Repeats(seen, toleration) {
			errs.Duplicate(list.Index(i), toleration)
		}
	}
	return errs.List
}

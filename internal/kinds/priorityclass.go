package kinds

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// PriorityClass names a priority that Pods can have.
var PriorityClass = define(Info{
	Group: schedulingv1.GroupName, Version: "v1", Kind: "PriorityClass", Plural: "priorityclasses", ShortNames: []string{"pc"},
}, Rules[*schedulingv1.PriorityClass]{
	Default:        func(c *schedulingv1.PriorityClass) { fill.Nil(&c.PreemptionPolicy, corev1.PreemptLowerPriority) },
	PrepareCreate:  func(c *schedulingv1.PriorityClass, _ time.Time) { c.Generation = 1 },
	ValidateCreate: validatePriorityClass,
	ValidateUpdate: func(c, old *schedulingv1.PriorityClass) field.ErrorList {
		errs := checkMetaUpdate(&c.ObjectMeta, &old.ObjectMeta)
		if c.Value != old.Value {
			errs.Forbidden(field.NewPath("value"), "may not be changed in an update.")
		}
		errs.Immutable(field.NewPath("preemptionPolicy"), c.PreemptionPolicy, old.PreemptionPolicy)
		return errs.List
	},
	Columns: columns{
		nameColumn, countColumn("Value", "The priority."), flagColumn("Global-Default", "Whether Pods that name no class get this one."),
		ageColumn, column("PreemptionPolicy", "Whether its Pods may displace others."),
	},
	Row: func(c *schedulingv1.PriorityClass, now time.Time) metav1.TableRow {
		return row(c.Name, int64(c.Value), c.GlobalDefault, age(c.CreationTimestamp, now), string(*c.PreemptionPolicy))
	},
})

const highestForUsers = 1_000_000_000

// SystemPriorityClasses returns the classes that every cluster has.
func SystemPriorityClasses() []*schedulingv1.PriorityClass {
	return []*schedulingv1.PriorityClass{
		{ObjectMeta: metav1.ObjectMeta{Name: "system-cluster-critical"}, Value: 2 * highestForUsers, Description: "For Pods that the cluster needs, on whichever node."},
		{ObjectMeta: metav1.ObjectMeta{Name: "system-node-critical"}, Value: 2*highestForUsers + 1000, Description: "For Pods that their node needs."},
	}
}

func validatePriorityClass(c *schedulingv1.PriorityClass) field.ErrorList {
	errs := checkCoreMeta(&c.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	reserved := func(why string) {
		errs.Forbidden(metadataPath.Child("name"), "priority class names with 'system-' prefix are reserved for system use only. error: "+why)
	}
	system := SystemPriorityClasses()
	i := slices.IndexFunc(system, func(s *schedulingv1.PriorityClass) bool { return s.Name == c.Name })
	switch known := i >= 0; {
	case known && c.Value != system[i].Value:
		reserved(fmt.Sprintf("value of %v PriorityClass must be %v", c.Name, system[i].Value))
	case known && c.GlobalDefault:
		reserved(fmt.Sprintf("globalDefault of %v PriorityClass must be false", c.Name))
	case known:
	case strings.HasPrefix(c.Name, "system-"):
		reserved(c.Name + " is not a known system priority class")
	case c.Value > highestForUsers:
		errs.Forbidden(field.NewPath("value"), fmt.Sprintf("maximum allowed value of a user defined priority is %v", highestForUsers))
	}
	check.RequiredOneOf(&errs, field.NewPath("preemptionPolicy"), *c.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	return errs.List
}

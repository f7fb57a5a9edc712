package kinds

import (
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/devices"
)

// ResourceSlice lists some of the devices that a driver offers.
var ResourceSlice = define(Info{
	Group: resourcev1.GroupName, Version: "v1", Kind: "ResourceSlice", Plural: "resourceslices", ReturnsDeleted: true,
}, Rules[*resourcev1.ResourceSlice]{
	PrepareCreate: func(s *resourcev1.ResourceSlice, now time.Time) {
		s.Generation = 1
		devices.DropDisabled(&s.Spec)
		devices.StampTaints(&s.Spec, &resourcev1.ResourceSliceSpec{}, now)
	},
	PrepareUpdate: func(s, _ *resourcev1.ResourceSlice) { devices.DropDisabled(&s.Spec) },
	Stamp: func(s, old *resourcev1.ResourceSlice, now time.Time) {
		devices.StampTaints(&s.Spec, &old.Spec, now)
		countChange(&s.ObjectMeta, &s.Spec, &old.Spec)
	},
	ValidateCreate: validateResourceSlice,
	ValidateUpdate: revalidate(validateResourceSlice, func(errs *check.Errors, s, old *resourcev1.ResourceSlice) {
		errs.Immutable(specPath.Child("pool", "name"), s.Spec.Pool.Name, old.Spec.Pool.Name)
		errs.Immutable(specPath.Child("driver"), s.Spec.Driver, old.Spec.Driver)
		errs.Immutable(specPath.Child("nodeName"), s.Spec.NodeName, old.Spec.NodeName)
	}),
	Columns: columns{nameColumn, column("Node", "The node that has the devices."), column("Driver", "Their driver."), column("Pool", "Their pool."), ageColumn},
	Row: func(s *resourcev1.ResourceSlice, now time.Time) metav1.TableRow {
		return row(s.Name, ptr.Deref(s.Spec.NodeName, ""), s.Spec.Driver, s.Spec.Pool.Name, age(s.CreationTimestamp, now))
	},
	Fields: map[string]func(*resourcev1.ResourceSlice) string{
		resourcev1.ResourceSliceSelectorNodeName: func(s *resourcev1.ResourceSlice) string { return ptr.Deref(s.Spec.NodeName, "") },
		resourcev1.ResourceSliceSelectorDriver:   func(s *resourcev1.ResourceSlice) string { return s.Spec.Driver },
	},
})

func validateResourceSlice(s *resourcev1.ResourceSlice) field.ErrorList {
	errs := checkCoreMeta(&s.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	devices.CheckSlice(&errs, specPath, &s.Spec)
	return errs.List
}

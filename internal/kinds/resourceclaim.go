package kinds

import (
	"cmp"
	"strings"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/devices"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// DeviceClass names a sort of device that claims can ask for.
var DeviceClass = define(Info{
	Group: resourcev1.GroupName, Version: "v1", Kind: "DeviceClass", Plural: "deviceclasses", ReturnsDeleted: true,
}, Rules[*resourcev1.DeviceClass]{
	PrepareCreate:  func(c *resourcev1.DeviceClass, _ time.Time) { c.Generation = 1 },
	PrepareUpdate:  func(c, old *resourcev1.DeviceClass) { countChange(&c.ObjectMeta, &c.Spec, &old.Spec) },
	ValidateCreate: validateDeviceClass,
	ValidateUpdate: revalidate(validateDeviceClass, nil),
	Columns:        columns{nameColumn, ageColumn},
	Row: func(c *resourcev1.DeviceClass, now time.Time) metav1.TableRow {
		return row(c.Name, age(c.CreationTimestamp, now))
	},
})

// ResourceClaim asks for devices, and records those that it got.
var ResourceClaim = define(Info{
	Group: resourcev1.GroupName, Version: "v1", Kind: "ResourceClaim", Plural: "resourceclaims", Namespaced: true, ReturnsDeleted: true,
}, Rules[*resourcev1.ResourceClaim]{
	Default:       func(c *resourcev1.ResourceClaim) { devices.DefaultClaim(&c.Spec) },
	PrepareCreate: func(c *resourcev1.ResourceClaim, _ time.Time) { c.Status = resourcev1.ResourceClaimStatus{} },
	PrepareUpdate: func(c, old *resourcev1.ResourceClaim) { c.Status = old.Status },
	ValidateCreate: func(c *resourcev1.ResourceClaim) field.ErrorList {
		errs := checkCoreMeta(&c.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
		devices.CheckClaim(&errs, specPath, &c.Spec)
		return errs.List
	},
	ValidateUpdate: func(c, old *resourcev1.ResourceClaim) field.ErrorList {
		errs := checkMetaUpdate(&c.ObjectMeta, &old.ObjectMeta)
		if !check.Frozen(&errs, specPath, &c.Spec, &old.Spec) {
			devices.CheckClaim(&errs, specPath, &c.Spec)
		}
		return errs.List
	},
	Subresources: statusSubresource(func(c, old *resourcev1.ResourceClaim) {
		c.Spec = old.Spec
		keepMeta(&c.ObjectMeta, &old.ObjectMeta)
		devices.ForgetReleased(&c.Status, &old.Status)
	}, func(c, old *resourcev1.ResourceClaim) field.ErrorList {
		errs := checkMetaUpdate(&c.ObjectMeta, &old.ObjectMeta)
		devices.CheckStatus(&errs, statusPath, c, &old.Status)
		return errs.List
	}),
	Columns: columns{nameColumn, column("State", "How the claim stands."), ageColumn},
	Row: func(c *resourcev1.ResourceClaim, now time.Time) metav1.TableRow {
		var states []string
		if c.DeletionTimestamp != nil {
			states = append(states, "deleted")
		}
		if c.Status.Allocation != nil {
			states = append(states, "allocated")
		}
		if len(c.Status.ReservedFor) > 0 {
			states = append(states, "reserved")
		}
		return row(c.Name, cmp.Or(strings.Join(states, ","), "pending"), age(c.CreationTimestamp, now))
	},
})

// ResourceClaimTemplate makes a ResourceClaim for each Pod that names it.
var ResourceClaimTemplate = define(Info{
	Group: resourcev1.GroupName, Version: "v1", Kind: "ResourceClaimTemplate", Plural: "resourceclaimtemplates", Namespaced: true, ReturnsDeleted: true,
}, Rules[*resourcev1.ResourceClaimTemplate]{
	Default: func(t *resourcev1.ResourceClaimTemplate) { devices.DefaultClaim(&t.Spec.Spec) },
	ValidateCreate: func(t *resourcev1.ResourceClaimTemplate) field.ErrorList {
		errs := checkCoreMeta(&t.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
		checkClaimTemplate(&errs, &t.Spec)
		return errs.List
	},
	ValidateUpdate: func(t, old *resourcev1.ResourceClaimTemplate) field.ErrorList {
		errs := checkMetaUpdate(&t.ObjectMeta, &old.ObjectMeta)
		if !check.Frozen(&errs, specPath, &t.Spec, &old.Spec) {
			checkClaimTemplate(&errs, &t.Spec)
		}
		return errs.List
	},
	Columns: columns{nameColumn, ageColumn},
	Row: func(t *resourcev1.ResourceClaimTemplate, now time.Time) metav1.TableRow {
		return row(t.Name, age(t.CreationTimestamp, now))
	},
})

func validateDeviceClass(c *resourcev1.DeviceClass) field.ErrorList {
	errs := checkCoreMeta(&c.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	devices.CheckClass(&errs, specPath, &c.Spec)
	return errs.List
}

func checkClaimTemplate(errs *check.Errors, spec *resourcev1.ResourceClaimTemplateSpec) {
	errs.Add(podspec.ValidateTemplateMeta(specPath.Child("metadata"), &spec.ObjectMeta)...)
	devices.CheckClaim(errs, specPath.Child("spec"), &spec.Spec)
}

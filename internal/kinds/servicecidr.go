package kinds

import (
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// ServiceCIDR is a range from which Services get their addresses.
var ServiceCIDR = define(Info{
	Group: networkingv1.GroupName, Version: "v1", Kind: "ServiceCIDR", Plural: "servicecidrs",
}, Rules[*networkingv1.ServiceCIDR]{
	ValidateCreate: validateServiceCIDR,
	ValidateUpdate: revalidate(validateServiceCIDR, func(errs *check.Errors, c, old *networkingv1.ServiceCIDR) {
		at := specPath.Child("cidrs")
		if len(c.Spec.CIDRs) < len(old.Spec.CIDRs) || len(c.Spec.CIDRs) > 2 {
			errs.Invalid(at, c.Spec.CIDRs, apivalidation.FieldImmutableErrorMsg)
			return
		}
		for i, cidr := range old.Spec.CIDRs { // a second family may be added
			errs.Immutable(at.Index(i), c.Spec.CIDRs[i], cidr)
		}
	}),
	Subresources: statusSubresource(func(c, old *networkingv1.ServiceCIDR) {
		c.Spec = old.Spec
		keepMeta(&c.ObjectMeta, &old.ObjectMeta)
	}, func(c, old *networkingv1.ServiceCIDR) field.ErrorList {
		return checkMetaUpdate(&c.ObjectMeta, &old.ObjectMeta).List
	}),
	Columns: columns{nameColumn, column("CIDRs", "The range, in each family."), ageColumn},
	Row: func(c *networkingv1.ServiceCIDR, now time.Time) metav1.TableRow {
		return row(c.Name, strings.Join(c.Spec.CIDRs, ","), age(c.CreationTimestamp, now))
	},
})

func validateServiceCIDR(c *networkingv1.ServiceCIDR) field.ErrorList {
	errs, at := checkCoreMeta(&c.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), specPath.Child("cidrs")
	switch {
	case len(c.Spec.CIDRs) == 0:
		errs.Required(at, "at least one CIDR required")
	case len(c.Spec.CIDRs) > 2:
		errs.Invalid(at, c.Spec, "may only hold up to 2 values")
	default:
		var faults field.ErrorList
		for i, cidr := range c.Spec.CIDRs {
			faults = append(faults, validation.IsValidCIDR(at.Index(i), cidr)...)
		}
		if errs.Add(faults...); len(faults) == 0 && !onePerFamily(c.Spec.CIDRs) {
			errs.Invalid(at, c.Spec, "may specify no more than one IP for each IP family, i.e 192.168.0.0/24 and 2001:db8::/64")
		}
	}
	return errs.List
}

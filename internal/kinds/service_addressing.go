package kinds

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// ValidateAddressing checks that a Service's addresses and families agree. As in Kubernetes, a
// Service that fails here hears of nothing else. old may be nil.
func ValidateAddressing(service, old *corev1.Service) field.ErrorList {
	s := &service.Spec
	if !hasClusterIP(s) {
		return nil
	}
	var had []string
	if old != nil {
		had = old.Spec.ClusterIPs
	}
	if faults := validateAddressForm(s, had); len(faults) > 0 || s.IPFamilyPolicy == nil {
		return faults
	}
	return validateStack(s, old)
}

func validateAddressForm(s *corev1.ServiceSpec, had []string) field.ErrorList {
	var errs check.Errors
	ips, families, policy := specPath.Child("clusterIPs"), specPath.Child("ipFamilies"), specPath.Child("ipFamilyPolicy")
	if len(s.ClusterIPs) > 0 && s.ClusterIP == "" {
		errs.Invalid(ips, s.ClusterIPs, "must be empty when `clusterIP` is not specified")
	} else if len(s.ClusterIPs) > 0 && s.ClusterIPs[0] != s.ClusterIP {
		errs.Invalid(ips, s.ClusterIPs, "first value must match `clusterIP`")
	}
	for i, family := range s.IPFamilies {
		check.OneOf(&errs, families.Index(i), family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		if slices.Contains(s.IPFamilies[:i], family) {
			errs.Duplicate(families.Index(i), family)
		}
	}
	check.OptionalOneOf(&errs, policy, s.IPFamilyPolicy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	if len(s.ClusterIPs) > 2 {
		errs.Invalid(ips, s.ClusterIPs, "may only hold up to 2 values")
	}
	before := len(errs.List)
	for i, address := range s.ClusterIPs {
		switch headless := i == 0 && address == corev1.ClusterIPNone; {
		case headless && len(s.ClusterIPs) > 1:
			errs.Invalid(ips, s.ClusterIPs, "'None' must be the first and only value")
		case !headless && !slices.Contains(had, address):
			errs.IP(ips.Index(i), address)
		}
	}
	if len(errs.List) > before || isHeadless(s) {
		return errs.List
	}
	seen := sets.New[corev1.IPFamily]()
	for i, address := range s.ClusterIPs {
		seen.Insert(familyOf(address))
		if i < len(s.IPFamilies) && s.IPFamilies[i] == otherFamily(familyOf(address)) {
			errs.Invalid(ips.Index(i), address, fmt.Sprintf("expected an %s value as indicated by `ipFamilies[%d]`", s.IPFamilies[i], i))
		}
	}
	if len(s.ClusterIPs) > 1 && len(seen) == 1 {
		errs.Invalid(ips, s.ClusterIPs, "may specify no more than one IP for each IP family")
	}
	return errs.List
}

func validateStack(s *corev1.ServiceSpec, previous *corev1.Service) field.ErrorList {
	var errs check.Errors
	policy := specPath.Child("ipFamilyPolicy")
	if *s.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack {
		if len(s.ClusterIPs) > 1 {
			errs.Invalid(policy, *s.IPFamilyPolicy, "must be 'RequireDualStack' or 'PreferDualStack' when multiple cluster IPs are specified")
		}
		if len(s.IPFamilies) > 1 {
			errs.Invalid(policy, *s.IPFamilyPolicy, "must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified")
		}
	} else if previous != nil {
		if len(s.ClusterIPs) == 1 && len(previous.Spec.ClusterIPs) > 1 {
			errs.Invalid(policy, *s.IPFamilyPolicy, "must be 'SingleStack' to release the secondary cluster IP")
		}
		if len(s.IPFamilies) == 1 && len(previous.Spec.IPFamilies) > 1 {
			errs.Invalid(policy, *s.IPFamilyPolicy, "must be 'SingleStack' to release the secondary IP family")
		}
	}
	return errs.List
}

// FitFamilies refuses the families that a cluster lacks, and gives a Service that wants two its
// second. The Service has passed ValidateAddressing. old may be nil.
func FitFamilies(service, old *corev1.Service, configured []corev1.IPFamily) field.ErrorList {
	s := &service.Spec
	if !hasClusterIP(s) || needsNoAddresses(s) {
		return nil
	}
	var errs check.Errors
	if *s.IPFamilyPolicy == corev1.IPFamilyPolicyRequireDualStack && len(configured) < 2 {
		errs.Invalid(specPath.Child("ipFamilyPolicy"), *s.IPFamilyPolicy, "this cluster is not configured for dual-stack services")
	}
	if i := slices.IndexFunc(s.IPFamilies, func(f corev1.IPFamily) bool { return !slices.Contains(configured, f) }); i >= 0 {
		if i < len(s.ClusterIPs) && !isHeadless(s) {
			errs.Invalid(specPath.Child("clusterIPs").Index(i), s.ClusterIPs, string(s.IPFamilies[i])+" is not configured on this cluster")
		} else {
			errs.Invalid(specPath.Child("ipFamilies").Index(i), s.IPFamilies[i], "not configured on this cluster")
		}
	}
	// One that preferred two when the cluster had one is not changed by an unrelated write.
	settled := old != nil && *s.IPFamilyPolicy == corev1.IPFamilyPolicyPreferDualStack && ptr.Equal(s.IPFamilyPolicy, old.Spec.IPFamilyPolicy)
	if len(configured) == 2 && len(s.IPFamilies) == 1 && *s.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack && !settled {
		s.IPFamilies = []corev1.IPFamily{s.IPFamilies[0], otherFamily(s.IPFamilies[0])}
	}
	return errs.List
}

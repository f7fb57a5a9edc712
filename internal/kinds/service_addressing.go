package kinds

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// ValidateAddressing checks that a Service's addresses and families agree, and suit an IPv4
// cluster. As in Kubernetes, a Service that fails here hears of nothing else. old may be nil.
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
	return validateStack(s)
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

func validateStack(s *corev1.ServiceSpec) field.ErrorList {
	var errs check.Errors
	ips, families, policy := specPath.Child("clusterIPs"), specPath.Child("ipFamilies"), specPath.Child("ipFamilyPolicy")
	if *s.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack && len(s.ClusterIPs) > 1 {
		errs.Invalid(policy, *s.IPFamilyPolicy, "must be 'RequireDualStack' or 'PreferDualStack' when multiple cluster IPs are specified")
	}
	if *s.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack && len(s.IPFamilies) > 1 {
		errs.Invalid(policy, *s.IPFamilyPolicy, "must be 'RequireDualStack' or 'PreferDualStack' when multiple IP families are specified")
	}
	if needsNoAddresses(s) {
		return errs.List
	}
	if *s.IPFamilyPolicy == corev1.IPFamilyPolicyRequireDualStack {
		errs.Invalid(policy, *s.IPFamilyPolicy, "this cluster is not configured for dual-stack services")
	}
	if i := slices.IndexFunc(s.ClusterIPs, isIPv6); i >= 0 {
		errs.Invalid(ips.Index(i), s.ClusterIPs, "IPv6 is not configured on this cluster")
	} else if i := slices.Index(s.IPFamilies, corev1.IPv6Protocol); i >= 0 {
		errs.Invalid(families.Index(i), corev1.IPv6Protocol, "not configured on this cluster")
	}
	return errs.List
}

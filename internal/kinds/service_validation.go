package kinds

import (
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

func validateNewService(service *corev1.Service) field.ErrorList {
	if faults := ValidateAddressing(service, nil); len(faults) > 0 {
		return faults
	}
	return validateService(service)
}

func validateServiceUpdate(service, old *corev1.Service) field.ErrorList {
	if faults := ValidateAddressing(service, old); len(faults) > 0 {
		return faults
	}
	return revalidate(validateService, checkServiceChange)(service, old)
}

func validateService(service *corev1.Service) field.ErrorList {
	s := &service.Spec
	errs := checkCoreMeta(&service.ObjectMeta, namespaced, apivalidation.NameIsDNSLabel)
	if mode, both := service.Annotations[corev1.AnnotationTopologyMode]; both {
		if hints, both := service.Annotations[corev1.DeprecatedAnnotationTopologyAwareHints]; both && hints != mode {
			errs.Invalid(metadataPath.Child("annotations").Key(corev1.AnnotationTopologyMode), mode,
				"must match annotations["+corev1.DeprecatedAnnotationTopologyAwareHints+"] when both are specified")
		}
	}
	check.OneOf(&errs, specPath.Child("type"), s.Type,
		corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	if hasNodePorts(s) && isHeadless(s) {
		errs.Invalid(specPath.Child("clusterIPs").Index(0), s.ClusterIP, fmt.Sprintf("may not be set to 'None' for %s services", s.Type))
	}
	if !hasClusterIP(s) {
		checkExternalName(&errs, s)
	}
	checkServicePorts(&errs, s)
	errs.Labels(specPath.Child("selector"), s.Selector)
	check.OneOf(&errs, specPath.Child("sessionAffinity"), s.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	if s.SessionAffinity == corev1.ServiceAffinityClientIP {
		if timeout := *s.SessionAffinityConfig.ClientIP.TimeoutSeconds; timeout <= 0 || timeout > 86400 {
			errs.Invalid(specPath.Child("sessionAffinityConfig", "clientIP", "timeoutSeconds"), timeout, "must be greater than 0 and less than 86400")
		}
	}
	for i, address := range s.ExternalIPs {
		checkReachableIP(&errs, specPath.Child("externalIPs").Index(i), address)
	}
	checkBalancer(&errs, service)
	checkTrafficPolicies(&errs, s)
	return errs.List
}

func checkExternalName(errs *check.Errors, s *corev1.ServiceSpec) {
	const detail = "may not be set for ExternalName services"
	if len(s.ClusterIPs) > 0 {
		errs.Forbidden(specPath.Child("clusterIPs"), detail)
	}
	if len(s.IPFamilies) > 0 {
		errs.Forbidden(specPath.Child("ipFamilies"), detail)
	}
	if s.IPFamilyPolicy != nil {
		errs.Forbidden(specPath.Child("ipFamilyPolicy"), detail)
	}
	errs.RequiredText(specPath.Child("externalName"), strings.TrimSuffix(s.ExternalName, "."), content.IsDNS1123Subdomain)
}

func checkServicePorts(errs *check.Errors, s *corev1.ServiceSpec) {
	if len(s.Ports) == 0 && hasClusterIP(s) && !isHeadless(s) {
		errs.Required(specPath.Child("ports"), "")
	}
	names, sockets := sets.New[string](), sets.New[corev1.ServicePort]()
	for i, port := range s.Ports {
		at := specPath.Child("ports").Index(i)
		if port.Name != "" || len(s.Ports) > 1 {
			errs.RequiredText(at.Child("name"), port.Name, content.IsDNS1123Label)
		}
		if port.Name != "" && check.Repeats(names, port.Name) {
			errs.Duplicate(at.Child("name"), port.Name)
		}
		errs.Port(at.Child("port"), port.Port)
		errs.Protocol(at.Child("protocol"), port.Protocol)
		errs.PortOrName(at.Child("targetPort"), port.TargetPort)
		if port.AppProtocol != nil {
			errs.Text(at.Child("appProtocol"), *port.AppProtocol, content.IsLabelKey)
		}
		if port.NodePort != 0 && s.Type == corev1.ServiceTypeClusterIP {
			errs.Forbidden(at.Child("nodePort"), "may not be used when `type` is 'ClusterIP'")
		}
		if port.NodePort != 0 && check.Repeats(sockets, corev1.ServicePort{Protocol: port.Protocol, NodePort: port.NodePort}) {
			errs.Duplicate(at.Child("nodePort"), port.NodePort)
		}
		if socket := (corev1.ServicePort{Protocol: port.Protocol, Port: port.Port}); check.Repeats(sockets, socket) {
			errs.Duplicate(at, socket)
		}
	}
}

func checkBalancer(errs *check.Errors, service *corev1.Service) {
	const detail = "may only be used when `type` is 'LoadBalancer'"
	s := &service.Spec
	at, ranges := specPath.Child("LoadBalancerSourceRanges"), s.LoadBalancerSourceRanges
	text, annotated := service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey]
	if annotated && len(ranges) == 0 {
		at = metadataPath.Child("annotations").Key(corev1.AnnotationLoadBalancerSourceRangesKey)
		for cidr := range strings.SplitSeq(text, ",") {
			if strings.TrimSpace(text) != "" {
				errs.CIDR(at, strings.TrimSpace(cidr))
			}
		}
	}
	for i, cidr := range ranges {
		errs.CIDR(at.Index(i), strings.TrimSpace(cidr))
	}
	if isBalanced(s) {
		if s.LoadBalancerClass != nil {
			errs.Text(specPath.Child("loadBalancerClass"), *s.LoadBalancerClass, content.IsLabelKey)
		}
		return
	}
	if annotated || len(ranges) > 0 {
		errs.Forbidden(at, detail)
	}
	if s.AllocateLoadBalancerNodePorts != nil {
		errs.Forbidden(specPath.Child("allocateLoadBalancerNodePorts"), detail)
	}
	if s.LoadBalancerClass != nil {
		errs.Forbidden(specPath.Child("loadBalancerClass"), detail)
	}
}

func checkTrafficPolicies(errs *check.Errors, s *corev1.ServiceSpec) {
	if at := specPath.Child("externalTrafficPolicy"); isExposed(s) {
		check.OneOf(errs, at, s.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else if s.ExternalTrafficPolicy != "" {
		errs.Invalid(at, s.ExternalTrafficPolicy, "may only be set for externally-accessible services")
	}
	if s.HealthCheckNodePort != 0 && !hasHealthCheck(s) {
		errs.Invalid(specPath.Child("healthCheckNodePort"), s.HealthCheckNodePort,
			"may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")
	}
	check.OptionalOneOf(errs, specPath.Child("internalTrafficPolicy"), s.InternalTrafficPolicy,
		corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	check.OptionalOneOf(errs, specPath.Child("trafficDistribution"), s.TrafficDistribution, "PreferClose", "PreferSameZone", "PreferSameNode")
}

func checkServiceChange(errs *check.Errors, service, previous *corev1.Service) {
	const fixed = "may not change once set"
	s, old := &service.Spec, &previous.Spec
	if old.ClusterIP != "" && s.ClusterIP != "" && s.ClusterIP != old.ClusterIP && hasClusterIP(s) {
		errs.Invalid(specPath.Child("clusterIPs").Index(0), s.ClusterIPs, fixed)
	}
	if len(old.ClusterIPs) == 2 && len(s.ClusterIPs) == 2 && s.ClusterIPs[1] != old.ClusterIPs[1] {
		errs.Invalid(specPath.Child("clusterIPs").Index(1), s.ClusterIPs, fixed)
	}
	if isBalanced(s) && isBalanced(old) && !ptr.Equal(s.LoadBalancerClass, old.LoadBalancerClass) {
		errs.Invalid(specPath.Child("loadBalancerClass"), s.LoadBalancerClass, fixed)
	}
	if hasHealthCheck(s) && hasHealthCheck(old) && s.HealthCheckNodePort != old.HealthCheckNodePort {
		errs.Forbidden(specPath.Child("healthCheckNodePort"), apivalidation.FieldImmutableErrorMsg)
	}
}

func validateServiceStatus(s, old *corev1.Service) field.ErrorList {
	errs, list := checkMetaUpdate(&s.ObjectMeta, &old.ObjectMeta), statusPath.Child("loadBalancer", "ingress")
	if !isBalanced(&s.Spec) && len(s.Status.LoadBalancer.Ingress) > 0 {
		errs.Forbidden(list, "may only be used when `spec.type` is 'LoadBalancer'")
		return errs.List
	}
	for i, ingress := range s.Status.LoadBalancer.Ingress {
		at := list.Index(i)
		if ingress.IP != "" {
			errs.IP(at.Child("ip"), ingress.IP)
			check.OptionalOneOf(&errs, at.Child("ipMode"), ingress.IPMode, corev1.LoadBalancerIPModeProxy, corev1.LoadBalancerIPModeVIP)
		} else if ingress.IPMode != nil {
			errs.Forbidden(at.Child("ipMode"), "may not be specified when `ip` is not set")
		}
		errs.OptionalText(at.Child("hostname"), ingress.Hostname, content.IsDNS1123Subdomain)
		if _, err := netip.ParseAddr(ingress.Hostname); err == nil {
			errs.Invalid(at.Child("hostname"), ingress.Hostname, "must be a DNS name, not an IP address")
		}
	}
	return errs.List
}

func serviceWarnings(service, _ *corev1.Service) (warnings []string) {
	s := &service.Spec
	warn := func(applies bool, text string) {
		if applies {
			warnings = append(warnings, text)
		}
	}
	warn(metav1.HasAnnotation(service.ObjectMeta, corev1.DeprecatedAnnotationTopologyAwareHints),
		"annotation "+corev1.DeprecatedAnnotationTopologyAwareHints+" is deprecated, please use "+corev1.AnnotationTopologyMode+" instead")
	warn(isHeadless(s) && s.LoadBalancerIP != "", "spec.loadBalancerIP is ignored for headless services")
	warn(isHeadless(s) && len(s.ExternalIPs) > 0, "spec.externalIPs is ignored for headless services")
	warn(isHeadless(s) && s.SessionAffinity != corev1.ServiceAffinityNone, "spec.SessionAffinity is ignored for headless services")
	warn(!hasClusterIP(s) && len(s.ExternalIPs) > 0, `spec.externalIPs is ignored when spec.type is "ExternalName"`)
	warn(hasClusterIP(s) && s.ExternalName != "", `spec.externalName is ignored when spec.type is not "ExternalName"`)
	warn(ptr.Deref(s.TrafficDistribution, "") == "PreferClose", `spec.trafficDistribution: "PreferClose" is deprecated; use "PreferSameZone"`)
	if s.LoadBalancerIP != "" {
		warnings = append(warnings, validation.GetWarningsForIP(specPath.Child("loadBalancerIP"), s.LoadBalancerIP)...)
	}
	return warnings
}

package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/fill"
)

// Service gives a set of Pods one name and address. The funnel allocates its cluster IP
// and node ports between preparing and validating it.
var Service = define(Info{
	Version: "v1", Kind: "Service", Plural: "services", ShortNames: []string{"svc"}, Categories: []string{"all"}, Namespaced: true,
	StorageName: "services/specs", CreateOnUpdate: true, ReturnsDeleted: true,
}, Rules[*corev1.Service]{
	Default: defaultService,
	PrepareCreate: func(s *corev1.Service, _ time.Time) {
		s.Status = corev1.ServiceStatus{}
		alignClusterIPs(&s.Spec, &corev1.ServiceSpec{})
		defaultIPFamilies(&s.Spec, &corev1.ServiceSpec{})
	},
	PrepareUpdate: func(s, old *corev1.Service) {
		if s.Status = old.Status; s.Spec.Type != corev1.ServiceTypeLoadBalancer {
			s.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		}
		keepAllocations(&s.Spec, &old.Spec)
		alignClusterIPs(&s.Spec, &old.Spec)
		defaultIPFamilies(&s.Spec, &old.Spec)
		dropLeftovers(&s.Spec, &old.Spec)
	},
	ValidateCreate: validateNewService,
	ValidateUpdate: validateServiceUpdate,
	Warnings:       serviceWarnings,
	Subresources:   statusSubresource(func(s, old *corev1.Service) { s.Spec = old.Spec }, validateServiceStatus),
	Columns: columns{
		nameColumn, column("Type", "How the Service is exposed."), column("Cluster-IP", "Its address within the cluster."),
		column("External-IP", "Its addresses from outside."), column("Port(s)", "The ports that it serves."), ageColumn,
		wideColumn("Selector", "The labels of the Pods behind it."),
	},
	Row: serviceRow,
	Fields: map[string]func(*corev1.Service) string{
		"spec.clusterIP": func(s *corev1.Service) string { return s.Spec.ClusterIP },
		"spec.type":      func(s *corev1.Service) string { return string(s.Spec.Type) },
	},
})

func hasClusterIP(s *corev1.ServiceSpec) bool { return s.Type != corev1.ServiceTypeExternalName }
func isBalanced(s *corev1.ServiceSpec) bool   { return s.Type == corev1.ServiceTypeLoadBalancer }
func isHeadless(s *corev1.ServiceSpec) bool   { return s.ClusterIP == corev1.ClusterIPNone }
func hasNodePorts(s *corev1.ServiceSpec) bool {
	return s.Type == corev1.ServiceTypeNodePort || isBalanced(s)
}

func isExposed(s *corev1.ServiceSpec) bool {
	return hasNodePorts(s) || s.Type == corev1.ServiceTypeClusterIP && len(s.ExternalIPs) > 0
}

func hasHealthCheck(s *corev1.ServiceSpec) bool {
	return isBalanced(s) && s.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

func defaultService(service *corev1.Service) {
	s := &service.Spec
	fill.Zero(&s.Type, corev1.ServiceTypeClusterIP)
	fill.Zero(&s.SessionAffinity, corev1.ServiceAffinityNone)
	switch s.SessionAffinity {
	case corev1.ServiceAffinityNone:
		s.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		fill.Nil(&s.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		fill.Nil(&s.SessionAffinityConfig.ClientIP, corev1.ClientIPConfig{})
		fill.Nil(&s.SessionAffinityConfig.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range s.Ports {
		port := &s.Ports[i]
		fill.Zero(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort.IntVal == 0 && port.TargetPort.StrVal == "" {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if isExposed(s) {
		fill.Zero(&s.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if hasClusterIP(s) {
		fill.Nil(&s.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	} else {
		s.InternalTrafficPolicy = nil
	}
	if isBalanced(s) {
		fill.Nil(&s.AllocateLoadBalancerNodePorts, true)
		for i := range service.Status.LoadBalancer.Ingress {
			if ingress := &service.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
				fill.Nil(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
			}
		}
	}
}

// keepAllocations lets a manifest that names no address or node port be applied again.
func keepAllocations(s, old *corev1.ServiceSpec) {
	if hasClusterIP(s) && hasClusterIP(old) {
		fill.Zero(&s.ClusterIP, old.ClusterIP)
		if len(s.ClusterIPs) == 0 {
			s.ClusterIPs = slices.Clone(old.ClusterIPs)
		}
	}
	if hasNodePorts(s) && hasNodePorts(old) && ptr.Deref(s.AllocateLoadBalancerNodePorts, true) {
		named := nodePorts(s)
		for i := range s.Ports {
			for _, before := range old.Ports {
				if before.Name == s.Ports[i].Name && !named.Has(before.NodePort) {
					fill.Zero(&s.Ports[i].NodePort, before.NodePort)
				}
			}
		}
	}
	if hasHealthCheck(s) && hasHealthCheck(old) {
		fill.Zero(&s.HealthCheckNodePort, old.HealthCheckNodePort)
	}
}

func nodePorts(s *corev1.ServiceSpec) sets.Set[int32] {
	numbers := sets.New[int32]()
	for _, port := range s.Ports {
		numbers.Insert(port.NodePort)
	}
	return numbers.Delete(0)
}

// alignClusterIPs makes clusterIPs follow clusterIP, for clients that know only the latter.
func alignClusterIPs(s, old *corev1.ServiceSpec) {
	if len(s.ClusterIPs) == 0 || s.ClusterIP != old.ClusterIP && slices.Equal(s.ClusterIPs, old.ClusterIPs) {
		if s.ClusterIPs = nil; s.ClusterIP != "" {
			s.ClusterIPs = []string{s.ClusterIP}
		}
	}
}

// needsNoAddresses reports whether a Service only names addresses that others supply, which
// may be of either family, whichever the cluster has.
func needsNoAddresses(s *corev1.ServiceSpec) bool { return isHeadless(s) && len(s.Selector) == 0 }

func defaultIPFamilies(s, old *corev1.ServiceSpec) {
	if !hasClusterIP(s) {
		return
	}
	policy := corev1.IPFamilyPolicySingleStack
	if needsNoAddresses(s) {
		policy = corev1.IPFamilyPolicyRequireDualStack
	}
	fill.Nil(&s.IPFamilyPolicy, ptr.Deref(old.IPFamilyPolicy, policy))
	single := *s.IPFamilyPolicy == corev1.IPFamilyPolicySingleStack
	if single && len(s.IPFamilies) > 1 && slices.Equal(s.IPFamilies, old.IPFamilies) {
		s.IPFamilies = s.IPFamilies[:1]
	}
	if single && len(s.ClusterIPs) > 1 && slices.Equal(s.ClusterIPs, old.ClusterIPs) {
		s.ClusterIPs = s.ClusterIPs[:1]
	}
	if len(s.IPFamilies) == 0 {
		s.IPFamilies = []corev1.IPFamily{familyOf(s.ClusterIP)}
	}
	if !single && len(s.IPFamilies) == 1 && len(s.ClusterIPs) == 2 && familyOf(s.ClusterIPs[1]) != s.IPFamilies[0] {
		s.IPFamilies = []corev1.IPFamily{s.IPFamilies[0], familyOf(s.ClusterIPs[1])}
	}
	if needsNoAddresses(s) && !single && len(s.IPFamilies) == 1 {
		s.IPFamilies = append(s.IPFamilies, otherFamily(s.IPFamilies[0]))
	}
}

func otherFamily(family corev1.IPFamily) corev1.IPFamily {
	if family == corev1.IPv6Protocol {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

func familyOf(address string) corev1.IPFamily {
	if isIPv6(address) {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

// dropLeftovers clears what the old type needed and the new one forbids. A value that the
// writer changed as well stays, and validation refuses it.
func dropLeftovers(s, old *corev1.ServiceSpec) {
	if hasClusterIP(old) && !hasClusterIP(s) {
		if s.ClusterIP == old.ClusterIP && slices.Equal(s.ClusterIPs, old.ClusterIPs) {
			s.ClusterIP, s.ClusterIPs = "", nil
		}
		if slices.Equal(s.IPFamilies, old.IPFamilies) {
			s.IPFamilies = nil
		}
		dropIfUnchanged(&s.IPFamilyPolicy, old.IPFamilyPolicy)
	}
	if hasNodePorts(old) && !hasNodePorts(s) && nodePorts(old).IsSuperset(nodePorts(s)) {
		for i := range s.Ports {
			s.Ports[i].NodePort = 0
		}
	}
	if hasHealthCheck(old) && !hasHealthCheck(s) && s.HealthCheckNodePort == old.HealthCheckNodePort {
		s.HealthCheckNodePort = 0
	}
	if isBalanced(old) && !isBalanced(s) {
		dropIfUnchanged(&s.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts)
		dropIfUnchanged(&s.LoadBalancerClass, old.LoadBalancerClass)
	}
	if isExposed(old) && !isExposed(s) && s.ExternalTrafficPolicy == old.ExternalTrafficPolicy {
		s.ExternalTrafficPolicy = ""
	}
}

func dropIfUnchanged[T comparable](value **T, old *T) {
	if ptr.Equal(*value, old) {
		*value = nil
	}
}

func serviceRow(service *corev1.Service, now time.Time) metav1.TableRow {
	s := &service.Spec
	external := cmp.Or(strings.Join(s.ExternalIPs, ","), none)
	if isBalanced(s) {
		balancers := sets.New[string]()
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			balancers.Insert(cmp.Or(ingress.IP, ingress.Hostname))
		}
		external = cmp.Or(strings.Join(append(sets.List(balancers.Delete("")), s.ExternalIPs...), ","), "<pending>")
	} else if !hasClusterIP(s) {
		external = s.ExternalName
	}
	ports := make([]string, len(s.Ports))
	for i, port := range s.Ports {
		if ports[i] = fmt.Sprintf("%d/%s", port.Port, port.Protocol); port.NodePort > 0 {
			ports[i] = fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
		}
	}
	return row(service.Name, string(s.Type), cmp.Or(s.ClusterIP, none), external, cmp.Or(strings.Join(ports, ","), none),
		age(service.CreationTimestamp, now), labels.FormatLabels(s.Selector))
}

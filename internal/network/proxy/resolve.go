package proxy

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/object"
)

// otherProxyLabel hands a Service to some other proxy.
const otherProxyLabel = "service.kubernetes.io/service-proxy-name"

// Place is where a proxy stands.
type Place struct {
	// Node is "" for a host that stands before all the nodes, as a load balancer does.
	Node string
	// Addresses are where node ports and host ports answer. Gateways are the same host's, which
	// only the cluster reaches. Both have one of each family, in the same order.
	Addresses, Gateways []netip.Addr
	// Simulated, if set, tells the addresses that no connection may be led to.
	Simulated func(netip.Addr) bool
	// DNS, if set, is this host's own server. It takes the place of the endpoints of kube-dns.
	DNS netip.AddrPort

	zone string
}

type endpoint struct {
	address      netip.AddrPort
	ready, local bool
	hints        discoveryv1.EndpointHints
}

// resolve returns what a node's kernel should hold for a Service.
func (p Place) resolve(service *corev1.Service, endpointSlices []*discoveryv1.EndpointSlice) network.Services {
	if _, foreign := service.Labels[otherProxyLabel]; foreign {
		return nil
	}
	spec, wanted := &service.Spec, network.Services{}
	var affinity time.Duration
	if config := spec.SessionAffinityConfig; spec.SessionAffinity == corev1.ServiceAffinityClientIP && config != nil && config.ClientIP != nil {
		affinity = time.Duration(ptr.Deref(config.ClientIP.TimeoutSeconds, 0)) * time.Second
	}
	for i, own := range p.Addresses {
		inner := ofFamily(own, spec.ClusterIPs...)
		if len(inner) == 0 {
			continue
		}
		for _, port := range spec.Ports {
			answer := func(target network.Target, number int32, addresses ...netip.Addr) {
				for _, address := range addresses {
					wanted[frontend(port.Protocol, address, number)] = &target
				}
			}
			serving := p.endpoints(port, own, endpointSlices)
			if p.DNS.IsValid() && p.DNS.Addr().Is4() == own.Is4() && object.KeyOf(service) == network.DNSService {
				serving = []endpoint{{address: p.DNS, ready: true, local: true}}
			}
			all, local := usable(p.closest(serving)), usable(slices.DeleteFunc(slices.Clone(serving), func(e endpoint) bool { return !e.local }))
			elsewhere := len(local) == 0 && len(all) > 0

			outer := network.Target{Reach: network.Relayed, Endpoints: all, Affinity: affinity}
			if spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
				outer.Reach, outer.Local, outer.Silent = network.Direct, local, elsewhere
			}
			if answer(outer, port.Port, ofFamily(own, spec.ExternalIPs...)...); port.NodePort != 0 {
				answer(outer, port.NodePort, own)
			}
			outer.Sources = sources(own, service)
			answer(outer, port.Port, ofFamily(own, balancers(service)...)...)

			if ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal {
				answer(network.Target{Endpoints: local, Silent: elsewhere, Affinity: affinity}, port.Port, inner...)
			} else {
				answer(network.Target{Endpoints: all, Affinity: affinity}, port.Port, inner...)
			}
		}
		// Health is told at the gateway, so that the frontend decides who may ask.
		if number := spec.HealthCheckNodePort; number != 0 && p.Node != "" && own != p.Gateways[i] {
			wanted[frontend(corev1.ProtocolTCP, own, number)] = direct(p.Gateways[i], number)
		}
	}
	return wanted
}

// hostPorts returns what a node's kernel should hold for one of its Pods.
func (p Place) hostPorts(pod *corev1.Pod) network.Services {
	if pod == nil || pod.Spec.HostNetwork || podstate.Finished(pod) {
		return nil
	}
	wanted := network.Services{}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range container.Ports {
			for _, own := range p.Addresses {
				if asked, err := netip.ParseAddr(port.HostIP); err == nil && asked.Is4() != own.Is4() || port.HostPort == 0 {
					continue
				} else if err == nil && !asked.IsUnspecified() {
					own = asked
				}
				for _, ip := range pod.Status.PodIPs {
					if address := ofFamily(own, ip.IP); len(address) > 0 && own.IsGlobalUnicast() {
						wanted[frontend(port.Protocol, own, port.HostPort)] = direct(address[0], port.ContainerPort)
					}
				}
			}
		}
	}
	return wanted
}

func frontend(protocol corev1.Protocol, address netip.Addr, port int32) network.Frontend {
	return network.Frontend{Protocol: protocol, Address: netip.AddrPortFrom(address, uint16(port))}
}

func direct(address netip.Addr, port int32) *network.Target {
	only := []netip.AddrPort{netip.AddrPortFrom(address, uint16(port))}
	return &network.Target{Reach: network.Direct, Endpoints: only, Local: only}
}

// ofFamily returns the routable addresses that are of the same family as an example.
func ofFamily(example netip.Addr, texts ...string) (addresses []netip.Addr) {
	for _, text := range texts {
		if address, _ := netip.ParseAddr(text); address.IsGlobalUnicast() && !address.Is4In6() && address.Is4() == example.Is4() {
			addresses = append(addresses, address.WithZone(""))
		}
	}
	return addresses
}

func sources(example netip.Addr, service *corev1.Service) (ranges []netip.Prefix) {
	texts := service.Spec.LoadBalancerSourceRanges
	if len(texts) == 0 {
		texts = strings.Split(service.Annotations[corev1.AnnotationLoadBalancerSourceRangesKey], ",")
	}
	for _, text := range texts {
		if parsed, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && parsed.Addr().Is4() == example.Is4() {
			ranges = append(ranges, parsed)
		}
	}
	return ranges
}

// balancers returns the addresses of those that pass packets on as they are.
func balancers(service *corev1.Service) (addresses []string) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if ptr.Deref(ingress.IPMode, corev1.LoadBalancerIPModeVIP) == corev1.LoadBalancerIPModeVIP {
			addresses = append(addresses, ingress.IP)
		}
	}
	return addresses
}

// endpoints returns a port's endpoints in one family that are ready, or still serve as they terminate.
func (p Place) endpoints(port corev1.ServicePort, family netip.Addr, endpointSlices []*discoveryv1.EndpointSlice) (serving []endpoint) {
	for _, slice := range endpointSlices {
		target := targetPort(port, slice)
		if target == 0 || slice.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		for _, e := range slice.Endpoints {
			ready := ptr.Deref(e.Conditions.Ready, true)
			draining := ptr.Deref(e.Conditions.Serving, true) && ptr.Deref(e.Conditions.Terminating, false)
			// Addresses after the first are the same endpoint's.
			if address := ofFamily(family, e.Addresses...); len(address) > 0 && (ready || draining) && (p.Simulated == nil || !p.Simulated(address[0])) {
				serving = append(serving, endpoint{
					address: netip.AddrPortFrom(address[0], target), ready: ready, local: p.holds(e), hints: ptr.Deref(e.Hints, discoveryv1.EndpointHints{}),
				})
			}
		}
	}
	return serving
}

func (p Place) holds(e discoveryv1.Endpoint) bool {
	return p.Node == "" || ptr.Deref(e.NodeName, "") == p.Node
}

// closest returns the ready endpoints that are hinted for this node, or else for its zone. Hints
// of a kind count only if every ready endpoint has them.
func (p Place) closest(serving []endpoint) []endpoint {
	for _, hinted := range []func(discoveryv1.EndpointHints) (some, here bool){
		func(h discoveryv1.EndpointHints) (bool, bool) {
			return len(h.ForNodes) > 0, slices.Contains(h.ForNodes, discoveryv1.ForNode{Name: p.Node})
		},
		func(h discoveryv1.EndpointHints) (bool, bool) {
			return len(h.ForZones) > 0, slices.Contains(h.ForZones, discoveryv1.ForZone{Name: p.zone})
		},
	} {
		var near []endpoint
		complete := true
		for _, e := range serving {
			some, here := hinted(e.hints)
			if complete = complete && (some || !e.ready); e.ready && here {
				near = append(near, e)
			}
		}
		if complete && len(near) > 0 {
			return near
		}
	}
	return serving
}

// usable returns the addresses of the ready endpoints in order, or failing those of all.
func usable(serving []endpoint) (addresses []netip.AddrPort) {
	anyReady := slices.ContainsFunc(serving, func(e endpoint) bool { return e.ready })
	for _, e := range serving {
		if e.ready || !anyReady {
			addresses = append(addresses, e.address)
		}
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}

// targetPort returns the number that a slice gives a Service's port, or 0.
func targetPort(port corev1.ServicePort, slice *discoveryv1.EndpointSlice) uint16 {
	for _, p := range slice.Ports {
		number := ptr.Deref(p.Port, 0)
		if ptr.Deref(p.Name, "") == port.Name && ptr.Deref(p.Protocol, corev1.ProtocolTCP) == port.Protocol && number == int32(uint16(number)) {
			return uint16(number)
		}
	}
	return 0
}

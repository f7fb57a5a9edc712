package proxy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/network"
)

// otherProxyLabel hands a Service to some other proxy.
const otherProxyLabel = "service.kubernetes.io/service-proxy-name"

// resolve returns what a node's kernel should hold for a Service.
func resolve(service *corev1.Service, endpointSlices []*discoveryv1.EndpointSlice, node string) network.Services {
	address, _ := netip.ParseAddr(service.Spec.ClusterIP)
	if _, foreign := service.Labels[otherProxyLabel]; foreign || !address.Is4() {
		return nil
	}
	if ptr.Deref(service.Spec.InternalTrafficPolicy, "") != corev1.ServiceInternalTrafficPolicyLocal {
		node = ""
	}
	wanted := network.Services{}
	for _, port := range service.Spec.Ports {
		frontend := network.Frontend{Protocol: port.Protocol, Address: netip.AddrPortFrom(address, uint16(port.Port))}
		wanted[frontend] = endpoints(port, endpointSlices, node)
	}
	return wanted
}

// endpoints returns a port's ready endpoints in order, or failing those the ones that still
// serve as they terminate. A node, if given, is the only one that counts.
func endpoints(port corev1.ServicePort, endpointSlices []*discoveryv1.EndpointSlice, node string) []netip.AddrPort {
	var ready, draining []netip.AddrPort
	for _, slice := range endpointSlices {
		target := targetPort(port, slice)
		if target == 0 || slice.AddressType != discoveryv1.AddressTypeIPv4 {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) == 0 || node != "" && ptr.Deref(endpoint.NodeName, "") != node {
				continue
			}
			// Addresses after the first are the same endpoint's.
			address, _ := netip.ParseAddr(endpoint.Addresses[0])
			switch state := endpoint.Conditions; {
			case !address.Is4():
			case ptr.Deref(state.Ready, true):
				ready = append(ready, netip.AddrPortFrom(address, target))
			case ptr.Deref(state.Serving, true) && ptr.Deref(state.Terminating, false):
				draining = append(draining, netip.AddrPortFrom(address, target))
			}
		}
	}
	if len(ready) == 0 {
		ready = draining
	}
	slices.SortFunc(ready, netip.AddrPort.Compare)
	return slices.Compact(ready)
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

package refs

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/simulator"
)

// Endpoints returns where the requests for each port of a Service go, by the port's name: to
// the ready endpoints, or else to those that still serve as they terminate. A Pod with two
// addresses must count once, so IPv6 is used only where there is no IPv4.
func Endpoints(all []*discoveryv1.EndpointSlice) map[string][]netip.AddrPort {
	type choices [4][]netip.AddrPort // from the best
	ports := map[string]*choices{}
	for _, slice := range all {
		if slice.AddressType == discoveryv1.AddressTypeFQDN {
			continue
		}
		for _, port := range slice.Ports {
			if port.Port == nil || ptr.Deref(port.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP {
				continue
			}
			name := ptr.Deref(port.Name, "")
			if ports[name] == nil {
				ports[name] = &choices{}
			}
			for _, endpoint := range slice.Endpoints {
				if address, rank, usable := judge(endpoint); usable {
					ports[name][rank] = append(ports[name][rank], netip.AddrPortFrom(address, uint16(*port.Port)))
				}
			}
		}
	}
	endpoints := map[string][]netip.AddrPort{}
	for name, ranked := range ports {
		for _, addresses := range ranked {
			if len(addresses) > 0 {
				slices.SortFunc(addresses, netip.AddrPort.Compare)
				endpoints[name] = slices.Compact(addresses)
				break
			}
		}
	}
	return endpoints
}

// judge refuses loopback and link-local addresses, which would be those of the router's machine.
func judge(endpoint discoveryv1.Endpoint) (address netip.Addr, rank int, usable bool) {
	if len(endpoint.Addresses) == 0 {
		return address, 0, false
	}
	address, err := netip.ParseAddr(endpoint.Addresses[0])
	if address = address.Unmap(); err != nil || !address.IsGlobalUnicast() || simulator.Owns(address) {
		return address, 0, false
	}
	if address.Is6() {
		rank = 1
	}
	is := endpoint.Conditions
	if ptr.Deref(is.Ready, true) {
		return address, rank, true
	}
	return address, rank + 2, ptr.Deref(is.Serving, true) && ptr.Deref(is.Terminating, false)
}

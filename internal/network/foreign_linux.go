package network

import (
	"errors"
	"net/netip"
)

// With Config.Foreign, CNI plugins link the Pods. Their links, routes, forwarding and way out
// are then the plugins' business, and their addresses may be any. The table knows them by a
// set that SetPods keeps.

// foreignGateway returns an address that a plugin is unlikely to hand out: one that the gateway
// has already, or else the last free one of the Pod range.
func (s *stack) foreignGateway(found hostNetwork) (netip.Addr, error) {
	if s.host.config.Site == Machine { // Peers reach only the node's own range.
		if s.family == ipv4 {
			return s.Node.Addr(), nil
		}
		return lastOf(s.Node), nil
	}
	holders := map[netip.Addr]bool{}
	for _, r := range found.routes {
		if r.to.IsSingleIP() && s.Pods.Contains(r.to.Addr()) {
			if r.link == s.host.config.gatewayLink() {
				return r.to.Addr(), nil
			}
			holders[r.to.Addr()] = true
		}
	}
	for last := byte(lastPod); last >= firstPod; last-- {
		if address := withLastByte(lastOf(s.Pods), last); !holders[address] {
			return address, nil
		}
	}
	return netip.Addr{}, errors.New("the host has routes to all the last addresses of the Pod range: choose another with --cluster-cidr")
}

// SetPods tells a Foreign host the addresses of all its Pods.
func (h *Host) SetPods(addresses []netip.Addr) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.foreignPods = append([]netip.Addr{}, addresses...)
	return h.change((*stack).declarePods)
}

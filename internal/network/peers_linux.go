package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// routeProtocol marks Proa's routes to peers. No routing daemon has this number.
	routeProtocol = 80

	tunnelSuffix   = "vx"
	tunnelPort     = 4789
	tunnelID       = 0x70726f
	tunnelOverhead = 50
)

// routeMetric tells the routes of one cluster from another's. It is high, so that those of a
// CNI plugin win.
func (c Config) routeMetric() int {
	id, _ := strconv.ParseUint(c.ID, 16, 32) // checkID has seen it
	return 1<<30 | int(id%(1<<30))
}

// podMTU leaves room for VXLAN if any peer, even a later one, may need it.
func (c Config) podMTU(found hostNetwork) int {
	mtu := found.mtu()
	if c.Site != Machine {
		return mtu
	}
	for _, r := range found.routes {
		if r.to.Bits() >= widestNetworkBits && r.to.Contains(c.Address) && r.mtu > 0 {
			mtu = min(mtu, r.mtu)
		}
	}
	if c.Overlay == "routes" {
		return mtu
	}
	return mtu - tunnelOverhead
}

func (h *Host) peerSet() *nftables.Set {
	return &nftables.Set{Table: h.config.table(), ID: 3, Name: "peers", KeyType: nftables.TypeIPAddr, Interval: true}
}

// declarePeers leaves the set as an earlier process filled it until SetPeers has been called.
func (h *Host) declarePeers(c *nftables.Conn) error {
	set := h.peerSet()
	if err := c.AddSet(set, nil); err != nil || h.peers == nil {
		return err
	}
	var bounds []nftables.SetElement
	for _, peer := range h.peers {
		bounds = append(bounds, interval(peer.Ranges[0])...)
	}
	c.FlushSet(set)
	return inChunks(c.SetAddElements, set, bounds)
}

func interval(prefix netip.Prefix) []nftables.SetElement {
	last := prefix.Addr().AsSlice()
	for i, bits := range net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen()) {
		last[i] |= ^bits
	}
	return []nftables.SetElement{{Key: prefix.Addr().AsSlice()}, {Key: addressOf(last).Next().AsSlice(), IntervalEnd: true}}
}

// SetPeers makes these the only other nodes. One that cannot be reached holds up no other.
func (h *Host) SetPeers(all []Peer) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peers = []Peer{}
	taken := []netip.Prefix{h.nodeRange}
	for _, peer := range all {
		switch {
		case h.config.Site == Hub && !h.nodeRange.Contains(peer.Address): // a Node that is not one of its spokes
		case slices.ContainsFunc(taken, peer.Ranges[0].Overlaps):
			h.config.Log.Warn("two nodes have the same Pod addresses: delete one of the Nodes", "range", peer.Ranges[0], "ignored", peer.Address)
		default:
			h.peers, taken = append(h.peers, peer), append(taken, peer.Ranges...)
		}
	}
	if err := h.firewall.change(h.declarePeers); err != nil {
		return explain(err, "list the other nodes in nftables", "nf_tables")
	}
	var errs []error
	for _, peer := range h.peers {
		if err := h.routeToPeer(peer); err != nil {
			errs = append(errs, fmt.Errorf("add a route to the Pods of %s: %w", peer.Address, err))
		}
	}
	return errors.Join(append(errs, deleteRoutes(h.config, func(r netlink.Route) bool { return !slices.Contains(taken[1:], prefixOf(r.Dst)) }))...)
}

func (h *Host) routeToPeer(peer Peer) error {
	ways, err := netlink.RouteGet(peer.Address.AsSlice())
	if err != nil {
		return err
	}
	to := peer.Ranges[0]
	route := &netlink.Route{
		Dst: ipNet(to.Addr(), to.Bits()), Src: h.Gateway().AsSlice(), Protocol: routeProtocol, Priority: h.config.routeMetric(),
		LinkIndex: ways[0].LinkIndex, Gw: peer.Address.AsSlice(), Flags: int(netlink.FLAG_ONLINK),
	}
	switch near := ways[0].Gw == nil; {
	case h.config.Site == Hub, near && h.config.Overlay != "vxlan":
	case h.config.Overlay == "routes":
		return fmt.Errorf("it is behind the router %s: start the server with --overlay auto", ways[0].Gw)
	default:
		if route.LinkIndex, err = h.tunnelTo(peer); err != nil {
			return err
		}
		route.Gw = to.Addr().AsSlice()
	}
	return netlink.RouteReplace(route)
}

// tunnelHardware follows from a node's range, so that nodes need not tell each other.
func tunnelHardware(nodeRange netip.Prefix) net.HardwareAddr {
	return append(net.HardwareAddr{0x0e, 0x70}, nodeRange.Addr().AsSlice()...)
}

// tunnelTo makes the first address of a peer's range a neighbour on the VXLAN link, whose index it returns.
func (h *Host) tunnelTo(peer Peer) (index int, err error) {
	name := h.config.linkPrefix() + tunnelSuffix
	link, err := netlink.LinkByName(name)
	if err != nil {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU, attrs.HardwareAddr = name, h.mtu, tunnelHardware(h.nodeRange)
		link = &netlink.Vxlan{LinkAttrs: attrs, VxlanId: tunnelID, Port: tunnelPort, SrcAddr: h.config.Address.AsSlice()}
		if err := netlink.LinkAdd(link); err != nil {
			return 0, explain(err, "make a VXLAN link", "the module vxlan")
		}
	}
	index, hardware := link.Attrs().Index, tunnelHardware(peer.Ranges[0])
	return index, errors.Join(
		setLinkOption("ipv4", name, "forwarding", "1"),
		raise(name),
		netlink.NeighSet(&netlink.Neigh{LinkIndex: index, IP: peer.Ranges[0].Addr().AsSlice(), HardwareAddr: hardware, State: netlink.NUD_PERMANENT}),
		netlink.NeighSet(&netlink.Neigh{
			LinkIndex: index, Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, IP: peer.Address.AsSlice(), HardwareAddr: hardware, State: netlink.NUD_PERMANENT,
		}),
	)
}

// deleteRoutes deletes the chosen ones among a cluster's routes to peers.
func deleteRoutes(config Config, chosen func(netlink.Route) bool) error {
	routes, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: routeProtocol}, netlink.RT_FILTER_PROTOCOL)
	})
	for _, r := range routes {
		if r.Priority == config.routeMetric() && chosen(r) {
			err = errors.Join(err, netlink.RouteDel(&netlink.Route{Dst: r.Dst, Protocol: r.Protocol, Priority: r.Priority, Scope: netlink.SCOPE_NOWHERE}))
		}
	}
	if err != nil {
		return fmt.Errorf("delete the routes to other nodes: %w", err)
	}
	return nil
}

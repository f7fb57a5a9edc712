package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/network/internal/nft"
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
		if r.to.Bits() >= widestNetworkBits && r.to.Contains(c.Families[0].Address) && r.mtu > 0 {
			mtu = min(mtu, r.mtu)
		}
	}
	if c.Overlay == "routes" {
		return mtu
	}
	return mtu - tunnelOverhead
}

// peersSet holds the ranges of other nodes' Pods, and nodesSet the addresses of other Machines.
const peersSet, nodesSet = "peers", "nodes"

// declarePeers leaves the sets as an earlier process filled them until SetPeers has been called.
func (s *stack) declarePeers(c *nftables.Conn) error {
	peers, nodes := s.set(peersSet, s.source()), s.set(nodesSet, s.source())
	peers.Interval = true
	if err := errors.Join(c.AddSet(peers, nil), c.AddSet(nodes, nil)); err != nil || s.host.peers == nil {
		return err
	}
	var bounds, addresses []nftables.SetElement
	for _, peer := range s.host.peers {
		address, pods := peer.in(s.family)
		if pods.IsValid() {
			bounds = append(bounds, nftables.SetElement{Key: pods.Addr().AsSlice()}, nftables.SetElement{Key: lastOf(pods).Next().AsSlice(), IntervalEnd: true})
		}
		if address.IsValid() && s.host.config.Site == Machine {
			addresses = append(addresses, nftables.SetElement{Key: address.AsSlice()})
		}
	}
	c.FlushSet(peers)
	c.FlushSet(nodes)
	return errors.Join(nft.InChunks(c.SetAddElements, peers, bounds), nft.InChunks(c.SetAddElements, nodes, addresses))
}

// in returns what a peer has of a family.
func (p Peer) in(f family) (address netip.Addr, pods netip.Prefix) {
	if i := slices.IndexFunc(p.Addresses, func(a netip.Addr) bool { return familyOf(a) == f }); i >= 0 {
		address = p.Addresses[i]
	}
	if i := slices.IndexFunc(p.Ranges, func(r netip.Prefix) bool { return familyOf(r.Addr()) == f }); i >= 0 {
		pods = p.Ranges[i]
	}
	return address, pods
}

// SetPeers makes these the only other nodes. One that cannot be reached holds up no other.
func (h *Host) SetPeers(all []Peer) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.peers = []Peer{}
	taken := h.NodeRanges()
	for _, peer := range all {
		switch {
		case h.config.Site == Hub && !h.stacks[0].Node.Contains(peer.Addresses[0]): // a Node that is not one of its spokes
		case slices.ContainsFunc(peer.Ranges, func(r netip.Prefix) bool { return slices.ContainsFunc(taken, r.Overlaps) }):
			h.config.Log.Warn("two nodes have the same Pod addresses: delete one of the Nodes", "ranges", peer.Ranges, "ignored", peer.Addresses[0])
		default:
			h.peers, taken = append(h.peers, peer), append(taken, peer.Ranges...)
		}
	}
	if err := h.change((*stack).declarePeers); err != nil {
		return explain(err, "list the other nodes in nftables", "nf_tables")
	}
	var errs []error
	for _, peer := range h.peers {
		for _, s := range h.stacks {
			if err := s.routeToPeer(peer); err != nil {
				errs = append(errs, fmt.Errorf("add a route to the Pods of %s: %w", peer.Addresses[0], err))
			}
		}
	}
	return errors.Join(append(errs, deleteRoutes(h.config, func(r netlink.Route) bool { return !slices.Contains(taken, prefixOf(r.Dst)) }))...)
}

func (s *stack) routeToPeer(peer Peer) error {
	config := s.host.config
	address, pods := peer.in(s.family)
	ways, err := netlink.RouteGet(peer.Addresses[0].AsSlice())
	if err != nil || !pods.IsValid() {
		return err
	}
	route := &netlink.Route{
		Dst: ipNet(pods), Src: s.gateway.AsSlice(), Protocol: routeProtocol, Priority: config.routeMetric(),
		LinkIndex: ways[0].LinkIndex, Gw: address.AsSlice(), Flags: int(netlink.FLAG_ONLINK),
	}
	// Both ends must choose alike. A node with no address of a family goes by its gateway.
	switch near := ways[0].Gw == nil && s.Address.IsValid() && address.IsValid() && !pods.Contains(address); {
	case config.Site == Hub, near && config.Overlay != "vxlan":
	case config.Overlay == "routes":
		return errors.New("it shares no link with this machine: start the server with --overlay auto")
	default:
		if route.LinkIndex, err = s.host.tunnelTo(peer, pods.Addr()); err != nil {
			return err
		}
		route.Gw = pods.Addr().AsSlice()
	}
	return netlink.RouteReplace(route)
}

// inOurTunnel matches the network identifier in a VXLAN header.
func inOurTunnel() match {
	const offset = 12
	id := binary.BigEndian.AppendUint32(nil, tunnelID)[1:]
	return match{&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: uint32(len(id))}, compare(is, id)}
}

// tunnelHardware follows from a node's range, so that nodes need not tell each other.
func tunnelHardware(nodeRange netip.Prefix) net.HardwareAddr {
	return append(net.HardwareAddr{0x0e, 0x70}, nodeRange.Addr().AsSlice()...)
}

// tunnelTo makes an address of a peer's a neighbour on the VXLAN link, whose index it returns.
func (h *Host) tunnelTo(peer Peer, address netip.Addr) (index int, err error) {
	name := h.config.linkPrefix() + tunnelSuffix
	link, err := netlink.LinkByName(name)
	if err != nil {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU, attrs.HardwareAddr = name, h.mtu, tunnelHardware(h.stacks[0].Node)
		link = &netlink.Vxlan{LinkAttrs: attrs, VxlanId: tunnelID, Port: tunnelPort, SrcAddr: h.stacks[0].Address.AsSlice()}
		if err := netlink.LinkAdd(link); err != nil {
			return 0, explain(err, "make a VXLAN link", "the module vxlan")
		}
	}
	index, hardware := link.Attrs().Index, tunnelHardware(peer.Ranges[0])
	entry := neighbour(index, peer.Addresses[0], hardware)
	entry.Family, entry.Flags = unix.AF_BRIDGE, netlink.NTF_SELF
	return index, errors.Join(h.raise(name), netlink.NeighSet(neighbour(index, address, hardware)), netlink.NeighSet(entry))
}

// deleteRoutes deletes the chosen ones among a cluster's routes to peers.
func deleteRoutes(config Config, chosen func(netlink.Route) bool) error {
	routes, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Protocol: routeProtocol}, netlink.RT_FILTER_PROTOCOL)
	})
	for _, r := range routes {
		if r.Priority == config.routeMetric() && chosen(r) {
			// It may have gone with its link meanwhile.
			if failed := netlink.RouteDel(&netlink.Route{Dst: r.Dst, Protocol: r.Protocol, Priority: r.Priority, Scope: netlink.SCOPE_NOWHERE}); !errors.Is(failed, unix.ESRCH) {
				err = errors.Join(err, failed)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("delete the routes to other nodes: %w", err)
	}
	return nil
}

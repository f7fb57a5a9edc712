package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// All Services live in one map, from a frontend and a slot to an endpoint. A frontend with n
// endpoints fills the n slots from firstSlot(n), which no other size uses. The chain has a
// rule for each size in use, which draws one of that size's slots and looks it up.
//
// So there is no chain per Service, and no verdict in the map. With either, the kernel
// would check the whole table again at each change.

const servicesChainName = "services"

func firstSlot(size int) uint32 { return uint32(size * (size - 1) / 2) }

func (h *Host) servicesChain() *nftables.Chain {
	return &nftables.Chain{Table: h.config.table(), Name: servicesChainName}
}

func (h *Host) endpointMap() *nftables.Set {
	return &nftables.Set{
		Table: h.config.table(), ID: 2, Name: "endpoints", IsMap: true,
		// A mark is the plain 32-bit number that the nft program knows how to print.
		KeyType:  nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeInetProto, nftables.TypeInetService, nftables.TypeMark),
		DataType: nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeInetService),
	}
}

// ReplaceServices makes these the only Services, in one step. It keeps their slices.
func (h *Host) ReplaceServices(all Services) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held, h.sizes, h.ruled = Services{}, map[int]int{}, map[int]bool{}
	err := h.changeServices(func(c *nftables.Conn) error {
		if err := h.declareTable(c); err != nil { // in case something flushed it
			return err
		}
		c.FlushSet(h.endpointMap())
		c.FlushChain(h.servicesChain())
		return h.describe(c, all)
	})
	if err != nil {
		return err
	}
	return h.forgetStaleFlows(func(f Frontend) bool { return h.config.ServiceRange.Contains(f.Address.Addr()) })
}

// UpdateServices changes the given frontends in one step, and keeps their slices. It needs
// a ReplaceServices first, and again after any error.
func (h *Host) UpdateServices(changed Services) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.held == nil {
		return errors.New("the kernel's Services are unknown until they have been replaced")
	}
	shrunk := map[Frontend]bool{}
	for frontend, endpoints := range changed {
		if frontend.Protocol == corev1.ProtocolUDP && !containsAll(endpoints, h.held[frontend]) {
			shrunk[frontend] = true
		}
	}
	if err := h.changeServices(func(c *nftables.Conn) error { return h.describe(c, changed) }); err != nil || len(shrunk) == 0 {
		return err
	}
	return h.forgetStaleFlows(func(f Frontend) bool { return shrunk[f] })
}

func containsAll(all, some []netip.AddrPort) bool {
	return !slices.ContainsFunc(some, func(endpoint netip.AddrPort) bool { return !slices.Contains(all, endpoint) })
}

func (h *Host) changeServices(describe func(*nftables.Conn) error) error {
	if err := h.firewall.change(describe); err != nil {
		h.held = nil
		return explain(err, "change the Services in nftables", "nft_numgen and nft_nat")
	}
	return nil
}

// describe asks for the difference between what is held and changed, and holds the result.
func (h *Host) describe(c *nftables.Conn, changed Services) error {
	var deleted, added []nftables.SetElement
	for frontend, endpoints := range changed {
		old := h.held[frontend]
		differs := func(i int) bool { return len(old) != len(endpoints) || old[i] != endpoints[i] }
		for i := range old {
			if differs(i) {
				deleted = append(deleted, nftables.SetElement{Key: slotKey(frontend, len(old), i)})
			}
		}
		for i, endpoint := range endpoints {
			if differs(i) {
				value := slices.Concat(endpoint.Addr().AsSlice(), portWord(endpoint.Port()))
				added = append(added, nftables.SetElement{Key: slotKey(frontend, len(endpoints), i), Val: value})
			}
		}
		h.hold(frontend, endpoints)
	}
	set := h.endpointMap()
	h.describeRules(c, set)
	return errors.Join(inChunks(c.SetDeleteElements, set, deleted), inChunks(c.SetAddElements, set, added))
}

// describeRules gives each size in use a rule. Idle rules stay until there are many, because
// the kernel reads the whole map when an empty chain starts to use it.
func (h *Host) describeRules(c *nftables.Conn, endpoints *nftables.Set) {
	const maxIdle = 32
	chain := h.servicesChain()
	if len(h.ruled) > len(h.sizes)+maxIdle {
		c.FlushChain(chain)
		clear(h.ruled)
	}
	for _, size := range slices.Sorted(maps.Keys(h.sizes)) {
		if !h.ruled[size] {
			c.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: pickAmong(size, endpoints)})
			h.ruled[size] = true
		}
	}
}

func (h *Host) hold(frontend Frontend, endpoints []netip.AddrPort) {
	if size := len(h.held[frontend]); size > 0 {
		delete(h.held, frontend)
		if h.sizes[size]--; h.sizes[size] == 0 {
			delete(h.sizes, size)
		}
	}
	if len(endpoints) > 0 {
		h.held[frontend] = endpoints
		h.sizes[len(endpoints)]++
	}
}

func pickAmong(size int, endpoints *nftables.Set) match {
	return match{
		loadAddress(destination, 1),
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: word2},
		&expr.Payload{DestRegister: word3, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Numgen{Register: word4, Type: unix.NFT_NG_RANDOM, Modulus: uint32(size), Offset: firstSlot(size)},
		&expr.Lookup{SourceRegister: 1, DestRegister: 1, IsDestRegSet: true, SetName: endpoints.Name, SetID: endpoints.ID},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: word2},
	}
}

func slotKey(frontend Frontend, size, i int) []byte {
	protocol := []byte{unix.IPPROTO_TCP, 0, 0, 0}
	switch frontend.Protocol {
	case corev1.ProtocolUDP:
		protocol[0] = unix.IPPROTO_UDP
	case corev1.ProtocolSCTP:
		protocol[0] = unix.IPPROTO_SCTP
	}
	return slices.Concat(frontend.Address.Addr().AsSlice(), protocol, portWord(frontend.Address.Port()), native32(firstSlot(size)+uint32(i)))
}

func portWord(port uint16) []byte { return append(binary.BigEndian.AppendUint16(nil, port), 0, 0) }

// forgetStaleFlows ends the UDP flows of the chosen frontends that lead to no endpoint of
// theirs. Nothing else would, as long as their clients keep sending.
func (h *Host) forgetStaleFlows(chosen func(Frontend) bool) error {
	return forgetFlows(func(flow *netlink.ConntrackFlow) bool {
		frontend := Frontend{corev1.ProtocolUDP, netip.AddrPortFrom(addressOf(flow.Forward.DstIP), flow.Forward.DstPort)}
		endpoint := netip.AddrPortFrom(addressOf(flow.Reverse.SrcIP), flow.Reverse.SrcPort)
		return flow.Forward.Protocol == unix.IPPROTO_UDP && h.carries(flow) &&
			chosen(frontend) && !slices.Contains(h.held[frontend], endpoint)
	})
}

// carries reports whether a flow to a Service is this cluster's, since others may share the range.
func (h *Host) carries(flow *netlink.ConntrackFlow) bool {
	from := addressOf(flow.Forward.SrcIP)
	return touches(flow, h.nodeRange) || from == h.Gateway() || slices.Contains(h.foreignPods, from)
}

// touches reports whether either true end of a flow lies in a range.
func touches(flow *netlink.ConntrackFlow, prefix netip.Prefix) bool {
	return prefix.Contains(addressOf(flow.Forward.SrcIP)) || prefix.Contains(addressOf(flow.Reverse.SrcIP))
}

type flowFilter func(*netlink.ConntrackFlow) bool

func (f flowFilter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool { return f(flow) }

func forgetFlows(filter flowFilter) error {
	_, err := dump(func() (uint, error) {
		return netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, filter)
	})
	if err != nil {
		return fmt.Errorf("clear tracked connections, which needs the module nf_conntrack_netlink: %w", err)
	}
	return nil
}

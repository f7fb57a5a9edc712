package network

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// ReplaceServices makes these the only Services, in one step. It keeps their targets.
func (h *Host) ReplaceServices(all Services) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.replaceServices(all)
}

func (h *Host) replaceServices(all Services) error {
	if h.blank { // There is nothing to wipe, and reading all tracked connections is slow.
		h.blank = false
		return h.updateServices(all)
	}
	err := h.noteOutcome(h.orAfresh(func(s *stack, c *nftables.Conn, exists bool) error { return s.replace(c, exists, all) }))
	for _, s := range h.stacks {
		if err == nil {
			err = s.forgetStaleFlows(func(f Frontend) bool { return all[f] != nil || s.Services.Contains(f.Address.Addr()) })
		}
	}
	return err
}

// UpdateServices changes the given frontends in one step, and keeps their targets. It needs
// a ReplaceServices first, and again after any error.
func (h *Host) UpdateServices(changed Services) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.inStep {
		return errors.New("the kernel's Services are unknown until they have been replaced")
	}
	return h.updateServices(changed)
}

func (h *Host) updateServices(changed Services) error {
	stale := map[Frontend]bool{}
	for frontend, target := range changed {
		s := h.stackOf(frontend.Address.Addr())
		if s == nil || frontend.Protocol != corev1.ProtocolUDP {
			continue
		}
		old := s.ledger.held[frontend]
		shrunk := old != nil && (target == nil || !containsAll(target.Endpoints, old.Endpoints) || !containsAll(target.Local, old.Local))
		// An outer frontend's address may have taken flows before it was one.
		if shrunk || old == nil && target != nil && target.Reach != Inner {
			stale[frontend] = true
		}
	}
	err := h.noteOutcome(h.change(func(s *stack, c *nftables.Conn) error { return s.describe(c, changed, sticky{}) }))
	for _, s := range h.stacks {
		if err == nil && len(stale) > 0 {
			err = s.forgetStaleFlows(func(f Frontend) bool { return stale[f] })
		}
	}
	return err
}

func containsAll(all, some []netip.AddrPort) bool {
	has := make(map[netip.AddrPort]bool, len(all))
	for _, endpoint := range all {
		has[endpoint] = true
	}
	return !slices.ContainsFunc(some, func(endpoint netip.AddrPort) bool { return !has[endpoint] })
}

func (h *Host) noteOutcome(err error) error {
	if h.inStep = err == nil; err != nil {
		return explain(err, "change the Services in nftables", "nft_numgen and nft_nat")
	}
	return nil
}

// restore puts back all that the tables should hold.
func (h *Host) restore() error {
	if !h.inStep {
		return h.orAfresh(func(s *stack, c *nftables.Conn, _ bool) error { return s.declare(c) })
	}
	all := Services{}
	for _, s := range h.stacks {
		maps.Copy(all, s.ledger.held)
	}
	return h.replaceServices(all)
}

// forgetStaleFlows ends the UDP flows of the chosen frontends that lead to no endpoint of
// theirs. Nothing else would, as long as their clients keep sending.
func (s *stack) forgetStaleFlows(chosen func(Frontend) bool) error {
	return forgetFlows(s.family, func(flow *netlink.ConntrackFlow) bool {
		frontend := Frontend{corev1.ProtocolUDP, netip.AddrPortFrom(addressOf(flow.Forward.DstIP), flow.Forward.DstPort)}
		if flow.Forward.Protocol != unix.IPPROTO_UDP || !chosen(frontend) || s.Services.Contains(frontend.Address.Addr()) && !s.carries(flow) {
			return false
		}
		target, endpoint := s.ledger.held[frontend], netip.AddrPortFrom(addressOf(flow.Reverse.SrcIP), flow.Reverse.SrcPort)
		return target == nil || !slices.Contains(target.Endpoints, endpoint) && !slices.Contains(target.Local, endpoint)
	})
}

// carries reports whether a flow to a Service is this cluster's, since others may share the range.
func (s *stack) carries(flow *netlink.ConntrackFlow) bool {
	from := addressOf(flow.Forward.SrcIP)
	return touches(flow, s.Node) || from == s.gateway || slices.Contains(s.host.foreignPods, from)
}

// touches reports whether either true end of a flow lies in a range.
func touches(flow *netlink.ConntrackFlow, prefix netip.Prefix) bool {
	return prefix.Contains(addressOf(flow.Forward.SrcIP)) || prefix.Contains(addressOf(flow.Reverse.SrcIP))
}

type flowFilter func(*netlink.ConntrackFlow) bool

func (f flowFilter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool { return f(flow) }

func forgetFlows(f family, filter flowFilter) error {
	_, err := dump(func() (uint, error) {
		return netlink.ConntrackDeleteFilters(netlink.ConntrackTable, netlink.InetFamily(f.socket), filter)
	})
	if err != nil {
		return fmt.Errorf("clear tracked connections, which needs the module nf_conntrack_netlink: %w", err)
	}
	return nil
}

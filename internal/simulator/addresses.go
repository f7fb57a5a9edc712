package simulator

import (
	"encoding/binary"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// Simulated nodes and their Pods take addresses from ranges of their own, so that thousands
// fit and none can be mistaken for a real one.
var (
	NodeRange = netip.MustParsePrefix("198.18.0.0/16")
	PodRange  = netip.MustParsePrefix("100.64.0.0/10")
)

const (
	// MaxNodes is as many as PodRange has room for.
	MaxNodes = 1<<14 - 1
	maxPods  = 253
)

// Owns reports whether an address is that of a simulated node or Pod.
func Owns(address netip.Addr) bool { return NodeRange.Contains(address) || PodRange.Contains(address) }

// slot is a node's place in both ranges, from 1 on.
type slot int

func (s slot) address() netip.Addr { return offset(NodeRange, int(s)) }

func (s slot) podRange() netip.Prefix { return netip.PrefixFrom(offset(PodRange, int(s)<<8), 24) }

// slotOf returns the slot that a Node was given before, or 0.
func slotOf(node *corev1.Node) slot {
	if given, err := netip.ParsePrefix(node.Spec.PodCIDR); err == nil && PodRange.Contains(given.Addr()) {
		return slot((number(given.Addr()) - number(PodRange.Addr())) >> 8)
	}
	return 0
}

func number(address netip.Addr) uint32 { return binary.BigEndian.Uint32(address.AsSlice()) }

func offset(within netip.Prefix, n int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, number(within.Addr())+uint32(n))))
}

// slots gives each node a slot of its own.
type slots struct {
	byNode map[string]slot
	taken  map[slot]bool
	// lowest is a slot below which none is free.
	lowest slot
}

// reserve gives a node the slot that it had, if that is free.
func (s *slots) reserve(node string, had slot) {
	if had != 0 && s.byNode[node] == 0 && !s.taken[had] {
		s.byNode[node], s.taken[had] = had, true
	}
}

// of returns a node's slot, or 0 if none is left.
func (s *slots) of(node string) slot {
	for s.lowest = max(s.lowest, 1); s.byNode[node] == 0 && s.lowest <= MaxNodes; s.lowest++ {
		s.reserve(node, s.lowest)
	}
	return s.byNode[node]
}

func (s *slots) release(node string) {
	if freed := s.byNode[node]; freed != 0 {
		delete(s.taken, freed)
		delete(s.byNode, node)
		s.lowest = min(s.lowest, freed)
	}
}

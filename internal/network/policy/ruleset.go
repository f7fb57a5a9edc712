package policy

import (
	"crypto/sha256"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

// The kernel finds an isolated address in a map, which leads to a chain of all that it may do.
// Chains and sets are named by a hash of what they mean. So no text of an object reaches the
// kernel, a chain never changes, and the Pods of a Deployment share theirs.

// Change is one transaction. Only a Table can read it.
type Change struct {
	// whole replaces all that the kernel holds. Only then does dns count.
	whole bool
	dns   netip.AddrPort

	// A new chain comes after those that it jumps to, and an old one before them.
	newChains, oldChains []*chain
	newSets, oldSets     []*set
	added, removed       []element
}

func (c *Change) empty() bool {
	return !c.whole && len(c.newChains)+len(c.oldChains)+len(c.added)+len(c.removed) == 0
}

type family string

const ipv4, ipv6 family = "4", "6"

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

// shape is what a set holds.
type shape int

const (
	addresses shape = iota
	// addressPairs holds each address twice over, since a rule cannot compare two fields.
	addressPairs
	addressPorts
	addressRanges
	addressChains
)

type setID struct {
	name   string
	family family
	shape  shape
}

// fixed describes a set that always exists, in each family.
type fixed struct {
	name  string
	shape shape
}

func (f fixed) in(family family) setID { return setID{f.name + string(family), family, f.shape} }

var (
	// itself lets an isolated Pod reach itself through a Service.
	itself = fixed{"itself", addressPairs}
	// noDNS holds those who may not ask the built-in server.
	noDNS = map[corev1.Protocol]fixed{corev1.ProtocolUDP: {"no-dns-udp", addresses}, corev1.ProtocolTCP: {"no-dns-tcp", addresses}}
)

func (d direction) isolated() fixed { return fixed{string(d) + "-isolated", addresses} }
func (d direction) chains() fixed   { return fixed{string(d) + "-chains", addressChains} }

// set is one that a rule needs.
type set struct {
	setID
	// bounds are where addressRanges begin and end, in turn. The last may have no end.
	bounds []netip.Addr
	// pods fills the other shapes: with the address of each, or for addressPorts with what port means there.
	pods selection
	port networkingv1.NetworkPolicyPort
}

type element struct {
	set     setID
	address netip.Addr
	port    int32
	chain   string
}

// elementsOf returns what a set holds of an endpoint.
func (s *set) elementsOf(e Endpoint) (elements []element) {
	switch {
	case s.shape == addressRanges || familyOf(e.Address) != s.family || !s.pods.has(e):
		return nil
	case s.shape == addresses:
		return []element{{set: s.setID, address: e.Address}}
	}
	for _, number := range namedPorts(e.Pod, s.port) {
		elements = append(elements, element{set: s.setID, address: e.Address, port: number})
	}
	return elements
}

type chain struct {
	name  string
	rules []rule
}

// rule accepts a packet that passes all of its tests, or hands it to the next chain.
type rule struct {
	// set, if any, must hold the packet's destination, or with bySource its source.
	set      *set
	bySource bool
	// protocol, if any, must be the packet's, with a port from first to last.
	protocol    corev1.Protocol
	first, last int32
	next        *chain
}

func newChain(kind string, rules []rule) *chain {
	var meaning []byte
	for _, r := range rules {
		if r.set != nil {
			meaning = fmt.Appendln(meaning, r.set.name, r.bySource)
		}
		if r.next != nil {
			meaning = fmt.Appendln(meaning, r.next.name)
		}
		meaning = fmt.Appendln(meaning, r.protocol, r.first, r.last)
	}
	return &chain{nameFor(kind, string(meaning)), rules}
}

func newSetID(kind string, f family, s shape, meaning string) setID {
	return setID{nameFor(kind+string(f), meaning), f, s}
}

func nameFor(kind, meaning string) string {
	sum := sha256.Sum256([]byte(meaning))
	return fmt.Sprintf("%s-%x", kind, sum[:12])
}

package policy

import (
	"fmt"
	"math"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// protection is what the kernel holds for one address of a Pod on the node.
type protection struct {
	elements []element
	chains   []*chain
}

// protect compiles the policies of a Pod's namespace. If its labels are unknown, it is isolated
// by each that might select it, and gets only what those allow that surely do.
func protect(subject Endpoint, labelsKnown bool, policies []*networkingv1.NetworkPolicy) (p protection) {
	address, f := subject.Address, familyOf(subject.Address)
	for _, d := range []direction{egress, ingress} {
		var rules []rule
		isolated := false
		for _, policy := range policies {
			if !labelsKnown && !selector(&policy.Spec.PodSelector).Empty() {
				isolated = isolated || d.listedIn(policy)
			} else if d.isolates(policy, subject.Pod) {
				isolated = true
				for _, g := range d.grants(policy) {
					rules = append(rules, g.compile(d, subject.Pod, f)...)
				}
			}
		}
		if isolated {
			allowed := newChain(string(d), rules)
			p.chains = append(p.chains, allowed)
			p.elements = append(p.elements,
				element{set: d.isolated().in(f), address: address}, element{set: d.chains().in(f), address: address, chain: allowed.name})
		}
	}
	if p.chains != nil {
		p.elements = append(p.elements, element{set: itself.in(f), address: address})
	}
	return p
}

// compile gives the ports a chain of their own, so that rules add up and do not multiply.
func (g grant) compile(d direction, subject *corev1.Pod, f family) (rules []rule) {
	var ports *chain
	if len(g.ports) > 0 {
		ports = newChain("ports", g.compilePorts(d, subject, f))
	}
	if len(g.peers) == 0 {
		return []rule{{next: ports}}
	}
	for _, peer := range g.peers {
		var peers set
		if block := peer.IPBlock; block == nil {
			peers.pods = g.podsOf(peer)
			peers.setID = newSetID("pods", f, addresses, peers.pods.String())
		} else if familyOf(prefix(block.CIDR).Addr()) == f {
			peers.bounds = boundsOf(block)
			peers.setID = newSetID("block", f, addressRanges, fmt.Sprint(peers.bounds))
		} else {
			continue
		}
		rules = append(rules, rule{set: &peers, bySource: d == ingress, next: ports})
	}
	return rules
}

func (g grant) compilePorts(d direction, subject *corev1.Pod, f family) (rules []rule) {
	for _, port := range g.ports {
		switch protocol := *port.Protocol; {
		case !isNamed(port):
			first, last := portRange(port)
			rules = append(rules, rule{protocol: protocol, first: first, last: last})
		case d == ingress:
			for _, number := range namedPorts(subject, port) {
				rules = append(rules, rule{protocol: protocol, first: number, last: number})
			}
		default:
			rules = append(rules, rule{protocol: protocol, last: math.MaxUint16, set: &set{
				setID: newSetID("named", f, addressPorts, fmt.Sprintln(protocol, port.Port.StrVal)),
				pods:  selection{namespaces: labels.Everything(), pods: labels.Everything()}, port: port,
			}})
		}
	}
	return rules
}

// boundsOf returns the first address of each range in a block, and the first after it if there is one.
func boundsOf(block *networkingv1.IPBlock) (bounds []netip.Addr) {
	var holes []netip.Prefix
	for _, cidr := range block.Except {
		holes = append(holes, prefix(cidr))
	}
	slices.SortFunc(holes, netip.Prefix.Compare)
	whole := prefix(block.CIDR)
	from := whole.Addr()
	for _, hole := range holes {
		if !from.IsValid() || hole.Addr().Less(from) {
			continue // it lies within an earlier one
		}
		if from != hole.Addr() {
			bounds = append(bounds, from, hole.Addr())
		}
		from = after(hole)
	}
	if whole.Contains(from) {
		bounds = append(bounds, from, after(whole))
	}
	return slices.DeleteFunc(bounds, func(bound netip.Addr) bool { return !bound.IsValid() })
}

// after returns the zero value for a prefix that ends with the last address of all.
func after(p netip.Prefix) netip.Addr {
	bytes := p.Addr().AsSlice()
	for i, bits := range net.CIDRMask(p.Bits(), p.Addr().BitLen()) {
		bytes[i] |= ^bits
	}
	last, _ := netip.AddrFromSlice(bytes)
	return last.Next()
}

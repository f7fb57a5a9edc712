package network

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

const (
	nodeBits = 24
	// Routes wider than this stand in for a default route, as those of a VPN do.
	widestNetworkBits = 8
)

// hostNetwork is what the host had when it was surveyed. Its routes are those of all
// tables, so they include each of its addresses.
type hostNetwork struct {
	links  []netlink.Link
	routes []route
}

type route struct {
	to   netip.Prefix
	link string
	mtu  int
}

func survey() (found hostNetwork, err error) {
	if found.links, err = dump(netlink.LinkList); err != nil {
		return found, fmt.Errorf("list the host's links: %w", err)
	}
	routes, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return found, fmt.Errorf("list the host's routes: %w", err)
	}
	links := map[int]netlink.LinkAttrs{}
	for _, link := range found.links {
		links[link.Attrs().Index] = *link.Attrs()
	}
	for _, r := range routes {
		link := links[r.LinkIndex]
		found.routes = append(found.routes, route{to: prefixOf(r.Dst), link: link.Name, mtu: cmp.Or(r.MTU, link.MTU)})
	}
	return found, nil
}

// dump repeats a listing that a change cut short.
func dump[T any](list func() (T, error)) (result T, err error) {
	for range 20 {
		if result, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return result, err
}

func (n hostNetwork) link(name string) netlink.Link {
	if i := slices.IndexFunc(n.links, func(l netlink.Link) bool { return l.Attrs().Name == name }); i >= 0 {
		return n.links[i]
	}
	return nil
}

func (n hostNetwork) hasOtherCluster(config Config) bool {
	return slices.ContainsFunc(n.links, func(l netlink.Link) bool {
		return isGateway(l.Attrs().Name) && l.Attrs().Name != config.gatewayLink()
	})
}

// mtu returns the size of the largest packet that fits every way out.
func (n hostNetwork) mtu() int {
	const ethernet, largest = 1500, 65535
	var sizes []int
	for _, r := range n.routes {
		if r.to.Bits() < widestNetworkBits && r.mtu > 0 {
			sizes = append(sizes, r.mtu)
		}
	}
	if len(sizes) == 0 {
		return ethernet
	}
	return min(slices.Min(sizes), largest)
}

// collision returns a route into want, leaving out the links whose names start with ignored.
func (n hostNetwork) collision(want netip.Prefix, ignored string) (route, bool) {
	for _, r := range n.routes {
		if r.to.Bits() >= widestNetworkBits && r.to.Overlaps(want) && !strings.HasPrefix(r.link, ignored) {
			return r, true
		}
	}
	return route{}, false
}

// chooseRange returns the node's range: the recorded one, unless something else took that
// while the cluster was off the host, or else the first that is free.
func chooseRange(config Config, recorded netip.Prefix, found hostNetwork) (netip.Prefix, error) {
	if recorded.IsValid() && found.link(config.gatewayLink()) != nil {
		return recorded, nil
	}
	overlap := func(name string, want netip.Prefix, r route) error {
		return fmt.Errorf("the %s range %s overlaps this host's route to %s on %q: remove that route, or run Proa in a network namespace or machine of its own",
			name, want, r.to, r.link)
	}
	if r, taken := found.collision(config.ServiceRange, namePrefix); taken {
		return netip.Prefix{}, overlap("Service", config.ServiceRange, r)
	}
	if _, taken := found.collision(recorded, config.linkPrefix()); !taken && config.PodRange.Contains(recorded.Addr()) {
		return recorded, nil
	}
	var last route
	for first := config.PodRange.Masked().Addr(); config.PodRange.Contains(first); first = withLastByte(first, 255).Next() {
		candidate := netip.PrefixFrom(first, nodeBits)
		r, taken := found.collision(candidate, config.linkPrefix())
		if !taken {
			return candidate, nil
		}
		last = r
	}
	return netip.Prefix{}, overlap("Pod", config.PodRange, last)
}

// Taken reports whether the host has a route into a range.
func Taken(want netip.Prefix) bool {
	found, _ := survey() // A host that cannot be surveyed has failed to open.
	return slices.ContainsFunc(found.routes, func(r route) bool { return r.to.Bits() >= widestNetworkBits && r.to.Overlaps(want) })
}

func withLastByte(address netip.Addr, last byte) netip.Addr {
	bytes := address.As4()
	bytes[3] = last
	return netip.AddrFrom4(bytes)
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	if network == nil {
		return netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	}
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addressOf(network.IP), bits)
}

func ipNet(address netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(bits, 32)}
}

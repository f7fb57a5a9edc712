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

	"github.com/proa-project/proa/internal/network/addressing"
)

// Routes wider than this stand in for a default route, as those of a VPN do.
const widestNetworkBits = 8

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
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return found, fmt.Errorf("list the host's routes: %w", err)
	}
	links := map[int]netlink.LinkAttrs{}
	for _, link := range found.links {
		links[link.Attrs().Index] = *link.Attrs()
	}
	for _, r := range routes {
		if r.Family != netlink.FAMILY_V4 && r.Family != netlink.FAMILY_V6 || r.Dst == nil {
			continue
		}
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
		if r.to.Bits() < widestNetworkBits && r.to.Addr().Is4() && r.mtu > 0 {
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
func chooseRange(config Config, ranges Ranges, earlier []netip.Prefix, found hostNetwork) (netip.Prefix, error) {
	among, recorded := cmp.Or(ranges.Node, ranges.Pods), netip.Prefix{}
	if i := slices.IndexFunc(earlier, among.Overlaps); i >= 0 {
		if recorded = earlier[i]; found.link(config.gatewayLink()) != nil {
			return recorded, nil
		}
	}
	overlap := func(name, flag string, want netip.Prefix, r route) error {
		return fmt.Errorf("the %s range %s overlaps this host's route to %s on %q: start a new cluster with another %s, or remove that route",
			name, want, r.to, r.link, flag)
	}
	if r, taken := found.collision(ranges.Services, namePrefix); taken {
		return netip.Prefix{}, overlap("Service", "--service-cluster-ip-range", ranges.Services, r)
	}
	if config.Foreign { // A route into the Pod range may well be the plugin's, from an earlier start.
		found.routes = slices.DeleteFunc(slices.Clone(found.routes), func(r route) bool { return !strings.HasPrefix(r.link, namePrefix) })
	}
	if _, taken := found.collision(recorded, config.linkPrefix()); !taken && recorded.IsValid() {
		return recorded, nil
	}
	bits := map[family]int{ipv4: addressing.NodeBits4, ipv6: addressing.NodeBits6}[familyOf(among.Addr())]
	var last route
	for first := among.Masked().Addr(); among.Contains(first); {
		candidate, taken := netip.PrefixFrom(first, bits), false
		if last, taken = found.collision(candidate, config.linkPrefix()); !taken {
			return candidate, nil
		}
		first = slices.MaxFunc([]netip.Addr{lastOf(candidate), lastOf(last.to)}, netip.Addr.Compare).Next()
	}
	if config.Site == Hub {
		return netip.Prefix{}, fmt.Errorf("this host has routes into every range that its nodes could take addresses from, the last being %s: remove one, or choose --nodes 1", among)
	}
	return netip.Prefix{}, overlap("Pod", "--cluster-cidr", among, last)
}

// Taken reports whether the host has a route into a range.
func Taken(want netip.Prefix) bool {
	found, _ := survey() // A host that cannot be surveyed has failed to open.
	return slices.ContainsFunc(found.routes, func(r route) bool { return r.to.Bits() >= widestNetworkBits && r.to.Overlaps(want) })
}

func withLastByte(address netip.Addr, last byte) netip.Addr {
	bytes := address.AsSlice()
	bytes[len(bytes)-1] = last
	return addressOf(bytes)
}

func lastOf(prefix netip.Prefix) netip.Addr {
	last := prefix.Addr().AsSlice()
	for i, bits := range ipNet(prefix).Mask {
		last[i] |= ^bits
	}
	return addressOf(last)
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func prefixOf(network *net.IPNet) netip.Prefix {
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(addressOf(network.IP), bits)
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

package network

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/network/internal/nft"
	"github.com/proa-project/proa/internal/runtime"
)

const (
	gatewaySuffix     = "gw"
	gatewayPeerSuffix = "gp"
	podInterface      = "eth0"
	loopbackIndex     = 1

	noLinkLocalAddress = 1
)

func isGateway(link string) bool {
	return strings.HasPrefix(link, namePrefix) && strings.HasSuffix(link, "-"+gatewaySuffix)
}

// addGateway makes the link that holds the gateway address and the route to Services. It
// is a veth pair that leads nowhere, since not every kernel has dummy links.
func (h *Host) addGateway(found hostNetwork) error {
	name, peer := h.config.gatewayLink(), h.config.linkPrefix()+gatewayPeerSuffix
	link := found.link(name)
	if link == nil {
		link = h.newPair(name, peer)
		if err := netlink.LinkAdd(link); err != nil {
			return explain(err, "make a veth link", "the module veth")
		}
	}
	if err := errors.Join(h.raise(name), h.raise(peer)); err != nil {
		return err
	}
	for _, s := range h.stacks {
		if err := s.addGateway(link, found); err != nil {
			return err
		}
	}
	return nil
}

func (s *stack) addGateway(link netlink.Link, found hostNetwork) error {
	config, held := s.host.config, netip.PrefixFrom(s.gateway, s.Node.Bits())
	if config.Foreign {
		held = single(s.gateway)
	}
	if err := netlink.AddrReplace(link, s.assignment(held)); err != nil {
		return fmt.Errorf("give %s the address %s: %w", link.Attrs().Name, s.gateway, err)
	}
	// Appending leaves the host's own connections with the cluster that came first.
	err := netlink.RouteAppend(s.routeTo(s.Services, link))
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add a route to %s: %w", s.Services, err)
	}
	if r, shared := found.collision(s.Services, config.linkPrefix()); shared && err == nil {
		config.Log.Warn("the host's own connections to Service addresses go to an earlier cluster: choose another --service-cluster-ip-range",
			"range", s.Services, "link", r.link)
	}
	if r, taken := found.collision(s.Balancers, config.linkPrefix()); taken && !config.Exposed {
		config.Log.Warn("load balancers will hide addresses that this host has a route to: choose another --load-balancer-range",
			"range", s.Balancers, "route", r.to, "link", r.link)
	} else if !taken && s.Balancers.IsValid() {
		if err := netlink.RouteReplace(s.routeTo(s.Balancers, link)); err != nil {
			return fmt.Errorf("add a route to %s: %w", s.Balancers, err)
		}
	}
	return nil
}

// assignment is of an address that is usable at once.
func (f family) assignment(address netip.Prefix) *netlink.Addr {
	if f == ipv6 {
		return &netlink.Addr{IPNet: ipNet(address), Flags: unix.IFA_F_NODAD}
	}
	return &netlink.Addr{IPNet: ipNet(address)}
}

// Connect implements runtime.Network.
func (h *Host) Connect(ctx context.Context, pod runtime.PodName, path string) ([]netip.Addr, error) {
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return nil, fmt.Errorf("open the Pod's network namespace %s: %w", path, err)
	}
	defer func() { _ = namespace.Close() }()
	return h.connect(ctx, pod.UID, namespace)
}

func (h *Host) connect(ctx context.Context, pod types.UID, namespace netns.NsHandle) ([]netip.Addr, error) {
	if err := h.Disconnect(ctx, pod); err != nil {
		return nil, err
	}
	tag := tagOf(pod)
	last, ok := h.addresses.take(tag)
	if !ok {
		return nil, fmt.Errorf("no IP addresses available in range %s", h.stacks[0].Node)
	}
	addresses := ofEach(h, func(s *stack) netip.Addr { return withLastByte(s.Node.Addr(), last) })
	pair := h.newPair(h.config.podLink(last), podInterface)
	// The Pod's end is born in its namespace: moving it there would wait for the kernel.
	pair.HardwareAddr, pair.PeerNamespace = tag[:], netlink.NsFd(namespace)
	if err := h.link(pair, namespace, addresses); err != nil {
		return nil, errors.Join(fmt.Errorf("link the Pod at %s: %w", addresses[0], err), h.Disconnect(ctx, pod))
	}
	return addresses, nil
}

func (h *Host) link(pair *netlink.Veth, namespace netns.NsHandle, addresses []netip.Addr) error {
	if err := netlink.LinkAdd(pair); err != nil {
		return err
	}
	if err := h.raise(pair.Name); err != nil {
		return err
	}
	hardware, err := h.furnish(namespace, addresses, pair.HardwareAddr)
	for i, s := range h.stacks {
		if err == nil && s.family == ipv6 { // The link has no address to ask for neighbours from.
			err = netlink.NeighSet(neighbour(pair.Index, addresses[i], hardware))
		}
		if err == nil {
			err = netlink.RouteAdd(s.routeTo(single(addresses[i]), pair))
		}
	}
	return err
}

func neighbour(link int, address netip.Addr, hardware net.HardwareAddr) *netlink.Neigh {
	return &netlink.Neigh{LinkIndex: link, IP: address.AsSlice(), HardwareAddr: hardware, State: netlink.NUD_PERMANENT}
}

// furnish sets up the Pod's side, where everything goes to the gateway, and returns its hardware address.
func (h *Host) furnish(namespace netns.NsHandle, addresses []netip.Addr, gatewayHardware []byte) (net.HardwareAddr, error) {
	inside, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer inside.Close()
	link, err := inside.LinkByName(podInterface)
	if err != nil {
		return nil, err
	}
	if err := inside.LinkSetIP6AddrGenMode(link, noLinkLocalAddress); err != nil && !nft.Lacking(err) {
		return nil, err
	}
	index := link.Attrs().Index
	err = errors.Join(inside.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}), inside.LinkSetUp(link))
	for i, s := range h.stacks {
		err = errors.Join(err,
			inside.AddrAdd(link, s.assignment(single(addresses[i]))),
			// A host may be set not to answer ARP for an address on another of its links.
			inside.NeighAdd(neighbour(index, s.gateway, gatewayHardware)),
			inside.RouteAdd(&netlink.Route{LinkIndex: index, Gw: s.gateway.AsSlice(), Flags: int(netlink.FLAG_ONLINK)}))
	}
	return link.Attrs().HardwareAddr, err
}

// Disconnect implements runtime.Network.
func (h *Host) Disconnect(_ context.Context, pod types.UID) error {
	tag := tagOf(pod)
	last, ok := h.addresses.find(tag)
	if !ok {
		return nil
	}
	if err := deleteLink(h.config.podLink(last)); err != nil {
		return err
	}
	h.addresses.release(tag)
	return nil
}

func (h *Host) newPair(name, peer string) *netlink.Veth {
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.PeerName, pair.MTU = name, peer, h.mtu
	// Left to itself, veth makes a queue for each processor and waits to drop the spare ones.
	pair.NumTxQueues, pair.NumRxQueues = 1, 1
	return pair
}

// raise brings up one of Proa's links, to forward the families that its rules cover and carry no other.
func (h *Host) raise(name string) error {
	options := [][3]string{{"ipv4", "forwarding", "1"}, {"ipv6", "disable_ipv6", "1"}}
	if len(h.stacks) > 1 {
		options = append(options[:1], [][3]string{
			{"ipv6", "addr_gen_mode", fmt.Sprint(noLinkLocalAddress)}, {"ipv6", "accept_ra", "0"}, {"ipv6", forceForwarding, "1"}, {"ipv6", "disable_ipv6", "0"},
		}...)
	}
	for _, option := range options {
		if err := setLinkOption(option[0], name, option[1], option[2]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}); err != nil {
		return fmt.Errorf("set %s up: %w", name, err)
	}
	return nil
}

func deleteLink(name string) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if err != nil && !errors.As(err, &netlink.LinkNotFoundError{}) && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("delete the link %s: %w", name, err)
	}
	return nil
}

func (s *stack) routeTo(to netip.Prefix, link netlink.Link) *netlink.Route {
	return &netlink.Route{Dst: ipNet(to), LinkIndex: link.Attrs().Index, Scope: netlink.SCOPE_LINK, Src: s.gateway.AsSlice()}
}

// setting returns "" for one that this kernel lacks.
func setting(path string) string {
	value, _ := os.ReadFile(path)
	return strings.TrimSpace(string(value))
}

func optionPath(family, link, option string) string {
	return "/proc/sys/net/" + family + "/conf/" + link + "/" + option
}

func setLinkOption(family, link, option, value string) error {
	err := os.WriteFile(optionPath(family, link, option), []byte(value), 0)
	if errors.Is(err, unix.EROFS) {
		return fmt.Errorf("%w: mount /proc/sys writable, as a privileged container has it", err)
	}
	return err
}

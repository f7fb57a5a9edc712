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
)

const (
	gatewaySuffix     = "gw"
	gatewayPeerSuffix = "gp"
	podInterface      = "eth0"
	loopbackIndex     = 1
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
	for _, end := range []string{name, peer} {
		if err := raise(end); err != nil {
			return err
		}
	}
	bits := nodeBits
	if h.config.Foreign {
		bits = 32
	}
	if err := netlink.AddrReplace(link, &netlink.Addr{IPNet: ipNet(h.Gateway(), bits)}); err != nil {
		return fmt.Errorf("give %s the address %s: %w", name, h.Gateway(), err)
	}
	// Appending leaves the host's own connections with the cluster that came first.
	services := h.config.ServiceRange
	err := netlink.RouteAppend(h.routeTo(ipNet(services.Addr(), services.Bits()), link))
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add a route to %s: %w", services, err)
	}
	if r, shared := found.collision(services, h.config.linkPrefix()); shared && err == nil {
		h.config.Log.Warn("the host's own connections to Service addresses go to an earlier cluster", "range", services, "link", r.link)
	}
	return nil
}

// Connect implements runtime.Network.
func (h *Host) Connect(ctx context.Context, pod types.UID, path string) ([]netip.Addr, error) {
	if err := h.Disconnect(ctx, pod); err != nil {
		return nil, err
	}
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return nil, fmt.Errorf("open the Pod's network namespace %s: %w", path, err)
	}
	defer func() { _ = namespace.Close() }()
	tag := tagOf(pod)
	last, ok := h.addresses.take(tag)
	if !ok {
		return nil, fmt.Errorf("no IP addresses available in range %s", h.nodeRange)
	}
	address := withLastByte(h.nodeRange.Addr(), last)
	pair := h.newPair(h.config.podLink(last), podInterface)
	// The Pod's end is born in its namespace: moving it there would wait for the kernel.
	pair.HardwareAddr, pair.PeerNamespace = tag[:], netlink.NsFd(namespace)
	if err := h.link(pair, namespace, address); err != nil {
		return nil, errors.Join(fmt.Errorf("link the Pod at %s: %w", address, err), h.Disconnect(ctx, pod))
	}
	return []netip.Addr{address}, nil
}

func (h *Host) link(pair *netlink.Veth, namespace netns.NsHandle, address netip.Addr) error {
	if err := netlink.LinkAdd(pair); err != nil {
		return err
	}
	if err := setLinkOption("ipv4", pair.Name, "forwarding", "1"); err != nil {
		return err
	}
	if err := raise(pair.Name); err != nil {
		return err
	}
	if err := h.furnish(namespace, address, pair.HardwareAddr); err != nil {
		return err
	}
	return netlink.RouteAdd(h.routeTo(ipNet(address, 32), pair))
}

// furnish sets up the Pod's side, where everything goes to the gateway.
func (h *Host) furnish(namespace netns.NsHandle, address netip.Addr, gatewayHardware []byte) error {
	inside, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer inside.Close()
	link, err := inside.LinkByName(podInterface)
	if err != nil {
		return err
	}
	const noLinkLocalAddress = 1
	if err := inside.LinkSetIP6AddrGenMode(link, noLinkLocalAddress); err != nil && !unsupported(err) {
		return err
	}
	index, gateway := link.Attrs().Index, h.Gateway().AsSlice()
	return errors.Join(
		inside.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}),
		inside.LinkSetUp(link),
		inside.AddrAdd(link, &netlink.Addr{IPNet: ipNet(address, 32)}),
		// A host may be set not to answer ARP for an address on another of its links.
		inside.NeighAdd(&netlink.Neigh{LinkIndex: index, IP: gateway, HardwareAddr: gatewayHardware, State: netlink.NUD_PERMANENT}),
		inside.RouteAdd(&netlink.Route{LinkIndex: index, Gw: gateway, Flags: int(netlink.FLAG_ONLINK)}),
	)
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

// raise brings up one of Proa's links without IPv6, which its rules do not cover.
func raise(name string) error {
	if err := setLinkOption("ipv6", name, "disable_ipv6", "1"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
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

func (h *Host) routeTo(to *net.IPNet, link netlink.Link) *netlink.Route {
	return &netlink.Route{Dst: to, LinkIndex: link.Attrs().Index, Scope: netlink.SCOPE_LINK, Src: h.Gateway().AsSlice()}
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

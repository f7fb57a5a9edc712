package policy_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/network/builtin"
	"github.com/proa-project/proa/internal/network/policy"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/testhost"
)

var (
	patience  = testhost.Patience(10 * time.Second)
	dnsServer = netip.MustParseAddrPort("10.244.0.1:10553")
)

// place is a network namespace with an address of each family. The host routes between all.
type place struct {
	namespace netns.NsHandle
	addresses []netip.Addr
}

func addressesOf(v4, v6 string) []netip.Addr {
	return []netip.Addr{netip.MustParseAddr(v4), netip.MustParseAddr(v6)}
}

var theHost = &place{addresses: addressesOf(dnsServer.Addr().String(), "fd00::1")}

// newRoutedWorld has one host stand for all nodes, each with a table of its own.
func newRoutedWorld(t testing.TB) *world {
	testhost.Require(t)
	for _, setting := range []string{"ipv4/ip_forward", "ipv6/conf/all/forwarding"} {
		check(t, os.WriteFile("/proc/sys/net/"+setting, []byte("1"), 0))
	}
	w := newWorld(t)
	w.Run("dns", builtin.Component(builtin.Service{
		Key: object.Key{Namespace: "kube-system", Name: "kube-dns"}, ClusterIP: netip.MustParseAddr("10.96.0.10"),
		Ports: []builtin.Port{{Name: "dns", Protocol: corev1.ProtocolUDP, Number: 53}}, Endpoint: dnsServer,
	}))
	return w
}

// bootTable starts a node with real rules, or starts it again.
func (w *world) bootTable(name string, trusted ...netip.Addr) {
	if old := w.nodes[name]; old != nil {
		w.Clock.Stop(name)
		check(w.t, w.Clock.Settle())
		check(w.t, old.kernel.(*policy.Table).Close())
	}
	table := policy.NewTable(policy.TableConfig{ID: name, Trusted: trusted, Log: slog.New(slog.DiscardHandler)})
	w.t.Cleanup(func() { check(w.t, table.Remove()) })
	w.boot(name, table)
}

func (p *place) do(work func() error) error {
	if p == theHost {
		return work()
	}
	return testhost.Within(p.namespace, work)
}

// hardware gives the addresses of the host's ends and of the others, so that no packet waits for a neighbour.
var hardware = map[bool]net.HardwareAddr{true: {2, 0, 0, 0, 0, 1}, false: {2, 0, 0, 0, 0, 2}}

func newPlace(t testing.TB, v4, v6 string) *place {
	namespace, err := testhost.NewNamespace()
	check(t, err)
	p := &place{namespace: namespace, addresses: addressesOf(v4, v6)}
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.PeerName, pair.PeerNamespace = fmt.Sprint("place", int(p.namespace)), "eth0", netlink.NsFd(p.namespace)
	pair.HardwareAddr, pair.PeerHardwareAddr = hardware[true], hardware[false]
	check(t, netlink.LinkAdd(pair))
	t.Cleanup(func() { check(t, errors.Join(netlink.LinkDel(pair), p.namespace.Close())) })
	check(t, errors.Join(furnish(pair.Name, theHost, p), p.do(func() error { return furnish("eth0", p, theHost) })))
	check(t, errors.Join(awaitLink(pair.Name, theHost), p.do(func() error { return awaitLink("eth0", p) })))
	return p
}

// awaitLink waits for the kernel, which readies a link and its IPv6 address in the background.
func awaitLink(name string, own *place) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); runtime.Gosched() {
		link, err := netlink.LinkByName(name)
		if err != nil {
			return err
		}
		if ways, _ := netlink.RouteGet(own.addresses[1].AsSlice()); link.Attrs().OperState == netlink.OperUp && len(ways) > 0 && ways[0].Type == unix.RTN_LOCAL {
			return nil
		}
	}
	return fmt.Errorf("%s never came up", name)
}

// furnish sets up one end of a link.
func furnish(name string, own, other *place) error {
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/"+name+"/accept_dad", []byte("0"), 0); err != nil {
		return err
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	// Go takes a process to lack IPv6 if its first socket is made where the loopback is down.
	errs, index := []error{netlink.LinkSetUp(link), netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: "lo"}})}, link.Attrs().Index
	single := func(a netip.Addr) *net.IPNet { return netlink.NewIPNet(a.AsSlice()) }
	for i, address := range own.addresses {
		errs = append(errs,
			netlink.AddrAdd(link, &netlink.Addr{IPNet: single(address), Flags: unix.IFA_F_NODAD}),
			netlink.NeighAdd(&netlink.Neigh{LinkIndex: index, IP: other.addresses[i].AsSlice(), HardwareAddr: hardware[other == theHost], State: netlink.NUD_PERMANENT}),
			netlink.RouteAdd(&netlink.Route{LinkIndex: index, Dst: single(other.addresses[i]), Scope: netlink.SCOPE_LINK}))
		if other == theHost {
			errs = append(errs, netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: other.addresses[i].AsSlice()}))
		}
	}
	return errors.Join(errs...)
}

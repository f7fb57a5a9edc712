package network_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/addressing"
	proaruntime "github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

const (
	// patience is for what should arrive, and silence for what should not.
	patience = 5 * time.Second
	silence  = 100 * time.Millisecond

	hostOutside, outsideAddress = "198.51.100.1", "198.51.100.2"
)

var plan = addressing.Default()

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newConfig(t testing.TB, id string) network.Config {
	testhost.Require(t)
	config := network.Config{
		Dir: t.TempDir(), ID: id, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Families: []network.Ranges{{Pods: plan.Pods[0], Services: plan.Services[0], Balancers: plan.Balancers[0], Address: netip.MustParseAddr(testhost.Address)}},
	}
	t.Cleanup(func() { check(t, network.Remove(config)) })
	return config
}

func open(t testing.TB, config network.Config) *network.Host {
	t.Helper()
	host, err := network.Open(config)
	check(t, err)
	t.Cleanup(func() { check(t, host.Close()) })
	return host
}

// place is a network namespace. The zero place is the test host.
type place struct {
	namespace netns.NsHandle
	// address6 is set only with two families.
	address, address6 string
}

var theHost place

func newPlace(t testing.TB) place {
	testhost.Require(t)
	namespace, err := testhost.NewNamespace()
	check(t, err)
	t.Cleanup(func() { check(t, namespace.Close()) })
	return place{namespace: namespace}
}

func (p place) path() string { return fmt.Sprintf("/proc/self/fd/%d", p.namespace) }

func (p place) do(work func() error) error {
	if p == theHost {
		return work()
	}
	return testhost.Within(p.namespace, work)
}

func newPod(t testing.TB, host *network.Host, uid types.UID) place {
	t.Helper()
	pod := newPlace(t)
	addresses, err := host.Connect(context.Background(), proaruntime.PodName{UID: uid}, pod.path())
	check(t, err)
	if pod.address = addresses[0].String(); len(addresses) > 1 {
		pod.address6 = addresses[1].String()
	}
	return pod
}

// newMachine returns another machine, whose default route is the test host.
func newMachine(t testing.TB, link, hostAddress, address string) place {
	machine := newPlace(t)
	machine.address = address
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.PeerName, pair.PeerNamespace = link, "eth0", netlink.NsFd(machine.namespace)
	check(t, netlink.LinkAdd(pair))
	t.Cleanup(func() { check(t, netlink.LinkDel(pair)) })
	check(t, addAddress(link, hostAddress+"/24"))
	check(t, machine.do(func() error {
		return errors.Join(addAddress("eth0", address+"/24"), netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP(hostAddress)}))
	}))
	return machine
}

func addAddress(name, cidr string) error {
	link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}
	address, err := netlink.ParseAddr(cidr)
	if err != nil {
		return err
	}
	return errors.Join(netlink.LinkSetUp(link), netlink.AddrAdd(link, address))
}

// serve answers on TCP and UDP port 8080 with "NAME CLIENT-ADDRESS".
func (p place) serve(t testing.TB, name string) {
	var listener net.Listener
	check(t, p.do(func() (err error) {
		listener, err = net.Listen("tcp", ":8080")
		return err
	}))
	t.Cleanup(func() { _ = listener.Close() })
	packets := p.listenUDP(t, ":8080")
	greeting := func(from net.Addr) []byte {
		return []byte(name + " " + netip.MustParseAddrPort(from.String()).Addr().String())
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.ReadFull(conn, make([]byte, 1))
			_, _ = conn.Write(greeting(conn.RemoteAddr()))
			_ = conn.Close()
		}
	}()
	go func() {
		buffer := make([]byte, 1)
		for _, from, err := packets.ReadFrom(buffer); err == nil; _, from, err = packets.ReadFrom(buffer) {
			_, _ = packets.WriteTo(greeting(from), from)
		}
	}()
}

func (p place) listenUDP(t testing.TB, address string) (conn net.PacketConn) {
	check(t, p.do(func() (err error) {
		conn, err = net.ListenPacket("udp", address)
		return err
	}))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p place) dial(transport, address string, timeout time.Duration) (conn net.Conn, err error) {
	err = p.do(func() (err error) {
		conn, err = net.DialTimeout(transport, address, timeout)
		return err
	})
	return conn, err
}

func converse(conn net.Conn, timeout time.Duration) (string, error) {
	_ = conn.SetDeadline(time.Now().Add(timeout))
	if _, err := conn.Write([]byte{0}); err != nil {
		return "", err
	}
	buffer := make([]byte, 100)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func (p place) ask(transport, address string, timeout time.Duration) (string, error) {
	conn, err := p.dial(transport, address, timeout)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	return converse(conn, timeout)
}

func (p place) expect(t testing.TB, transport, address, want string) {
	t.Helper()
	if got, err := p.ask(transport, address, patience); got != want {
		t.Errorf("%s to %s from %q: got %q, %v; want %q", transport, address, p.address, got, err, want)
	}
}

func (p place) expectNothing(t testing.TB, address string) {
	t.Helper()
	if got, err := p.ask("tcp", address, silence); err == nil {
		t.Errorf("%q reached %s: %q", p.address, address, got)
	}
}

// expectSilence is for what is dropped, and not refused.
func (p place) expectSilence(t testing.TB, address string) {
	t.Helper()
	got, err := p.ask("tcp", address, silence)
	if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() {
		t.Errorf("%s from %q: got %q, %v; want no answer", address, p.address, got, err)
	}
}

func sysctl(t testing.TB, name string) string {
	value, err := os.ReadFile("/proc/sys/net/ipv4/" + name)
	check(t, err)
	return strings.TrimSpace(string(value))
}

func setSysctl(t testing.TB, name, value string) {
	path, old := "/proc/sys/net/ipv4/"+name, sysctl(t, name)
	check(t, os.WriteFile(path, []byte(value), 0))
	t.Cleanup(func() { check(t, os.WriteFile(path, []byte(old), 0)) })
}

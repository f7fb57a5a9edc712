package network_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/runtime"
)

var _ runtime.Network = (*network.Host)(nil)

func TestPodsReachEachOtherTheHostAndTheOutside(t *testing.T) {
	config := newConfig(t, "a1")
	outside := newMachine(t, "out", hostOutside, outsideAddress)
	host := open(t, config)
	a, b := newPod(t, host, "a"), newPod(t, host, "b")
	b.serve(t, "b")
	outside.serve(t, "outside")
	theHost.serve(t, "host")
	gateway := host.Gateways()[0].String()
	for _, transport := range []string{"tcp", "udp"} {
		a.expect(t, transport, b.address+":8080", "b "+a.address)
		b.expect(t, transport, "127.0.0.1:8080", "b 127.0.0.1")
		theHost.expect(t, transport, b.address+":8080", "b "+gateway)
		a.expect(t, transport, gateway+":8080", "host "+a.address)
		a.expect(t, transport, outsideAddress+":8080", "outside "+hostOutside)
	}
}

func TestOtherMachinesAreKeptOut(t *testing.T) {
	config := newConfig(t, "a1")
	outside, beyond := newMachine(t, "out", hostOutside, outsideAddress), newMachine(t, "far", "203.0.113.1", "203.0.113.2")
	host := open(t, config)
	pod := newPod(t, host, "a")
	for _, p := range []place{pod, beyond, theHost} {
		p.serve(t, "here")
	}
	check(t, host.ReplaceServices(oneService("10.96.0.5:80", pod)))
	outside.expect(t, "tcp", hostOutside+":8080", "here "+outsideAddress)
	for _, address := range []string{pod.address + ":8080", host.Gateways()[0].String() + ":8080", "10.96.0.5:80", beyond.address + ":8080"} {
		outside.expectNothing(t, address)
	}
}

func TestPodsReachTheOutsideThroughALaterLink(t *testing.T) {
	pod := newPod(t, open(t, newConfig(t, "a1")), "a")
	outside, beyond := newMachine(t, "out", hostOutside, outsideAddress), newMachine(t, "far", "203.0.113.1", "203.0.113.2")
	beyond.serve(t, "beyond")
	// The connection is tried again until the link has been noticed.
	pod.expect(t, "tcp", beyond.address+":8080", "beyond 203.0.113.1")
	outside.expectNothing(t, beyond.address+":8080")
}

func TestARouterStaysARouter(t *testing.T) {
	config := newConfig(t, "a1")
	outside, beyond := newMachine(t, "out", hostOutside, outsideAddress), newMachine(t, "far", "203.0.113.1", "203.0.113.2")
	setSysctl(t, "ip_forward", "1")
	pod := newPod(t, open(t, config), "a")
	pod.serve(t, "pod")
	beyond.serve(t, "beyond")
	outside.expectNothing(t, pod.address+":8080")
	outside.expect(t, "tcp", beyond.address+":8080", "beyond "+outsideAddress)
	check(t, network.Remove(config))
	outside.expect(t, "tcp", beyond.address+":8080", "beyond "+outsideAddress)
}

func TestAPodCannotSendFromAnotherAddress(t *testing.T) {
	host := open(t, newConfig(t, "a1"))
	a, b, c := newPod(t, host, "a"), newPod(t, host, "b"), newPod(t, host, "c")
	check(t, a.do(func() error { return addAddress("eth0", c.address+"/32") }))
	inbox := b.listenUDP(t, ":9000")
	for _, from := range []string{c.address, a.address} {
		_, err := a.listenUDP(t, from+":0").WriteTo([]byte{0}, &net.UDPAddr{IP: net.ParseIP(b.address), Port: 9000})
		check(t, err)
	}
	check(t, inbox.SetDeadline(time.Now().Add(patience)))
	if _, from, err := inbox.ReadFrom(make([]byte, 1)); err != nil || !strings.HasPrefix(from.String(), a.address+":") {
		t.Errorf("the first packet came from %v (%v), want %s", from, err, a.address)
	}
}

func TestAddressesRestAndSurviveARestart(t *testing.T) {
	config, ctx := newConfig(t, "a1"), context.Background()
	host := open(t, config)
	pods := make([]place, 50)
	var group sync.WaitGroup
	for i := range pods {
		pods[i] = newPlace(t)
		group.Go(func() {
			addresses, err := host.Connect(ctx, runtime.PodName{UID: types.UID(fmt.Sprint(i))}, pods[i].path())
			if err != nil {
				t.Error(err)
				return
			}
			pods[i].address = addresses[0].String()
		})
	}
	group.Wait()
	pods = append(pods, newPod(t, host, "last"))
	check(t, errors.Join(host.Disconnect(ctx, "last"), host.Disconnect(ctx, "last"), host.Disconnect(ctx, "unknown"), host.Close()))

	host = open(t, config)
	seen := map[string]bool{}
	for _, pod := range append(pods, newPod(t, host, "new")) {
		if seen[pod.address] || !host.NodeRanges()[0].Contains(netip.MustParseAddr(pod.address)) {
			t.Errorf("%s was given twice, or is out of range", pod.address)
		}
		seen[pod.address] = true
	}
	pods[0].serve(t, "first")
	pods[1].expect(t, "tcp", pods[0].address+":8080", "first "+pods[1].address)
	check(t, host.Disconnect(ctx, "0"))
	pods[1].expectNothing(t, pods[0].address+":8080")
}

func TestAFailedConnectKeepsNoAddress(t *testing.T) {
	host := open(t, newConfig(t, "a1"))
	for i := range 300 { // more than the node has
		if _, err := host.Connect(context.Background(), runtime.PodName{UID: types.UID(fmt.Sprint(i))}, os.DevNull); err == nil {
			t.Fatal("connected something that is no namespace")
		}
	}
	newPod(t, host, "a")
}

func TestPodsGetTheMTUOfTheWayOut(t *testing.T) {
	config := newConfig(t, "a1")
	eth0, err := netlink.LinkByName("eth0")
	check(t, err)
	check(t, netlink.LinkSetMTU(eth0, 1400))
	t.Cleanup(func() { check(t, netlink.LinkSetMTU(eth0, 1500)) })
	check(t, newPod(t, open(t, config), "a").do(func() error {
		link, err := netlink.LinkByName("eth0")
		if err == nil && link.Attrs().MTU != 1400 {
			t.Errorf("MTU %d", link.Attrs().MTU)
		}
		return err
	}))
}

func TestRangesAvoidTheHostsOwn(t *testing.T) {
	for taken, want := range map[string]string{
		"10.244.0.0/23": "10.244.2.0/24",
		"0.0.0.0/1":     "10.244.0.0/24",
		"10.244.0.0/15": "the Pod range 10.244.0.0/16 overlaps this host's route to 10.244.0.0/15",
		"10.96.7.0/24":  "the Service range 10.96.0.0/16 overlaps this host's route to 10.96.7.0/24",
	} {
		t.Run(taken, func(t *testing.T) {
			config := newConfig(t, "a1")
			_, to, _ := net.ParseCIDR(taken)
			route := &netlink.Route{Dst: to, Gw: net.ParseIP("192.0.2.1")}
			check(t, netlink.RouteAdd(route))
			host, err := network.Open(config)
			check(t, netlink.RouteDel(route))
			got := fmt.Sprint(err)
			if err == nil {
				check(t, errors.Join(host.Close(), network.Remove(config)))
				got = open(t, config).NodeRanges()[0].String() // kept, though the route has gone
			}
			if !strings.HasPrefix(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestTwoClustersShareAHostAndLeaveNothing(t *testing.T) {
	first, second := newConfig(t, "a1"), newConfig(t, "a1b2c3d4")
	outside := newMachine(t, "out", hostOutside, outsideAddress)
	outside.serve(t, "outside")
	before := describeHost(t)
	check(t, network.Remove(first))

	var pods []place
	for _, config := range []network.Config{first, second} {
		host := open(t, config)
		pod := newPod(t, host, "same")
		pod.serve(t, config.ID)
		check(t, host.ReplaceServices(oneService("10.96.0.5:80", pod)))
		pods = append(pods, pod)
	}
	pods[0].expect(t, "tcp", "10.96.0.5:80", "a1 10.244.0.1")
	pods[1].expect(t, "tcp", "10.96.0.5:80", "a1b2c3d4 10.244.1.1")
	theHost.expect(t, "tcp", "10.96.0.5:80", "a1 10.244.0.1")
	pods[0].expectNothing(t, pods[1].address+":8080")

	check(t, network.Remove(first))
	theHost.expect(t, "tcp", "10.96.0.5:80", "a1b2c3d4 10.244.1.1")
	pods[1].expect(t, "tcp", outsideAddress+":8080", "outside "+hostOutside)
	check(t, errors.Join(os.RemoveAll(second.Dir), network.Remove(second), network.Remove(second)))
	if diff := cmp.Diff(before, describeHost(t)); diff != "" {
		t.Error(diff)
	}
}

func TestForwardingIsRestoredThoughTheRulesWereFlushed(t *testing.T) {
	config := newConfig(t, "a1")
	check(t, open(t, config).Close())
	var rules nftables.Conn
	rules.FlushRuleset()
	check(t, rules.Flush())
	during := sysctl(t, "conf/eth0/forwarding")
	check(t, network.Remove(config))
	if after := sysctl(t, "conf/eth0/forwarding"); during != "1" || after != "0" {
		t.Errorf("forwarding was %s, and then %s", during, after)
	}
}

// describeHost lists the host's links, routes (and so addresses), tables and settings.
func describeHost(t *testing.T) (facts []string) {
	links, err := netlink.LinkList()
	check(t, err)
	for _, link := range links {
		facts = append(facts, link.Attrs().Name)
	}
	routes, err := netlink.RouteListFiltered(unix.AF_INET, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	check(t, err)
	for _, route := range routes {
		facts = append(facts, route.String())
	}
	tables, err := new(nftables.Conn).ListTables()
	check(t, err)
	for _, table := range tables {
		facts = append(facts, table.Name)
	}
	settings, err := filepath.Glob("/proc/sys/net/ipv4/conf/*/*")
	check(t, err)
	for _, path := range settings {
		facts = append(facts, path+"="+sysctl(t, strings.TrimPrefix(path, "/proc/sys/net/ipv4/")))
	}
	return facts
}

func TestTwoFamilies(t *testing.T) {
	config := newConfig(t, "a1")
	config.Families = append(config.Families, network.Ranges{Pods: netip.MustParsePrefix("fd00:10:244::/56"), Services: netip.MustParsePrefix("fd00:10:96::/112")})
	before := describeHost(t)
	host, err := network.Open(config)
	if err != nil && strings.Contains(err.Error(), "net.ipv6.conf.all.forwarding") { // before Linux 6.17
		setSysctl(t, "../ipv6/conf/all/forwarding", "1")
		host, err = network.Open(config)
	}
	check(t, err)
	a, b := newPod(t, host, "a"), newPod(t, host, "b")
	b.serve(t, "b")
	const service, port = "[fd00:10:96::80]:80", "[fd00:10:244::1]:30080"
	endpoints := []netip.AddrPort{netip.MustParseAddrPort("[" + b.address6 + "]:8080")}
	check(t, host.ReplaceServices(network.Services{
		{Protocol: "TCP", Address: netip.MustParseAddrPort(service)}: {Endpoints: endpoints, Affinity: time.Hour},
		{Protocol: "TCP", Address: netip.MustParseAddrPort(port)}:    {Endpoints: endpoints, Reach: network.Relayed},
	}))
	gateway := host.Gateways()[1].String()
	a.expect(t, "tcp", endpoints[0].String(), "b "+a.address6)
	a.expect(t, "tcp", b.address+":8080", "b "+a.address)
	a.expect(t, "tcp", service, "b "+a.address6)
	b.expect(t, "tcp", service, "b "+gateway)
	theHost.expect(t, "tcp", service, "b "+gateway)
	a.expect(t, "tcp", port, "b "+gateway)
	a.expectRefusal(t, "[fd00:10:96::81]:80")
	check(t, errors.Join(host.Close(), network.Remove(config)))
	if diff := cmp.Diff(before, describeHost(t)); diff != "" {
		t.Error(diff)
	}
}

func TestAHostMayBecomeARouterLaterAndStop(t *testing.T) {
	outside, beyond := newMachine(t, "out", hostOutside, outsideAddress), newMachine(t, "far", "203.0.113.1", "203.0.113.2")
	pod := newPod(t, open(t, newConfig(t, "a1")), "a")
	beyond.serve(t, "beyond")
	setSysctl(t, "ip_forward", "1")
	outside.eventually(t, beyond.address+":8080", "beyond "+outsideAddress)
	setSysctl(t, "ip_forward", "0")
	pod.eventually(t, beyond.address+":8080", "beyond 203.0.113.1")
	outside.expectNothing(t, beyond.address+":8080")
}

func TestASpareRangeIsTakenAndKept(t *testing.T) {
	config := newConfig(t, "a1")
	config.Families[0].Spare = []netip.Prefix{netip.MustParsePrefix("172.30.0.0/16")}
	_, to, _ := net.ParseCIDR("10.244.0.0/15")
	route := &netlink.Route{Dst: to, Gw: net.ParseIP("192.0.2.1")}
	check(t, netlink.RouteAdd(route))
	check(t, errors.Join(open(t, config).Close(), netlink.RouteDel(route)))
	if got := open(t, config).NodeRanges()[0].String(); got != "172.30.0.0/24" {
		t.Error(got)
	}
}

package network_test

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	mdns "github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/dns"
	"github.com/proa-project/proa/internal/network/internal/testapi"
	"github.com/proa-project/proa/internal/network/proxy"
)

const web = "10.96.0.80:80"

func oneService(address string, pods ...place) network.Services {
	var endpoints []netip.AddrPort
	for _, pod := range pods {
		endpoints = append(endpoints, netip.MustParseAddrPort(pod.address+":8080"))
	}
	return network.Services{{Protocol: corev1.ProtocolTCP, Address: netip.MustParseAddrPort(address)}: {Endpoints: endpoints}}
}

func proxyOf(t *testing.T, host *network.Host, node string) loop.Component {
	health := new(proxy.Health)
	t.Cleanup(func() { check(t, health.Close()) })
	return proxy.Component(proxy.Config{
		Place: proxy.Place{Node: node, Addresses: host.Addresses(), Gateways: host.Gateways()}, Kernel: host, Health: health, Services: true, HostPorts: true,
	})
}

func webService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec: corev1.ServiceSpec{ClusterIP: "10.96.0.80", Ports: []corev1.ServicePort{
			{Name: "t", Port: 80}, {Name: "u", Port: 80, Protocol: corev1.ProtocolUDP},
		}},
	}
}

func webSlice(pods ...place) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: "default", Name: "web-1", Labels: map[string]string{discoveryv1.LabelServiceName: "web"}},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports: []discoveryv1.EndpointPort{
			{Name: new("t"), Port: new(int32(8080))}, {Name: new("u"), Port: new(int32(8080)), Protocol: new(corev1.ProtocolUDP)},
		},
	}
	for _, pod := range pods {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{pod.address}})
	}
	return slice
}

func (p place) expectRefusal(t *testing.T, address string) {
	t.Helper()
	if got, err := p.ask("tcp", address, patience); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("%s from %q: got %q, %v; want a refusal", address, p.address, got, err)
	}
}

func TestServicesFollowTheAPI(t *testing.T) {
	config := newConfig(t, "a1")
	// As on a hardened host.
	setSysctl(t, "conf/all/rp_filter", "1")
	setSysctl(t, "conf/all/arp_ignore", "2")
	outside := newMachine(t, "out", hostOutside, outsideAddress)
	host, api := open(t, config), testapi.Start(t)
	api.Run("proxy", proxyOf(t, host, "node"))
	a, b, c, caller := newPod(t, host, "a"), newPod(t, host, "b"), newPod(t, host, "c"), newPod(t, host, "caller")
	for name, p := range map[string]place{"a": a, "b": b, "c": c, "outside": outside} {
		p.serve(t, name)
	}
	gateway := host.Gateways()[0].String()

	service := api.Write(client.Create(webService()))
	api.Write(client.Create(webSlice()))
	for range 20 { // more than the kernel's allowance of ICMP
		caller.expectRefusal(t, web)
		theHost.expectRefusal(t, web)
	}
	if _, err := caller.ask("udp", web, patience); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("UDP with no endpoints: %v", err)
	}

	api.Write(client.Update(webSlice(a)))
	for _, transport := range []string{"tcp", "udp"} {
		caller.expect(t, transport, web, "a "+caller.address)
		theHost.expect(t, transport, web, "a "+gateway)
		a.expect(t, transport, web, "a "+gateway)
	}
	caller.expectRefusal(t, "10.96.0.80:81")

	flow, err := caller.dial("udp", web, patience)
	check(t, err)
	defer func() { _ = flow.Close() }()
	for _, next := range []struct {
		name string
		pod  place
	}{{"a", a}, {"b", b}} {
		api.Write(client.Update(webSlice(next.pod)))
		if got, err := converse(flow, patience); got != next.name+" "+caller.address {
			t.Errorf("a lasting UDP flow got %q, %v; want %s", got, err, next.name)
		}
	}

	api.Write(client.Update(webSlice(a, b, c)))
	shares := map[string]int{}
	for range 300 {
		got, err := caller.ask("tcp", web, patience)
		check(t, err)
		shares[got]++
	}
	if len(shares) != 3 || slices.Min(slices.Collect(maps.Values(shares))) < 50 {
		t.Errorf("uneven shares: %v", shares)
	}

	api.Write(client.Update(webSlice(outside)))
	caller.expect(t, "tcp", web, "outside "+hostOutside)
	theHost.expect(t, "tcp", web, "outside "+hostOutside)
	api.Write(client.Delete(service))
	caller.expectRefusal(t, web)
}

func TestAHostWithNoDefaultRouteReachesServices(t *testing.T) {
	config := newConfig(t, "a1")
	route := &netlink.Route{Gw: net.ParseIP("192.0.2.1")}
	check(t, netlink.RouteDel(route))
	t.Cleanup(func() { check(t, netlink.RouteAdd(route)) })
	host := open(t, config)
	pod := newPod(t, host, "a")
	pod.serve(t, "a")
	check(t, host.ReplaceServices(oneService(web, pod)))
	theHost.expect(t, "tcp", web, "a "+host.Gateways()[0].String())
}

func TestRestartsAndChangesLeaveNoGap(t *testing.T) {
	config := newConfig(t, "a1")
	host := open(t, config)
	a, b, caller := newPod(t, host, "a"), newPod(t, host, "b"), newPod(t, host, "caller")
	a.serve(t, "a")
	b.serve(t, "b")
	all := manyServices(3000)
	maps.Copy(all, oneService("10.96.0.81:80", a))
	maps.Copy(all, oneService(web, a))
	check(t, host.ReplaceServices(all))

	var stop atomic.Bool
	failed := make(chan error)
	go func() {
		var err error
		for err == nil && !stop.Load() {
			_, err = caller.ask("tcp", web, patience)
		}
		failed <- err
	}()
	for range 5 {
		check(t, host.Close())
		host = open(t, config)
		check(t, host.ReplaceServices(oneService(web, a)))
		for range 100 {
			check(t, errors.Join(host.UpdateServices(oneService(web, a, b)), host.UpdateServices(oneService(web, b))))
		}
	}
	stop.Store(true)
	check(t, <-failed)
	caller.expectRefusal(t, "10.96.0.81:80")
}

func TestAServiceWorksAtEverySize(t *testing.T) {
	host := open(t, newConfig(t, "a1"))
	pod := newPod(t, host, "a")
	pod.serve(t, "a")
	check(t, host.ReplaceServices(oneService("10.96.0.81:80", pod)))
	for size := 1; size < 3000; size += 1 + size/8 {
		check(t, host.UpdateServices(oneService(web, slices.Repeat([]place{pod}, size)...)))
		for _, address := range []string{web, "10.96.0.81:80"} {
			theHost.expect(t, "tcp", address, "a "+host.Gateways()[0].String())
		}
	}
}

func manyServices(n int) network.Services {
	all := network.Services{}
	for i := range n {
		maps.Copy(all, oneService(fmt.Sprintf("10.96.%d.%d:80", 1+i/256, i%256), place{address: "10.244.0.200"}, place{address: "10.244.0.201"}))
	}
	return all
}

func TestPodsResolveNamesAcrossARestart(t *testing.T) {
	host, api := open(t, newConfig(t, "a1")), testapi.Start(t)
	api.Run("proxy", proxyOf(t, host, "node"))
	api.Write(client.Create(webService()))
	resolver := &mdns.Server{PacketConn: theHost.listenUDP(t, "127.0.0.53:53"), Handler: mdns.HandlerFunc(func(w mdns.ResponseWriter, query *mdns.Msg) {
		reply := new(mdns.Msg).SetReply(query)
		record, _ := mdns.NewRR("example.test. 60 A 203.0.113.7")
		reply.Answer = []mdns.RR{record}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = resolver.ActivateAndServe() }()

	api.Run("dns", dns.Service(plan.DNS(), netip.AddrPortFrom(host.Gateways()[0], dns.Port)))
	held, resolvConf := map[string]*os.File{}, t.TempDir()+"/resolv.conf"
	check(t, os.WriteFile(resolvConf, []byte("nameserver 127.0.0.53\n"), 0o600))
	start := func() *dns.Server {
		server, err := dns.Listen(dns.Config{
			Listen: netip.AddrPortFrom(host.Gateways()[0], dns.Port), ClusterIP: plan.DNS(), Domain: plan.Domain,
			ResolvConf: resolvConf, Log: slog.Default(),
			Keep: func(name string, open func() (*os.File, error)) (*os.File, error) {
				if held[name] == nil {
					file, err := open()
					check(t, err)
					t.Cleanup(func() { _ = file.Close() })
					held[name] = file
				}
				copied, err := syscall.Dup(int(held[name].Fd()))
				return os.NewFile(uintptr(copied), name), err
			},
		})
		check(t, err)
		t.Cleanup(func() { check(t, server.Close()) })
		api.Run("dns-server", server.Component)
		return server
	}
	pod := newPod(t, host, "a")
	send := func(from place, transport, name, want string) (receive func()) {
		raw, err := from.dial(transport, "10.96.0.10:53", patience)
		check(t, err)
		conn := &mdns.Conn{Conn: raw}
		check(t, errors.Join(raw.SetDeadline(time.Now().Add(patience)), conn.WriteMsg(new(mdns.Msg).SetQuestion(name, mdns.TypeA))))
		return func() {
			defer func() { _ = conn.Close() }()
			if reply, err := conn.ReadMsg(); err != nil || len(reply.Answer) != 1 || !strings.HasSuffix(reply.Answer[0].String(), want) {
				t.Errorf("%s over %s: %v, %v", name, transport, reply, err)
			}
		}
	}

	server := start()
	send(pod, "udp", "example.test.", "203.0.113.7")()
	send(theHost, "udp", "kube-dns.kube-system.svc.cluster.local.", "10.96.0.10")()
	check(t, server.Close())
	overUDP, overTCP := send(pod, "udp", "web.default.svc.cluster.local.", "10.96.0.80"), send(pod, "tcp", "web.default.svc.cluster.local.", "10.96.0.80")
	start()
	overUDP()
	overTCP()
}

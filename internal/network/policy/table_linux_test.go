package policy_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"

	"github.com/proa-project/proa/internal/client"
)

// silence is how long to wait for what should not come.
const silence = 50 * time.Millisecond

// echo answers on UDP port 80.
func (p *place) echo(t testing.TB) *place {
	var socket net.PacketConn
	check(t, p.do(func() (err error) {
		socket, err = net.ListenPacket("udp", ":80")
		return err
	}))
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		packet := make([]byte, 1)
		for _, from, err := socket.ReadFrom(packet); err == nil; _, from, err = socket.ReadFrom(packet) {
			_, _ = socket.WriteTo(packet, from)
		}
	}()
	return p
}

func (p *place) dial(t testing.TB, to netip.Addr) (conn net.Conn) {
	check(t, p.do(func() (err error) {
		conn, err = net.Dial("udp", netip.AddrPortFrom(to, 80).String())
		return err
	}))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func answered(conn net.Conn, within time.Duration) bool {
	_ = conn.SetDeadline(time.Now().Add(within))
	_, _ = conn.Write([]byte{0}) // The read tells.
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}

func expect(t *testing.T, what string, conn net.Conn, want bool) {
	t.Helper()
	if got := answered(conn, map[bool]time.Duration{true: patience, false: silence}[want]); got != want {
		t.Errorf("%s, to %s: answered is %v", what, conn.RemoteAddr(), got)
	}
}

func twoPlaces(t testing.TB) (pod, outside *place) {
	return newPlace(t, "10.244.1.2", "fd00:1::2").echo(t), newPlace(t, "203.0.113.9", "2001:db8::9").echo(t)
}

func TestWhatSurvivesIsolation(t *testing.T) {
	w := newRoutedWorld(t)
	here, outside := twoPlaces(t)
	hub := newPlace(t, "10.243.0.1", "fd00:243::1")
	w.bootTable("a", hub.addresses...)
	w.apply(denyAll)
	w.apply("default/out egress: [{to: [{ipBlock: {cidr: 203.0.113.0/24}}, {ipBlock: {cidr: '2001:db8::/32'}}]}]")
	w.run(newPod("default", "web", "a"), here.addresses...)
	for i, address := range here.addresses {
		expect(t, "the node", theHost.dial(t, address), true)
		expect(t, "the hub", hub.dial(t, address), true)
		expect(t, "replies", here.dial(t, outside.addresses[i]), true)
		expect(t, "a stranger", outside.dial(t, address), false)
	}
}

func TestAnAddressComesWithoutItsConnections(t *testing.T) {
	w := newRoutedWorld(t)
	here, outside := twoPlaces(t)
	w.bootTable("a")
	first := w.run(newPod("default", "web", "a"), here.addresses...)
	var open []net.Conn
	for i, address := range here.addresses {
		open = append(open, outside.dial(t, address), here.dial(t, outside.addresses[i]))
	}
	expectAll := func(what string, want bool) {
		for _, conn := range open {
			expect(t, what, conn, want)
		}
	}
	expectAll("without policies", true)
	w.apply("default/db " + onDB + "policyTypes: [Ingress, Egress]")
	expectAll("not selected", true)
	w.label(first, "app", "db")
	expectAll("already allowed", true)
	w.remove(first)
	check(t, w.startSandbox(w.create(newPod("default", "db", "a")), here.addresses...))
	expectAll("a new Pod", false)
}

func TestRestartsLeaveNoGap(t *testing.T) {
	w := newRoutedWorld(t)
	here, outside := twoPlaces(t)
	w.bootTable("a")
	w.apply("default/db " + onDB)
	pod := w.run(newPod("default", "db", "a"), here.addresses...)
	conn, done := outside.dial(t, here.addresses[0]), make(chan struct{})
	go func() {
		defer close(done)
		for err := error(nil); err == nil; {
			_, err = conn.Write([]byte{0})
		}
	}()
	for i := range 10 {
		w.bootTable("a")
		w.apply(fmt.Sprintf("default/db %s ingress: [{ports: [{port: %d}]}]", onDB, i+1))
	}
	// It runs on for a moment, with labels that the next process cannot learn.
	w.erase(pod)
	w.bootTable("a")
	expect(t, "under a flood", conn, false)
	<-done
}

func TestRulesComeBack(t *testing.T) {
	w := newRoutedWorld(t)
	here, outside := twoPlaces(t)
	w.bootTable("a")
	last := w.apply(denyAll)
	w.run(newPod("default", "db", "a"), here.addresses...)
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "proa-a-policy"}
	for name, damage := range map[string]func(*nftables.Conn){
		"everything": (*nftables.Conn).FlushRuleset,
		"the rules":  func(c *nftables.Conn) { c.FlushTable(table) },
		"a set":      func(c *nftables.Conn) { c.FlushSet(&nftables.Set{Table: table, Name: "ingress-isolated4"}) },
	} {
		var other nftables.Conn
		damage(&other)
		check(t, other.Flush())
		for began := time.Now(); answered(outside.dial(t, here.addresses[0]), silence); {
			if time.Since(began) > patience {
				t.Fatalf("%s stayed away", name)
			}
		}
	}
	w.Write(client.Delete(last))
	expect(t, "with no policy left", outside.dial(t, here.addresses[0]), true)
	if _, err := new(nftables.Conn).ListTableOfFamily(table.Name, table.Family); err == nil {
		t.Error("the table outlived the last policy")
	}
}

func TestALargePolicy(t *testing.T) {
	w := newRoutedWorld(t)
	here, outside := twoPlaces(t)
	w.bootTable("a")
	w.run(newPod("default", "db", "a"), here.addresses...)
	var holes, peers, ports []string
	for i := range 1000 {
		holes = append(holes, fmt.Sprintf("'2001:db8::%x/128'", 2*i+1))
		peers = append(peers, fmt.Sprintf("{ipBlock: {cidr: 203.%d.%d.0/24}}", i/256, i%256))
		ports = append(ports, fmt.Sprintf("{port: %d, protocol: UDP}", 1000-i))
	}
	w.apply(fmt.Sprintf("default/large ingress: [{ports: [%s], from: [%s, {ipBlock: {cidr: '::/0', except: [%s]}}]}]",
		strings.Join(ports, ","), strings.Join(peers, ","), strings.Join(holes, ",")))
	w.bootTable("a")
	expect(t, "in a block", outside.dial(t, here.addresses[0]), true)
	expect(t, "in an exception", outside.dial(t, here.addresses[1]), false)
}

// BenchmarkPodStart measures what policies add to the start and stop of a Pod, among some peers.
func BenchmarkPodStart(b *testing.B) {
	for _, peers := range []int{10, 5000} {
		b.Run(fmt.Sprint("peers=", peers), func(b *testing.B) {
			w := newRoutedWorld(b)
			w.bootTable("a")
			w.apply("default/inside policyTypes: [Ingress, Egress], ingress: [{from: [{podSelector: {}}]}]")
			for i := range peers {
				w.run(newPod("default", fmt.Sprint("peer-", i), "far"), address(2+i/250, 2+i%250))
			}
			w.run(newPod("default", "db", "a"), address(1, 2))
			pod := w.create(newPod("default", "web", "a"))
			for b.Loop() {
				check(b, w.startSandbox(pod, address(1, 3)))
				check(b, w.nodes["a"].StopSandbox(b.Context(), pod.UID))
				check(b, w.Clock.Settle())
			}
		})
	}
}

package dns

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// upstream starts a resolver that completes each reply with a function.
func upstream(t *testing.T, complete func(reply *dns.Msg)) netip.AddrPort {
	conn, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		complete(reply)
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }()
	return netip.MustParseAddrPort(conn.LocalAddr().String())
}

// resolver starts an upstream that gives every question the same code.
func resolver(t *testing.T, code int) netip.AddrPort {
	return upstream(t, func(reply *dns.Msg) {
		if reply.Rcode = code; code == dns.RcodeSuccess {
			reply.Answer = addressRecords(reply.Question[0].Name, "203.0.113.7")
		}
	})
}

func forwardingTo(t *testing.T, upstreams ...netip.AddrPort) *Server {
	return &Server{ctx: t.Context(), forwarder: newForwarder(func() []netip.AddrPort { return upstreams })}
}

func TestForwarding(t *testing.T) {
	z, good, refusing := exampleZone(t), resolver(t, dns.RcodeSuccess), resolver(t, dns.RcodeRefused)
	for _, c := range []struct {
		asked     string
		upstreams []netip.AddrPort
		pending   int32
		want      string
	}{
		{"A example.test.", nil, 0, "SERVFAIL"},
		{"A example.test.", []netip.AddrPort{refusing}, 0, "SERVFAIL"},
		{"A example.test.", []netip.AddrPort{refusing, good}, 0, "NOERROR, 203.0.113.7"},
		{"A example.test.", []netip.AddrPort{resolver(t, dns.RcodeNameError), good}, 0, "NXDOMAIN"},
		{"A example.test.", []netip.AddrPort{good}, maxForwards, "SERVFAIL"},
		{"A out.@", []netip.AddrPort{good}, 0, "NOERROR, example.test., 203.0.113.7"},
	} {
		server := forwardingTo(t, c.upstreams...)
		server.forwarder.pending.Store(c.pending)
		if got := summary(server.reply(z, "udp", question(c.asked))); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestUpstreamsAnswersAreKeptForTheirLife(t *testing.T) {
	z := exampleZone(t)
	for _, c := range []struct {
		code   int
		record string
		life   time.Duration
	}{
		{dns.RcodeSuccess, "example.test. 10 A 203.0.113.7", 10 * time.Second},
		{dns.RcodeSuccess, "example.test. 3600 A 203.0.113.7", longestKept},
		{dns.RcodeSuccess, "example.test. 0 A 203.0.113.7", 0},
		{dns.RcodeNameError, "test. 3600 SOA ns.test. admin.test. 1 1 1 1 7", 7 * time.Second},
		{dns.RcodeNameError, "", 0},
		{dns.RcodeServerFailure, "", 0},
	} {
		var asked atomic.Int32
		server := forwardingTo(t, upstream(t, func(reply *dns.Msg) {
			asked.Add(1)
			record, _ := dns.NewRR(c.record)
			if reply.Rcode = c.code; c.code == dns.RcodeSuccess {
				reply.Answer = []dns.RR{record}
			} else if record != nil {
				reply.Ns = []dns.RR{record}
			}
		}))
		at := func(after time.Duration, text string) *dns.Msg {
			server.forwarder.now = func() time.Time { return time.Unix(0, 0).Add(after) }
			return server.reply(z, "udp", question(text))
		}
		first := at(0, "A example.test.")
		if c.life > 0 {
			again := at(c.life-2*time.Second, "A Example.TEST.")
			if asked.Load() != 1 || summary(again) != summary(first) || recordsOf(again)[0].Header().Ttl != 2 ||
				len(again.Answer) > 0 && again.Answer[0].Header().Name != "Example.TEST." {
				t.Errorf("%+v: after %d questions, the second answer is\n%v", c, asked.Load(), again)
			}
		}
		at(c.life, "A example.test.")
		at(c.life, "AAAA example.test.")
		if asked.Load() != 3 {
			t.Errorf("%+v: upstream was asked %d times", c, asked.Load())
		}
	}
}

func TestTheClustersOwnAddressIsNoUpstream(t *testing.T) {
	path := filepath.Join(t.TempDir(), "resolv.conf")
	if err := os.WriteFile(path, []byte("# mine\r\nnameserver 10.96.0.10\r\nnameserver 192.0.2.1\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := resolversIn(path, netip.MustParseAddr("10.96.0.10")); !slices.Equal(got, []netip.AddrPort{netip.MustParseAddrPort("192.0.2.1:53")}) {
		t.Errorf("got %v", got)
	}
}

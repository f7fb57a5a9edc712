package dns

import (
	"log/slog"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestAServerThatClosesAnswersWhatItHasRead(t *testing.T) {
	server, err := Listen(Config{
		Listen: netip.MustParseAddrPort("127.0.0.1:0"), Domain: "cluster.local", Log: slog.Default(),
		Keep: func(_ string, open func() (*os.File, error)) (*os.File, error) { return open() },
	})
	check(t, err)
	closed := make(chan error, 1)
	slow := upstream(t, func(reply *dns.Msg) {
		go func() { closed <- server.Close() }()
		<-time.After(lastAnswers / 20)
		reply.Answer = addressRecords(reply.Question[0].Name, "203.0.113.7")
	})
	server.forwarder = newForwarder(func() []netip.AddrPort { return []netip.AddrPort{slow} })
	exampleAPI(t).Run("dns-server", server.Component)
	reply, err := dns.Exchange(question("A example.test."), server.udp.LocalAddr().String())
	if check(t, err); summary(reply) != "NOERROR, 203.0.113.7" {
		t.Error(summary(reply))
	}
	check(t, <-closed)
}

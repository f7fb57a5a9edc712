package dns

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	// upstreamTimeout lets two resolvers be tried within a client's usual five seconds.
	upstreamTimeout = 2 * time.Second
	maxForwards     = 512
)

// forwarder asks the host's resolvers about names outside the cluster.
type forwarder struct {
	upstreams []netip.AddrPort
	// preferred is the upstream that answered last, so that a dead one is waited for once.
	preferred atomic.Int32
	pending   atomic.Int32
}

// complete adds to a reply what upstream says of a name, or makes it a failure.
func (f *forwarder) complete(ctx context.Context, transport string, request, reply *dns.Msg, name string) {
	query := new(dns.Msg).SetQuestion(name, request.Question[0].Qtype)
	query.CheckingDisabled = request.CheckingDisabled
	options := request.IsEdns0()
	query.SetEdns0(maxDatagram, options != nil && options.Do())
	found := f.ask(ctx, transport, query)
	if found == nil {
		reply.Rcode = dns.RcodeServerFailure
		return
	}
	reply.Rcode, reply.Truncated = found.Rcode, found.Truncated
	reply.Answer, reply.Ns = append(reply.Answer, found.Answer...), found.Ns
	reply.Extra = slices.DeleteFunc(found.Extra, func(r dns.RR) bool { return r.Header().Rrtype == dns.TypeOPT })
}

func (f *forwarder) ask(ctx context.Context, transport string, query *dns.Msg) *dns.Msg {
	defer f.pending.Add(-1)
	if f.pending.Add(1) > maxForwards {
		return nil
	}
	first := int(f.preferred.Load())
	for i := range f.upstreams {
		chosen := (first + i) % len(f.upstreams)
		found, err := exchange(ctx, transport, query, f.upstreams[chosen])
		if err == nil && (found.Rcode == dns.RcodeSuccess || found.Rcode == dns.RcodeNameError) {
			f.preferred.Store(int32(chosen))
			return found
		}
	}
	return nil
}

func exchange(ctx context.Context, transport string, query *dns.Msg, upstream netip.AddrPort) (*dns.Msg, error) {
	c := dns.Client{Net: transport, Timeout: upstreamTimeout}
	conn, err := c.DialContext(ctx, upstream.String())
	if err != nil {
		return nil, err
	}
	hangUp := func() { _ = conn.Close() }
	defer hangUp()
	defer context.AfterFunc(ctx, hangUp)() // The library heeds only a context's deadline.
	found, _, err := c.ExchangeWithConnContext(ctx, query, conn)
	return found, err
}

// Upstreams returns the resolvers that a resolv.conf file names.
func Upstreams(path string) ([]netip.AddrPort, error) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil, err
	}
	var upstreams []netip.AddrPort
	for _, server := range config.Servers {
		if address, err := netip.ParseAddr(server); err == nil {
			upstreams = append(upstreams, netip.AddrPortFrom(address, 53))
		}
	}
	return upstreams, nil
}

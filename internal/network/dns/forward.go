package dns

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
	"k8s.io/utils/lru"
)

const (
	// upstreamTimeout lets two resolvers be tried within a client's usual five seconds.
	upstreamTimeout = 2 * time.Second
	maxForwards     = 512
)

// forwarder asks the host's resolvers about names outside the cluster.
type forwarder struct {
	upstreams func() []netip.AddrPort
	now       func() time.Time
	cache     *lru.Cache
	// preferred is the upstream that answered last, so that a dead one is waited for once.
	preferred atomic.Int32
	pending   atomic.Int32
}

func newForwarder(upstreams func() []netip.AddrPort) *forwarder {
	return &forwarder{upstreams: upstreams, now: time.Now, cache: lru.New(mostKept)}
}

// complete adds to a reply what upstream says of a name, or makes it a failure.
func (f *forwarder) complete(ctx context.Context, transport string, request, reply *dns.Msg, name string) {
	query := new(dns.Msg).SetQuestion(name, request.Question[0].Qtype)
	query.CheckingDisabled = request.CheckingDisabled
	options := request.IsEdns0()
	query.SetEdns0(maxDatagram, options != nil && options.Do())
	found := f.find(ctx, transport, query)
	if found == nil {
		reply.Rcode = dns.RcodeServerFailure
		return
	}
	reply.Rcode, reply.Truncated = found.Rcode, found.Truncated
	reply.Answer, reply.Ns, reply.Extra = append(reply.Answer, found.Answer...), found.Ns, found.Extra
}

func (f *forwarder) find(ctx context.Context, transport string, query *dns.Msg) *dns.Msg {
	key, name, now := keyOf(query), query.Question[0].Name, f.now()
	if cached, is := f.cache.Get(key); is && now.Before(cached.(kept).until) {
		return cached.(kept).answer(name, now)
	}
	found := f.ask(ctx, transport, query)
	if found == nil {
		return nil
	}
	found.Extra = slices.DeleteFunc(found.Extra, func(r dns.RR) bool { return r.Header().Rrtype == dns.TypeOPT })
	entry := kept{found, now.Add(life(found))}
	if !entry.until.After(now) {
		return found
	}
	f.cache.Add(key, entry)
	return entry.answer(name, now)
}

func (f *forwarder) ask(ctx context.Context, transport string, query *dns.Msg) *dns.Msg {
	defer f.pending.Add(-1)
	if f.pending.Add(1) > maxForwards {
		return nil
	}
	first, upstreams := int(f.preferred.Load()), f.upstreams()
	for i := range upstreams {
		chosen := (first + i) % len(upstreams)
		found, err := exchange(ctx, transport, query, upstreams[chosen])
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

// resolversIn returns those that a resolv.conf file names now, which changes as a laptop moves.
// It leaves out the cluster's own, or a host that resolves through that would have its questions sent back.
func resolversIn(path string, own netip.Addr) (upstreams []netip.AddrPort) {
	config, err := dns.ClientConfigFromFile(path)
	if err != nil {
		return nil
	}
	for _, server := range config.Servers {
		if address, err := netip.ParseAddr(server); err == nil && address != own {
			upstreams = append(upstreams, netip.AddrPortFrom(address, 53))
		}
	}
	return upstreams
}

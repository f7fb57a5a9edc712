package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// The chains that the kernel calls. Each half has its own, so that neither can accept for the other.
const egressHook, ingressHook, hostHook = "egress", "ingress", "to-host"

// batch spells a Change in nftables' terms.
type batch struct {
	conn  *nftables.Conn
	table *nftables.Table
	// sets numbers the new ones, as the kernel requires.
	sets uint32
	err  error
}

// declare adds what depends on no policy. Forwarded packets and those for the host come here
// after Services have been translated, and the host's own never do.
func (b *batch) declare(dns netip.AddrPort, config TableConfig) {
	for _, f := range []family{ipv4, ipv6} {
		for _, s := range []fixed{egress.isolated(), egress.chains(), ingress.isolated(), ingress.chains(), itself} {
			b.addSet(s.in(f))
		}
	}
	var asking, fromNode []match
	if dns.IsValid() {
		f := familyOf(dns.Addr())
		for _, protocol := range dnsProtocols {
			b.addSet(noDNS[protocol].in(f))
			port, refusal := isPort(protocol, int32(dns.Port()), int32(dns.Port())), all(inSet(source, noDNS[protocol].in(f)), drop())
			question := all(isAddress(destination, dns.Addr()), port)
			asking = append(asking, all(question, refusal), all(question, accept()))
			if config.Pods.IsValid() { // Who may not ask here may not ask another machine either.
				asking = append(asking, all(isToGateway(config.Pods), port, refusal))
			}
		}
	}
	for _, address := range config.Trusted {
		fromNode = append(fromNode, all(isAddress(source, address), accept()))
	}
	b.hook(egressHook, nftables.ChainHookForward, asking, dispatch(egress, source))
	b.hook(hostHook, nftables.ChainHookInput, asking, dispatch(egress, source))
	b.hook(ingressHook, nftables.ChainHookForward, fromNode, dispatch(ingress, destination))
}

// dispatch drops what an isolated address's chain does not accept. That it looks in a set of
// its own leaves no instant, while a chain is being swapped, at which a packet could slip by.
func dispatch(d direction, subject end) (rules []match) {
	for _, f := range []family{ipv4, ipv6} {
		rules = append(rules,
			inSet(subject, d.chains().in(f)),
			all(inSet(subject, itself.in(f)), accept()),
			all(inSet(subject, d.isolated().in(f)), drop()))
	}
	return rules
}

func (b *batch) hook(name string, hook *nftables.ChainHook, first, then []match) {
	b.addChain(&nftables.Chain{
		Table: b.table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook,
		Priority: nftables.ChainPriorityFilter, Policy: new(nftables.ChainPolicyAccept),
	}, slices.Concat([]match{all(isKnown(), accept()), all(isNeighbourDiscovery(), accept())}, first, then))
}

func (b *batch) addChain(chain *nftables.Chain, rules []match) {
	b.conn.AddChain(chain)
	for _, exprs := range rules {
		b.conn.AddRule(&nftables.Rule{Table: b.table, Chain: chain, Exprs: exprs})
	}
}

func (b *batch) describe(change *Change) {
	for _, s := range change.newSets {
		b.addSet(s.setID)
		var bounds []nftables.SetElement
		for i, bound := range s.bounds {
			bounds = append(bounds, nftables.SetElement{Key: bound.AsSlice(), IntervalEnd: i%2 == 1})
		}
		b.send(b.conn.SetAddElements, s.setID, bounds)
	}
	for _, c := range change.newChains {
		var rules []match
		for _, r := range c.rules {
			rules = append(rules, r.spelled())
		}
		b.addChain(&nftables.Chain{Table: b.table, Name: c.name}, rules)
	}
	for id, elements := range bySet(change.removed, element.key) {
		b.send(b.conn.SetDeleteElements, id, elements)
	}
	for id, elements := range bySet(change.added, element.spelled) {
		b.send(b.conn.SetAddElements, id, elements)
	}
	for _, c := range change.oldChains {
		b.conn.DelChain(&nftables.Chain{Table: b.table, Name: c.name})
	}
	for _, s := range change.oldSets {
		b.conn.DelSet(b.set(s.setID))
	}
}

func (b *batch) set(id setID) *nftables.Set {
	set := &nftables.Set{Table: b.table, Name: id.name, KeyType: nftables.TypeIPAddr}
	if id.family == ipv6 {
		set.KeyType = nftables.TypeIP6Addr
	}
	switch id.shape {
	case addressPairs:
		set.KeyType = nftables.MustConcatSetType(set.KeyType, set.KeyType)
	case addressPorts:
		set.KeyType = nftables.MustConcatSetType(set.KeyType, nftables.TypeInetService)
	case addressRanges:
		set.Interval = true
	case addressChains:
		set.IsMap, set.DataType = true, nftables.TypeVerdict
	}
	return set
}

func (b *batch) addSet(id setID) {
	set := b.set(id)
	b.sets++
	set.ID = b.sets
	b.err = cmp.Or(b.err, b.conn.AddSet(set, nil))
}

// send keeps each list of elements within the 64 KiB of a netlink attribute.
func (b *batch) send(request func(*nftables.Set, []nftables.SetElement) error, id setID, elements []nftables.SetElement) {
	for chunk := range slices.Chunk(elements, 500) {
		b.err = cmp.Or(b.err, request(b.set(id), chunk))
	}
}

func bySet(elements []element, spell func(element) nftables.SetElement) map[setID][]nftables.SetElement {
	sorted := map[setID][]nftables.SetElement{}
	for _, e := range elements {
		sorted[e.set] = append(sorted[e.set], spell(e))
	}
	return sorted
}

func (e element) key() nftables.SetElement {
	key := e.address.AsSlice()
	switch e.set.shape {
	case addressPairs:
		key = slices.Concat(key, key)
	case addressPorts:
		key = slices.Concat(key, portBytes(e.port), []byte{0, 0})
	}
	return nftables.SetElement{Key: key}
}

func (e element) spelled() nftables.SetElement {
	spelled := e.key()
	if e.set.shape == addressChains {
		spelled.VerdictData = &expr.Verdict{Kind: expr.VerdictJump, Chain: e.chain}
	}
	return spelled
}

func (r rule) spelled() (m match) {
	if r.protocol != "" {
		m = isPort(r.protocol, r.first, r.last)
	}
	switch {
	case r.set != nil && r.bySource:
		m = all(m, inSet(source, r.set.setID))
	case r.set != nil:
		m = all(m, inSet(destination, r.set.setID))
	}
	if r.next != nil {
		return append(m, &expr.Verdict{Kind: expr.VerdictJump, Chain: r.next.name})
	}
	return all(m, accept())
}

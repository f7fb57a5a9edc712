package network

import (
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/network/internal/nft"
)

// All Services live in one map, from a frontend and a slot to an endpoint. A frontend with n
// endpoints fills the n slots from firstSlot(n), which no other size uses. The chain has a
// rule for each size in use, which draws one of that size's slots and looks it up.
//
// So there is no chain per Service, and no verdict in the map. With either, the kernel
// would check the whole table again at each change.

func firstSlot(size int) uint32 { return uint32(size * (size - 1) / 2) }

// view names such a map.
type view string

const everywhere, nearby view = "endpoints", "local-endpoints"

func (v view) chain() string { return "pick-" + string(v) }

// Sets of frontends.
const (
	outerSet, relayedSet = "outer", "relayed"
	// emptySet has the outer ones that refuse connections.
	emptySet, silentSet = "empty", "silent"
)

const fenceChain = "fence"

// ledger is what the kernel holds of one family's Services.
type ledger struct {
	held Services
	// sizes counts the lists of endpoints by their length, and ruled holds those that have a rule.
	sizes map[size]int
	ruled map[size]bool
	// begun is true once the chains have their first rule.
	begun bool
	// fenced holds the frontends with Sources.
	fenced map[Frontend]bool
}

type size struct {
	view
	n int
}

func newLedger() ledger {
	return ledger{held: Services{}, sizes: map[size]int{}, ruled: map[size]bool{}, fenced: map[Frontend]bool{}}
}

// tally counts a target in, or with -1 out.
func (l *ledger) tally(t *Target, by int) {
	for v, endpoints := range t.views() {
		if each := (size{v, len(endpoints)}); t.Affinity == 0 {
			if l.sizes[each] += by; l.sizes[each] == 0 {
				delete(l.sizes, each)
			}
		}
	}
}

// views returns those in which a target has endpoints.
func (t *Target) views() map[view][]netip.AddrPort {
	if t == nil {
		return nil
	}
	all := map[view][]netip.AddrPort{everywhere: t.Endpoints, nearby: t.Local}
	maps.DeleteFunc(all, func(_ view, endpoints []netip.AddrPort) bool { return len(endpoints) == 0 })
	return all
}

// element is one of a set or map.
type element struct{ set, key, value, chain string }

func (e element) spelled() nftables.SetElement {
	if e.chain != "" {
		return nftables.SetElement{Key: []byte(e.key), VerdictData: &expr.Verdict{Kind: expr.VerdictGoto, Chain: e.chain}}
	}
	return nftables.SetElement{Key: []byte(e.key), Val: []byte(e.value)}
}

func elementsOf(f Frontend, t *Target) map[element]bool {
	if t == nil {
		return nil
	}
	key, all := f.key(), map[element]bool{}
	for v, endpoints := range t.views() {
		if t.Affinity > 0 {
			all[element{set: v.stickyMap(), key: key, chain: v.stickyChain(f)}] = true
			continue
		}
		for i, endpoint := range endpoints {
			all[element{set: string(v), key: key + string(native32(firstSlot(len(endpoints))+uint32(i))), value: words(endpoint)}] = true
		}
	}
	for set, member := range map[string]bool{
		outerSet: t.Reach != Inner, relayedSet: t.Reach == Relayed, emptySet: t.Reach != Inner && len(t.Endpoints) == 0, silentSet: t.Silent,
	} {
		if member {
			all[element{set: set, key: key}] = true
		}
	}
	return all
}

var protocolNumbers = map[corev1.Protocol]byte{
	corev1.ProtocolTCP: unix.IPPROTO_TCP, corev1.ProtocolUDP: unix.IPPROTO_UDP, corev1.ProtocolSCTP: unix.IPPROTO_SCTP,
}

// key and words spell values as they lie in registers, each padded to four bytes.
func (f Frontend) key() string {
	return string(slices.Concat(f.Address.Addr().AsSlice(), []byte{protocolNumbers[f.Protocol], 0, 0, 0}, portWord(f.Address.Port())))
}

func words(endpoint netip.AddrPort) string {
	return string(slices.Concat(endpoint.Addr().AsSlice(), portWord(endpoint.Port())))
}

func portWord(port uint16) []byte { return append(binary.BigEndian.AppendUint16(nil, port), 0, 0) }

// slot passes through the priority of a connection's first packet, which the next hop resets,
// because the nft program cannot read a random number back as a part of a key.
var slot = meta(nftables.TypeClassID, expr.MetaKeyPRIORITY)

// fixedSets returns those that describe fills.
func (s *stack) fixedSets() []*nftables.Set {
	var sets []*nftables.Set
	for _, v := range []view{everywhere, nearby} {
		endpoints, sticky := s.set(string(v), append(s.frontend(), slot)...), s.set(v.stickyMap(), s.frontend()...)
		endpoints.IsMap, endpoints.DataType = true, typeOf(s.destination(), port)
		sticky.IsMap, sticky.DataType = true, nftables.TypeVerdict
		sets = append(sets, endpoints, sticky)
	}
	for _, name := range []string{outerSet, relayedSet, emptySet, silentSet} {
		sets = append(sets, s.set(name, s.frontend()...))
	}
	return sets
}

var servicesChains = []string{everywhere.chain(), nearby.chain(), fenceChain}

func (s *stack) declareServices(c *nftables.Conn) (err error) {
	for _, set := range s.fixedSets() {
		err = errors.Join(err, c.AddSet(set, nil))
	}
	for _, name := range servicesChains {
		c.AddChain(s.chain(name))
	}
	relayed := in(relayedSet, s.frontend()...)
	setChain(c, s.chain("inside"), jump(fenceChain), rule(relayed, markHidden()), rule(fromHost(), markHidden()),
		when(s.host.config.Site == Hub, markHidden()), // Two Pods of one spoke would not answer each other through the hub.
		goTo(everywhere.chain()))
	setChain(c, s.chain("outside"), jump(fenceChain), rule(relayed, markHidden(), goTo(everywhere.chain())), goTo(nearby.chain()))
	return err
}

// replace asks for a table with just these Services, whatever state it is in. Clients keep their affinity.
func (s *stack) replace(c *nftables.Conn, exists bool, all Services) (err error) {
	leftover := sticky{}
	if exists {
		leftover, err = s.findSticky(c)
	}
	if err := errors.Join(err, s.declare(c)); err != nil {
		return err
	}
	for _, name := range servicesChains {
		c.FlushChain(s.chain(name))
	}
	for _, set := range s.fixedSets() {
		c.FlushSet(set)
	}
	s.ledger = newLedger()
	return s.describe(c, all, leftover)
}

// describe asks for the difference between what is held and changed, and holds the result.
func (s *stack) describe(c *nftables.Conn, changed Services, leftover sticky) (err error) {
	l := &s.ledger
	deleted, added := map[string][]nftables.SetElement{}, map[string][]nftables.SetElement{}
	refence := false
	for frontend, target := range changed {
		if familyOf(frontend.Address.Addr()) != s.family {
			continue
		}
		old := l.held[frontend]
		before, after := elementsOf(frontend, old), elementsOf(frontend, target)
		for e := range before {
			if !after[e] {
				deleted[e.set] = append(deleted[e.set], nftables.SetElement{Key: []byte(e.key)})
			}
		}
		for e := range after {
			if !before[e] {
				added[e.set] = append(added[e.set], e.spelled())
			}
		}
		maps.Copy(leftover, s.stickyOf(frontend, old))
		err = errors.Join(err, s.describeSticky(c, frontend, target, leftover))
		refence = refence || !slices.Equal(old.sources(), target.sources())
		if delete(l.fenced, frontend); len(target.sources()) > 0 {
			l.fenced[frontend] = true
		}
		l.tally(old, -1)
		l.tally(target, 1)
		if l.held[frontend] = target; target == nil {
			delete(l.held, frontend)
		}
	}
	if refence {
		s.describeFence(c)
	}
	s.describePicks(c)
	for name, elements := range deleted {
		err = errors.Join(err, nft.InChunks(c.SetDeleteElements, s.set(name), elements))
	}
	for name, elements := range added {
		err = errors.Join(err, nft.InChunks(c.SetAddElements, s.set(name), elements))
	}
	s.deleteSticky(c, leftover)
	return err
}

func (t *Target) sources() []netip.Prefix {
	if t == nil {
		return nil
	}
	return t.Sources
}

// describePicks gives each size in use a rule. Idle rules stay until there are many, because
// the kernel reads the whole map when an empty chain starts to use it.
func (s *stack) describePicks(c *nftables.Conn) {
	const maxIdle = 32
	l := &s.ledger
	if len(l.ruled) > len(l.sizes)+maxIdle || !l.begun {
		for _, v := range []view{everywhere, nearby} {
			setChain(c, s.chain(v.chain()), verdictBy(v.stickyMap(), s.frontend()...))
		}
		clear(l.ruled)
		l.begun = true
	}
	for each := range l.sizes {
		if !l.ruled[each] {
			c.AddRule(&nftables.Rule{Table: s.table, Chain: s.chain(each.chain()), Exprs: rule(
				match{draw(each.n, firstSlot(each.n)), &expr.Meta{Key: expr.MetaKeyPRIORITY, SourceRegister: true, Register: 1}},
				s.translateBy(string(each.view), append(s.frontend(), slot)...))})
			l.ruled[each] = true
		}
	}
}

// describeFence drops the connections that come from outside their frontend's Sources.
func (s *stack) describeFence(c *nftables.Conn) {
	var rules []match
	for f := range s.ledger.fenced {
		to := rule(equals(s.destination(), f.Address.Addr().AsSlice()...), equals(protocol, protocolNumbers[f.Protocol]), toPort(f.Address.Port()))
		for _, allowed := range s.ledger.held[f].Sources {
			// The host asks from its gateway, but is known by its address.
			rules = append(rules, rule(to, within(s.source(), is, allowed), back()), when(allowed.Contains(s.Address), to, s.fromGateway(), back()))
		}
		rules = append(rules, rule(to, drop()))
	}
	setChain(c, s.chain(fenceChain), rules...)
}

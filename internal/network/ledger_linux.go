package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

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

// pinsMap leads from a client and a frontend to an endpoint. The kernel fills it, in
// rememberChain, for the pairs of frontend and endpoint that a sticky set has.
const (
	pinsMap, rememberChain = "pins", "remember"
	stickyPrefix           = "sticky-"
	maxPins                = 1 << 18
)

const fenceChain = "fence"

func stickySet(affinity time.Duration) string {
	return fmt.Sprint(stickyPrefix, int(affinity.Seconds()))
}

// ledger is what the kernel holds of one family's Services.
type ledger struct {
	held Services
	// sizes counts the lists of endpoints by their length, and ruled holds those that have a rule.
	sizes map[size]int
	ruled map[size]bool
	// affinities counts the targets by theirs, and fenced holds those with Sources.
	affinities map[time.Duration]int
	fenced     map[Frontend]bool
}

type size struct {
	view
	n int
}

func newLedger() ledger {
	return ledger{held: Services{}, sizes: map[size]int{}, ruled: map[size]bool{}, affinities: map[time.Duration]int{}, fenced: map[Frontend]bool{}}
}

func count[K comparable](counts map[K]int, key K, by int) {
	if counts[key] += by; counts[key] == 0 {
		delete(counts, key)
	}
}

// tally counts a target in, or with -1 out.
func (l *ledger) tally(t *Target, by int) {
	if t == nil {
		return
	}
	for _, s := range []size{{everywhere, len(t.Endpoints)}, {nearby, len(t.Local)}} {
		if s.n > 0 {
			count(l.sizes, s, by)
		}
	}
	if t.Affinity > 0 {
		count(l.affinities, t.Affinity, by)
	}
}

// element is one of a set or map.
type element struct{ set, key, value string }

func elementsOf(f Frontend, t *Target) map[element]bool {
	if t == nil {
		return nil
	}
	key, all := f.key(), map[element]bool{}
	for v, endpoints := range map[view][]netip.AddrPort{everywhere: t.Endpoints, nearby: t.Local} {
		for i, endpoint := range endpoints {
			all[element{string(v), key + string(native32(firstSlot(len(endpoints))+uint32(i))), words(endpoint)}] = true
			if t.Affinity > 0 {
				all[element{set: stickySet(t.Affinity), key: key + words(endpoint)}] = true
			}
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

func slot(size int) field {
	// A mark is the plain 32-bit number that the nft program knows how to print.
	return field{nftables.TypeMark, func(register uint32) expr.Any {
		return &expr.Numgen{Register: register, Type: unix.NFT_NG_RANDOM, Modulus: uint32(size), Offset: firstSlot(size)}
	}}
}

func (s *stack) endpointMap(name string, key ...field) *nftables.Set {
	set := s.set(name, key...)
	set.IsMap, set.DataType = true, typeOf(s.destination(), port)
	return set
}

func (s *stack) pins() *nftables.Set {
	set := s.endpointMap(pinsMap, append([]field{s.source()}, s.frontend()...)...)
	set.Dynamic, set.HasTimeout, set.Size = true, true, maxPins
	return set
}

// fixedSets returns those that describe fills, but for the sticky ones.
func (s *stack) fixedSets() []*nftables.Set {
	var sets []*nftables.Set
	for _, v := range []view{everywhere, nearby} {
		sets = append(sets, s.endpointMap(string(v), append(s.frontend(), slot(1))...))
	}
	for _, name := range []string{outerSet, relayedSet, emptySet, silentSet} {
		sets = append(sets, s.set(name, s.frontend()...))
	}
	return sets
}

var servicesChains = []string{everywhere.chain(), nearby.chain(), rememberChain, fenceChain}

func (s *stack) declareServices(c *nftables.Conn) (err error) {
	for _, set := range append(s.fixedSets(), s.pins()) {
		err = errors.Join(err, c.AddSet(set, nil))
	}
	for _, name := range servicesChains {
		c.AddChain(s.chain(name))
	}
	setChain(c, s.chain("inside"), jump(fenceChain), goTo(everywhere.chain()))
	setChain(c, s.chain("outside"), jump(fenceChain), rule(in(relayedSet, s.frontend()...), goTo(everywhere.chain())), goTo(nearby.chain()))
	return err
}

// wipe asks for a table with no Services, whatever state it is in. Clients keep their pins.
func (s *stack) wipe(c *nftables.Conn) error {
	var found []*nftables.Set
	exists, err := nft.Exists(c, s.table)
	if exists {
		found, err = c.GetSets(s.table)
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
	for _, set := range found {
		if strings.HasPrefix(set.Name, stickyPrefix) {
			c.DelSet(set)
		}
	}
	s.ledger = newLedger()
	return nil
}

// describe asks for the difference between what is held and changed, and holds the result.
func (s *stack) describe(c *nftables.Conn, changed Services) error {
	l := &s.ledger
	deleted, added := map[string][]nftables.SetElement{}, map[string][]nftables.SetElement{}
	affinities, refence := maps.Clone(l.affinities), false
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
				added[e.set] = append(added[e.set], nftables.SetElement{Key: []byte(e.key), Val: []byte(e.value)})
			}
		}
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
	var err error
	for name, elements := range deleted {
		err = errors.Join(err, nft.InChunks(c.SetDeleteElements, s.set(name), elements))
	}
	err = errors.Join(err, s.describeAffinities(c, affinities))
	for name, elements := range added {
		err = errors.Join(err, nft.InChunks(c.SetAddElements, s.set(name), elements))
	}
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
	if len(l.ruled) > len(l.sizes)+maxIdle || len(l.ruled) == 0 && len(l.sizes) > 0 {
		for _, v := range []view{everywhere, nearby} {
			setChain(c, s.chain(v.chain()), s.translateBy(pinsMap, append([]field{s.source()}, s.frontend()...)...))
		}
		clear(l.ruled)
	}
	for each := range l.sizes {
		if !l.ruled[each] {
			c.AddRule(&nftables.Rule{Table: s.table, Chain: s.chain(each.chain()), Exprs: s.translateBy(string(each.view), append(s.frontend(), slot(each.n))...)})
			l.ruled[each] = true
		}
	}
}

// describeAffinities gives each one in use a set and a rule, since only a rule can state a timeout.
func (s *stack) describeAffinities(c *nftables.Conn, before map[time.Duration]int) (err error) {
	now := s.ledger.affinities
	if maps.EqualFunc(before, now, func(int, int) bool { return true }) {
		return nil
	}
	pair := append(s.asked(), s.destination(), port)
	var rules []match
	for affinity := range now {
		key, next := load(firstRegister, append([]field{s.source()}, s.asked()...)...)
		value, _ := load(next, s.destination(), port)
		rules = append(rules, rule(in(stickySet(affinity), pair...), key, value, match{
			&expr.Dynset{SetName: pinsMap, SrcRegKey: firstRegister, SrcRegData: next, Operation: unix.NFT_DYNSET_OP_UPDATE, Timeout: affinity},
		}))
		err = errors.Join(err, c.AddSet(s.set(stickySet(affinity), pair...), nil))
	}
	setChain(c, s.chain(rememberChain), rules...)
	for affinity := range before {
		if now[affinity] == 0 {
			c.DelSet(s.set(stickySet(affinity)))
		}
	}
	return err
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

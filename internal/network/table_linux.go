package network

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/network/internal/nft"
)

const (
	priorityRaw    = -300
	priorityDNAT   = -100
	priorityFilter = 0
	prioritySNAT   = 100

	filter, nat = nftables.ChainTypeFilter, nftables.ChainTypeNAT
)

// podsSet pairs each Pod's address with itself, since a rule cannot compare two fields.
const podsSet = "pods"

// stack is a host's part in one family.
type stack struct {
	family
	Ranges
	host  *Host
	table *nftables.Table
	// gateway is the host's own address among the Pods'.
	gateway netip.Addr
	ledger  ledger
}

func (s *stack) chain(name string) *nftables.Chain {
	return &nftables.Chain{Table: s.table, Name: name}
}

// set describes one. The kernel wants an ID, but finds a set by its name.
func (s *stack) set(name string, key ...field) *nftables.Set {
	return &nftables.Set{Table: s.table, ID: 1, Name: name, KeyType: typeOf(key...)}
}

// fromPod and toPod match by link where they can, as that cannot be forged.
func (s *stack) fromPod() match {
	if s.host.config.Foreign {
		return in(podsSet, s.source(), s.source())
	}
	return inLink(is, s.host.config.linkPrefix())
}

func (s *stack) toPod() match {
	if s.host.config.Foreign {
		return in(podsSet, s.destination(), s.destination())
	}
	return outLink(is, s.host.config.linkPrefix())
}

func (s *stack) fromGateway() match { return equals(s.source(), s.gateway.AsSlice()...) }

// declare describes the rules that depend on no Service. It leaves those that do as they are.
func (s *stack) declare(c *nftables.Conn) error {
	c.AddTable(s.table)
	if err := errors.Join(s.declarePods(c), s.declarePeers(c), s.declareServices(c)); err != nil {
		return err
	}
	s.declareArrival(c)
	s.declareDispatch(c)
	s.declareFilters(c)
	s.declareDeparture(c)
	return nil
}

// orAfresh asks for a change again, of tables made anew, if the nft program has made their sets in its own way.
func (h *Host) orAfresh(describe func(s *stack, c *nftables.Conn, exists bool) error) error {
	try := func(afresh bool) error {
		return h.change(func(s *stack, c *nftables.Conn) error {
			exists, err := nft.Exists(c, s.table)
			if exists && afresh {
				c.DelTable(s.table)
			}
			return errors.Join(err, describe(s, c, exists && !afresh))
		})
	}
	if err := try(false); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return try(true)
}

// declarePods leaves a Foreign host's set as an earlier process filled it until SetPods has been called.
func (s *stack) declarePods(c *nftables.Conn) error {
	set, addresses := s.set(podsSet, s.source(), s.source()), s.host.foreignPods
	if err := c.AddSet(set, nil); err != nil {
		return err
	}
	if !s.host.config.Foreign {
		for last := firstPod; last <= lastPod; last++ {
			addresses = append(addresses, withLastByte(s.Node.Addr(), byte(last)))
		}
	} else if addresses != nil {
		c.FlushSet(set)
	}
	var pairs []nftables.SetElement
	for _, address := range addresses {
		if familyOf(address) == s.family {
			pairs = append(pairs, nftables.SetElement{Key: slices.Concat(address.AsSlice(), address.AsSlice())})
		}
	}
	return nft.InChunks(c.SetAddElements, set, pairs)
}

// declareArrival keeps other machines from the gateway and the Pods. It runs before answers to
// masqueraded connections get their Pod's address back.
func (s *stack) declareArrival(c *nftables.Conn) {
	config, chain := s.host.config, hooked(s.table, "arrive", filter, nftables.ChainHookPrerouting, priorityRaw)
	fromPeer, fromNode := in(peersSet, s.source()), in(nodesSet, s.source())
	if config.Site == Spoke {
		setChain(c, chain, rule(s.fromPod(), forgedSource(), drop()))
		return
	}
	rules := []match{rule(loopback(expr.MetaKeyIIF), accept())}
	if config.Site == Machine {
		rules = append(rules, rule(fromNode, accept()), when(s.family == ipv4, equals(protocol, unix.IPPROTO_UDP), toPort(tunnelPort), inOurTunnel(), drop()))
	}
	if config.Foreign {
		rules = append(rules,
			rule(within(s.destination(), isNot, single(s.gateway)), accept()),
			rule(forgedSource(), drop()), rule(s.fromPod(), accept()), rule(fromPeer, accept()), drop())
	} else {
		rules = append(rules,
			rule(s.fromPod(), forgedSource(), drop()), rule(s.fromPod(), accept()),
			rule(fromPeer, forgedSource(), drop()), rule(fromPeer, accept()),
			rule(within(s.destination(), is, s.Node), drop()), rule(within(s.source(), is, s.Node), drop()))
	}
	setChain(c, chain, rules...)
}

// declareDispatch sends new connections to the chains that choose their endpoints.
func (s *stack) declareDispatch(c *nftables.Conn) {
	config := s.host.config
	inner, outer := within(s.destination(), is, s.Services), in(outerSet, s.frontend()...)
	// A packet can see the rules from before a change and the maps from after it, and so
	// find nothing. A second chain looks afresh.
	for i, suffix := range []string{"", "-again"} {
		priority := nftables.ChainPriority(priorityDNAT + i)
		giveUp := func(parts ...match) match { return when(i > 0, rule(parts...), in(silentSet, s.frontend()...), drop()) }
		setChain(c, hooked(s.table, "from-pods"+suffix, nat, nftables.ChainHookPrerouting, priority),
			rule(s.fromPod(), inner, jump(everywhere.chain())),
			rule(s.fromPod(), outer, jump("inside")),
			giveUp(s.fromPod()))
		// Clusters may share a Service range. The host's own connections belong to the cluster
		// whose gateway they come from, or else to the one that they are routed to.
		routedHere := rule(within(s.source(), isNot, s.Pods), outLink(is, config.linkPrefix()))
		setChain(c, hooked(s.table, "from-host"+suffix, nat, nftables.ChainHookOutput, priority),
			rule(inner, s.fromGateway(), jump(everywhere.chain())),
			rule(inner, routedHere, jump(everywhere.chain())),
			rule(outer, jump("inside")),
			giveUp(s.fromGateway()), giveUp(routedHere))
		// These come later, so that a Pod finds its own cluster's node port before another's.
		setChain(c, hooked(s.table, "from-outside"+suffix, nat, nftables.ChainHookPrerouting, priority+2),
			rule(s.welcome(), outer, jump("outside")),
			giveUp(s.welcome(), outer))
	}
}

// welcome matches those who may use outer frontends without being this cluster's Pods.
func (s *stack) welcome() match {
	if s.host.config.Exposed {
		return match{}
	}
	return inLink(is, namePrefix)
}

// declareFilters refuses what has found no endpoint, and lets into the Pods only what was sent there.
func (s *stack) declareFilters(c *nftables.Conn) {
	config, ours := s.host.config, s.host.config.linkPrefix()
	setChain(c, s.chain("refuse"), s.refusal()...)
	inner := func(from match) match {
		return when(!config.NoProxy, fresh(), within(s.destination(), is, s.Services), from, jump("refuse"))
	}
	empty := func(from match) match {
		return rule(fresh(), translated(isNot), in(emptySet, s.frontend()...), from, jump("refuse"))
	}
	setChain(c, hooked(s.table, "output", filter, nftables.ChainHookOutput, priorityFilter), inner(nil), empty(nil))
	common := []match{empty(s.welcome()), when(config.Foreign, empty(s.fromPod()))}
	setChain(c, hooked(s.table, "input", filter, nftables.ChainHookInput, priorityFilter), common...)

	// This comes before the shared table, which would drop what is to be refused.
	guards := !config.Foreign && config.Site != Spoke
	setChain(c, hooked(s.table, "forward", filter, nftables.ChainHookForward, priorityFilter-1), append(common,
		inner(s.fromPod()),
		when(guards, s.toPod(), in(peersSet, s.source()), accept()),
		when(guards, s.toPod(), in(nodesSet, s.source()), accept()),
		when(guards, s.toPod(), inLink(isNot, ours), connection(isNot, expr.CtKeySTATE, stateKnown), translated(isNot), drop()),
		when(guards, s.fromPod(), in(peersSet, s.destination()), accept()),
		// Masquerading would pass these by, and show the outside a Pod's address.
		when(guards, s.fromPod(), outLink(isNot, ours), connection(is, expr.CtKeySTATE, expr.CtStateBitINVALID), drop()))...)
}

// declareDeparture hides a connection's source wherever the answer would not find its way back.
func (s *stack) declareDeparture(c *nftables.Conn) {
	config, ours := s.host.config, s.host.config.linkPrefix()
	toPeer, marked := in(peersSet, s.destination()), connection(is, expr.CtKeyMARK, hiddenBit)
	setChain(c, s.chain("hide"),
		// NetworkPolicy takes a hub's gateway for the node, so what a hub relays gets another address.
		when(config.Site == Hub, fromHost(), s.toPod(), sourceNAT(s.gateway)), when(config.Site == Hub, s.toPod(), sourceNAT(lastOf(s.Node))),
		when(config.Site == Spoke, sourceNAT(s.gateway)), rule(s.toPod(), sourceNAT(s.gateway)), rule(toPeer, sourceNAT(s.gateway)))

	leaves, priority := !config.Foreign && config.Site != Spoke, nftables.ChainPriority(prioritySNAT-2) // before a plugin's own rules
	setChain(c, hooked(s.table, "leave", nat, nftables.ChainHookPostrouting, priority),
		rule(loopback(expr.MetaKeyOIF), accept()),
		// A Pod that a Service leads back to itself would not answer through the host.
		rule(in(podsSet, s.source(), s.destination()), jump("hide")),
		rule(marked, jump("hide")),
		// Nor would two on a bridge that keeps their packets from these rules.
		when(config.Foreign && !s.filtersBridges(), translated(is), s.fromPod(), s.toPod(), jump("hide")),
		rule(toPeer, accept()),
		when(config.Foreign, translated(is), s.fromGateway(), s.toPod(), accept()),
		when(config.Foreign, translated(is), s.fromGateway(), masquerade()),
		when(leaves && config.Site == Hub, in(peersSet, s.source()), outLink(isNot, ours), masquerade()),
		when(leaves, within(s.source(), is, s.Node), outLink(isNot, ours), masquerade()))
	// The mark may be another cluster's, which has had its turn by now.
	setChain(c, hooked(s.table, "leave-last", nat, nftables.ChainHookPostrouting, priority+1),
		rule(loopback(expr.MetaKeyOIF), accept()), rule(marked, masquerade()))
}

func (s *stack) filtersBridges() bool {
	return setting("/proc/sys/net/bridge/bridge-nf-call-"+map[family]string{ipv4: "iptables", ipv6: "ip6tables"}[s.family]) == "1"
}

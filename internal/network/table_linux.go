package network

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

const (
	priorityRaw    = -300
	priorityDNAT   = -100
	priorityFilter = 0
	prioritySNAT   = 100
)

// declareTable describes the rules that depend on no Pod or Service. It leaves the contents
// of the Services' chain and map as they are.
func (h *Host) declareTable(c *nftables.Conn) error {
	if h.config.Foreign {
		return h.declareForeignTable(c)
	}
	table, ours := c.AddTable(h.config.table()), h.config.linkPrefix()
	hairpins, pairs := h.hairpins()
	if err := c.AddSet(hairpins, pairs); err != nil {
		return err
	}
	if err := c.AddSet(h.endpointMap(), nil); err != nil {
		return err
	}
	c.AddChain(h.servicesChain())
	if err := h.declarePeers(c); err != nil {
		return err
	}
	peer := func(which uint32) match { return match{loadAddress(which, 1), lookup(h.peerSet())} }
	const filter, nat = nftables.ChainTypeFilter, nftables.ChainTypeNAT

	if h.config.Site == Spoke {
		setChain(c, hooked(table, "arrive", filter, nftables.ChainHookPrerouting, priorityRaw), rule(inLink(is, ours), forgedSource(), drop()))
		unserved := h.declareDispatch(c, inLink(is, ours))
		setChain(c, hooked(table, "forward", filter, nftables.ChainHookForward, priorityFilter), rule(unserved, jump("refuse")))
		setChain(c, hooked(table, "leave", nat, nftables.ChainHookPostrouting, prioritySNAT),
			rule(match{loadAddress(source, 1), loadAddress(destination, word2), lookup(hairpins)}, sourceNAT(h.Gateway())))
		return nil
	}

	// This runs before answers to masqueraded connections get their Pod's address back.
	setChain(c, hooked(table, "arrive", filter, nftables.ChainHookPrerouting, priorityRaw),
		rule(loopback(expr.MetaKeyIIF), accept()),
		rule(inLink(is, ours), forgedSource(), drop()),
		rule(inLink(is, ours), accept()),
		rule(peer(source), forgedSource(), drop()),
		rule(peer(source), accept()),
		rule(within(destination, is, h.nodeRange), drop()),
		rule(within(source, is, h.nodeRange), drop()))

	unserved := h.declareDispatch(c, inLink(is, ours))
	setChain(c, hooked(table, "forward", filter, nftables.ChainHookForward, priorityFilter),
		rule(unserved, inLink(is, namePrefix), jump("refuse")),
		rule(outLink(is, ours), peer(source), accept()),
		rule(outLink(is, ours), inLink(isNot, ours), connection(isNot, expr.CtKeySTATE, stateKnown), drop()),
		// Masquerading would pass these by, and show the outside a Pod's address.
		rule(inLink(is, ours), outLink(isNot, ours), connection(is, expr.CtKeySTATE, expr.CtStateBitINVALID), drop()))

	setChain(c, hooked(table, "leave", nat, nftables.ChainHookPostrouting, prioritySNAT),
		rule(loopback(expr.MetaKeyOIF), accept()),
		rule(match{loadAddress(source, 1), loadAddress(destination, word2), lookup(hairpins)}, sourceNAT(h.Gateway())),
		rule(peer(destination), accept()),
		rule(peer(source), outLink(isNot, ours), match{&expr.Masq{FullyRandom: true}}),
		rule(within(source, is, h.nodeRange), outLink(isNot, ours), match{&expr.Masq{FullyRandom: true}}))
	return nil
}

// declareDispatch sends the connections of Pods and of the host to the Services' chain. It
// returns what matches those that found no endpoint there.
func (h *Host) declareDispatch(c *nftables.Conn, fromPod match) match {
	table, ours := h.config.table(), h.config.linkPrefix()
	const filter, nat = nftables.ChainTypeFilter, nftables.ChainTypeNAT

	// Clusters may share a Service range. The host's own connections belong to the cluster
	// whose gateway they come from, or else to the one that they are routed to.
	toService := within(destination, is, h.config.ServiceRange)
	// A packet can see the rules from before a change and the map from after it, and so
	// find nothing. A second chain looks afresh.
	for i, suffix := range []string{"", "-again"} {
		priority := nftables.ChainPriority(priorityDNAT + i)
		setChain(c, hooked(table, "from-pods"+suffix, nat, nftables.ChainHookPrerouting, priority),
			rule(toService, fromPod, jump(servicesChainName)))
		setChain(c, hooked(table, "from-host"+suffix, nat, nftables.ChainHookOutput, priority),
			rule(toService, within(source, is, netip.PrefixFrom(h.Gateway(), 32)), jump(servicesChainName)),
			rule(toService, within(source, isNot, h.config.PodRange), outLink(is, ours), jump(servicesChainName)))
	}

	// What still has a Service's address by now has found no endpoint.
	unserved := rule(toService, connection(is, expr.CtKeySTATE, expr.CtStateBitNEW))
	setChain(c, &nftables.Chain{Table: table, Name: "refuse"}, resetTCP(), unreachable())
	setChain(c, hooked(table, "output", filter, nftables.ChainHookOutput, priorityFilter),
		rule(unserved, jump("refuse")))
	return unserved
}

// hairpins pairs each Pod's address with itself, since a rule cannot compare two fields. A
// Pod that a Service leads back to itself must see another source, or it would not answer
// through the host.
func (h *Host) hairpins() (*nftables.Set, []nftables.SetElement) {
	var pairs []nftables.SetElement
	for last := firstPod; last <= lastPod; last++ {
		address := withLastByte(h.nodeRange.Addr(), byte(last)).AsSlice()
		pairs = append(pairs, nftables.SetElement{Key: slices.Concat(address, address)})
	}
	return &nftables.Set{
		Table: h.config.table(), ID: 1, Name: "hairpins",
		KeyType: nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeIPAddr),
	}, pairs
}

package network

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// With Config.Foreign, a runtime's own CNI configuration links the Pods. Their links,
// routes, forwarding and way out are then its business, and their addresses may be any. The
// table knows them by a set that SetPods keeps.

// setUpForeign is setUp for such a host.
func (h *Host) setUpForeign() error {
	found, err := survey()
	if err != nil {
		return err
	}
	recorded, err := readRecord(h.config, found)
	if err != nil {
		return err
	}
	// A route into the Pod range may well be the CNI's, from an earlier start.
	apart := found
	apart.routes = slices.DeleteFunc(slices.Clone(found.routes), func(r route) bool {
		return !strings.HasPrefix(r.link, namePrefix) && r.to.Overlaps(h.config.PodRange) && !r.to.Overlaps(h.config.ServiceRange)
	})
	if h.nodeRange, err = chooseRange(h.config, recorded.NodeRange, apart); err != nil {
		return err
	}
	if h.foreignGateway, err = chooseGateway(h.config, found); err != nil {
		return err
	}
	recorded.NodeRange, h.mtu = h.nodeRange, h.config.podMTU(found)
	if err := writeRecord(h.config, recorded); err != nil {
		return err
	}
	if err := h.firewall.change(h.declareTable); err != nil {
		return explain(err, "make an nftables table", "nf_tables, nft_chain_nat, nft_ct, nft_fib_ipv4, nft_nat and nft_reject_ipv4")
	}
	return h.addGateway(found)
}

// chooseGateway returns the address that the gateway has, or else the last free one of the Pod
// range, which is as far as can be from those that a CNI hands out.
func chooseGateway(config Config, found hostNetwork) (netip.Addr, error) {
	holders := map[netip.Addr]bool{}
	for _, r := range found.routes {
		if r.to.IsSingleIP() && r.link == config.gatewayLink() {
			return r.to.Addr(), nil
		} else if r.to.IsSingleIP() {
			holders[r.to.Addr()] = true
		}
	}
	block := config.PodRange.Masked().Addr()
	for next := block; config.PodRange.Contains(next); next = withLastByte(next, 255).Next() {
		block = next
	}
	for last := byte(lastPod); last >= firstPod; last-- {
		if address := withLastByte(block, last); !holders[address] {
			return address, nil
		}
	}
	return netip.Addr{}, errors.New("the host has routes to all the last addresses of the Pod range: choose another range")
}

// pods pairs each Pod's address with itself, so that it also serves to find hairpins.
func (h *Host) pods() *nftables.Set {
	return &nftables.Set{Table: h.config.table(), ID: 1, Name: "pods", KeyType: nftables.MustConcatSetType(nftables.TypeIPAddr, nftables.TypeIPAddr)}
}

// SetPods tells a Foreign host the addresses of all its Pods.
func (h *Host) SetPods(addresses []netip.Addr) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.foreignPods = addresses
	return h.firewall.change(func(c *nftables.Conn) error {
		c.FlushSet(h.pods())
		return h.addPods(c)
	})
}

func (h *Host) addPods(c *nftables.Conn) error {
	var pairs []nftables.SetElement
	for _, address := range h.foreignPods {
		if address.Is4() {
			pairs = append(pairs, nftables.SetElement{Key: slices.Concat(address.AsSlice(), address.AsSlice())})
		}
	}
	return inChunks(c.SetAddElements, h.pods(), pairs)
}

func (h *Host) declareForeignTable(c *nftables.Conn) error {
	table, pods := c.AddTable(h.config.table()), h.pods()
	if err := errors.Join(c.AddSet(pods, nil), h.addPods(c), c.AddSet(h.endpointMap(), nil), h.declarePeers(c)); err != nil {
		return err
	}
	c.AddChain(h.servicesChain())
	const filter, nat = nftables.ChainTypeFilter, nftables.ChainTypeNAT
	paired := func(a, b uint32) match { return match{loadAddress(a, 1), loadAddress(b, word2), lookup(pods)} }
	fromPod, gateway := paired(source, source), netip.PrefixFrom(h.Gateway(), 32)

	setChain(c, hooked(table, "arrive", filter, nftables.ChainHookPrerouting, priorityRaw),
		rule(loopback(expr.MetaKeyIIF), accept()),
		rule(within(destination, isNot, gateway), accept()),
		rule(forgedSource(), drop()),
		rule(fromPod, accept()),
		rule(match{loadAddress(source, 1), lookup(h.peerSet())}, accept()),
		rule(drop()))

	unserved := h.declareDispatch(c, fromPod)
	setChain(c, hooked(table, "forward", filter, nftables.ChainHookForward, priorityFilter),
		rule(unserved, fromPod, jump("refuse")))

	// Without br_netfilter, an answer would cross a bridge with its address untranslated.
	returning := paired(source, destination)
	if calls, _ := os.ReadFile("/proc/sys/net/bridge/bridge-nf-call-iptables"); strings.TrimSpace(string(calls)) != "1" {
		returning = rule(fromPod, paired(destination, destination))
	}
	setChain(c, hooked(table, "leave", nat, nftables.ChainHookPostrouting, prioritySNAT-1),
		rule(returning, connection(is, expr.CtKeySTATUS, statusDNAT), sourceNAT(h.Gateway())))
	return nil
}

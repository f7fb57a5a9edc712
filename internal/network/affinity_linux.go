package network

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A frontend with affinity is the exception that has a chain of its own. The kernel keeps each
// endpoint's clients in a set, which goes when the endpoint does.

const stickyPrefix = "sticky-"

func (v view) stickyMap() string { return string(v) + "-by-client" }

func stickyName(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%s%x", stickyPrefix, sum[:10])
}

func (v view) stickyChain(f Frontend) string { return stickyName(v, f) }

func (s *stack) clients(f Frontend, endpoint netip.AddrPort, affinity time.Duration) *nftables.Set {
	set := s.set(stickyName(f, endpoint, affinity), s.source())
	set.Dynamic, set.HasTimeout, set.Timeout = true, true, affinity
	return set
}

// sticky names such chains, with true, and such sets, with false.
type sticky map[string]bool

func (s *stack) stickyOf(f Frontend, t *Target) sticky {
	if t == nil || t.Affinity == 0 {
		return nil
	}
	all := sticky{}
	for v, endpoints := range t.views() {
		all[v.stickyChain(f)] = true
		for _, endpoint := range endpoints {
			all[s.clients(f, endpoint, t.Affinity).Name] = false
		}
	}
	return all
}

// findSticky returns what the kernel has.
func (s *stack) findSticky(c *nftables.Conn) (sticky, error) {
	sets, err := c.GetSets(s.table)
	chains, failed := c.ListChainsOfTableFamily(s.tables)
	all := sticky{}
	for _, set := range sets {
		all[set.Name] = false
	}
	for _, chain := range chains {
		if chain.Table.Name == s.table.Name {
			all[chain.Name] = true
		}
	}
	maps.DeleteFunc(all, func(name string, _ bool) bool { return !strings.HasPrefix(name, stickyPrefix) })
	return all, errors.Join(err, failed)
}

// describeSticky asks for what a target needs, and takes that out of leftover.
func (s *stack) describeSticky(c *nftables.Conn, f Frontend, t *Target, leftover sticky) (err error) {
	if t == nil || t.Affinity == 0 {
		return nil
	}
	for v, endpoints := range t.views() {
		var known, newcomers []match
		for i, endpoint := range endpoints {
			clients := s.clients(f, endpoint, t.Affinity)
			err = errors.Join(err, c.AddSet(clients, nil))
			stay := rule(load(s.source()), match{&expr.Dynset{SetName: clients.Name, SrcRegKey: firstRegister, Operation: unix.NFT_DYNSET_OP_UPDATE}},
				equals(protocol, protocolNumbers[f.Protocol]), s.translateTo(endpoint))
			known = append(known, rule(in(clients.Name, s.source()), stay))
			newcomers = append(newcomers, rule(match{draw(len(endpoints)-i, 0), compare(is, native32(0))}, stay))
			delete(leftover, clients.Name)
		}
		// A full set fails its rule. The last serves such a client without remembering it.
		setChain(c, s.chain(v.stickyChain(f)), append(append(known, newcomers...), rule(equals(protocol, protocolNumbers[f.Protocol]), s.translateTo(endpoints[0])))...)
		delete(leftover, v.stickyChain(f))
	}
	return err
}

// deleteSticky deletes the chains first, since they use the sets.
func (s *stack) deleteSticky(c *nftables.Conn, all sticky) {
	for name, isChain := range all {
		if isChain {
			c.DelChain(s.chain(name))
		}
	}
	for name, isChain := range all {
		if !isChain {
			c.DelSet(s.set(name))
		}
	}
}

package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/google/nftables/xt"
	"github.com/vishvananda/netns"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/network/internal/nft"
)

// No rule of Proa's can accept a packet that another table drops. Docker drops all that is
// forwarded, but keeps a chain for other programs' exceptions. Any other firewall is its
// owner's to change, so Proa finds out whether it is in the way, and says so.

func dockerChain(f family) *nftables.Chain {
	return &nftables.Chain{Table: &nftables.Table{Family: f.tables, Name: "filter"}, Name: "DOCKER-USER"}
}

// dockerRules returns the cluster's rules in Docker's chain, and whether there is such a chain.
func dockerRules(c *nftables.Conn, config Config, f family) (rules []*nftables.Rule, exists bool, err error) {
	chain := dockerChain(f)
	if exists, err := nft.Exists(c, chain.Table); !exists {
		return nil, false, err
	}
	chains, err := c.ListChainsOfTableFamily(f.tables)
	if !slices.ContainsFunc(chains, func(found *nftables.Chain) bool {
		return found.Table.Name == chain.Table.Name && found.Name == chain.Name
	}) {
		return nil, false, err
	}
	rules, err = c.GetRules(chain.Table, chain)
	return slices.DeleteFunc(rules, func(r *nftables.Rule) bool {
		comment, _ := userdata.GetString(r.UserData, userdata.TypeComment)
		for _, e := range r.Exprs { // iptables-restore makes it a match
			if m, is := e.(*expr.Match); is {
				if text, is := m.Info.(*xt.Comment); is {
					comment = string(*text)
				}
			}
		}
		return comment != config.table(f).Name
	}), true, err
}

// joinDocker keeps to matches that iptables can read, or Docker could no longer use its table.
func (h *Host) joinDocker() error {
	return h.change(func(s *stack, c *nftables.Conn) error {
		found, exists, err := dockerRules(c, h.config, s.family)
		if !exists || len(found) > 0 || err != nil {
			return err
		}
		passing, chain := []match{inLink(is, h.config.linkPrefix()), outLink(is, h.config.linkPrefix())}, dockerChain(s.family)
		if h.config.Site == Machine || h.config.Foreign {
			passing = append(passing, within(s.source(), is, s.Pods), within(s.destination(), is, s.Pods))
		}
		for _, m := range passing {
			c.InsertRule(&nftables.Rule{
				Table: chain.Table, Chain: chain, Exprs: rule(m, accept()), UserData: userdata.AppendString(nil, userdata.TypeComment, s.table.Name),
			})
		}
		return nil
	})
}

func leaveDocker(conn *nft.Conn, config Config) error {
	err := conn.Do(func(c *nftables.Conn) (err error) {
		for _, f := range []family{ipv4, ipv6} {
			rules, _, failed := dockerRules(c, config, f)
			for _, r := range rules {
				r.Table, r.Chain = dockerChain(f).Table, dockerChain(f)
				failed = errors.Join(failed, c.DelRule(r))
			}
			err = errors.Join(err, failed)
		}
		return err
	})
	if err != nil && !nft.Lacking(err) {
		return fmt.Errorf("take the cluster's rules out of the chain DOCKER-USER: %w", err)
	}
	return nil
}

// passFirewalls warns if another program's rules stop the Pods.
func (h *Host) passFirewalls() error {
	if err := h.joinDocker(); err != nil {
		h.config.Log.Warn("cannot add the cluster's rules to the chain DOCKER-USER", "error", err)
	}
	suspects, err := h.otherFirewalls()
	if len(suspects) == 0 || h.config.Foreign || err != nil {
		return err
	}
	forwarded, received, err := h.probe()
	if err != nil {
		return fmt.Errorf("try the host's firewall: %w", err)
	}
	const links = namePrefix + "+"
	if !forwarded {
		h.config.Log.Warn("a firewall drops the packets between Pods: let it forward from and to the links "+links, "suspects", suspects,
			"cure", "iptables -I FORWARD -i "+links+" -j ACCEPT; iptables -I FORWARD -o "+links+" -j ACCEPT; or: firewall-cmd --zone=trusted --add-interface="+links)
	}
	const (
		deaf = "a firewall drops the packets from Pods to this host, where DNS and the API are: let it accept those from the links " + links
		cure = "iptables -I INPUT -i " + links + " -j ACCEPT; or: firewall-cmd --zone=trusted --add-interface=" + links
	)
	if !received && h.config.Site == Hub { // No node could reach the API.
		return fmt.Errorf("%s (%s)", deaf, cure)
	} else if !received {
		h.config.Log.Warn(deaf, "suspects", suspects, "cure", cure)
	}
	return nil
}

// otherFirewalls names the tables that could drop a Pod's packets.
func (h *Host) otherFirewalls() (names []string, err error) {
	if slices.Contains(strings.Fields(setting("/proc/thread-self/net/ip_tables_names")), "filter") {
		names = append(names, "iptables-legacy")
	}
	err = h.rules.Do(func(c *nftables.Conn) error {
		chains, err := c.ListChains()
		for _, chain := range chains {
			hook, name := chain.Hooknum, "table "+chain.Table.Name
			if hook != nil && (*hook == *nftables.ChainHookInput || *hook == *nftables.ChainHookForward) && chain.Type == filter &&
				!strings.HasPrefix(chain.Table.Name, namePrefix) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		return err
	})
	return names, err
}

// probe links two stand-ins for Pods, and reports whether one reaches the other, and the gateway.
func (h *Host) probe() (forwarded, received bool, err error) {
	var sockets []*net.UDPConn
	var leaving sync.WaitGroup
	h.stops = append(h.stops, leaving.Wait)
	var address netip.Addr
	for _, pod := range []types.UID{"probe-a", "probe-b"} {
		namespace, socket, err := listenApart()
		if err != nil {
			return false, false, err
		}
		defer leaving.Go(func() { // Deleting a link is slow, and the kernel does it anyway once the namespace is closed.
			_, _, _ = h.Disconnect(context.Background(), pod), socket.Close(), namespace.Close()
		})
		addresses, err := h.connect(context.Background(), pod, namespace)
		if err != nil {
			return false, false, err
		}
		sockets, address = append(sockets, socket), addresses[0]
	}
	gateway := h.stacks[0].gateway
	own, err := net.ListenUDP("udp4", &net.UDPAddr{IP: gateway.AsSlice()})
	if err != nil {
		return false, false, err
	}
	defer func() { _ = own.Close() }()
	return arrives(sockets[0], sockets[1], address), arrives(sockets[0], own, gateway), nil
}

// listenApart returns a new network namespace, and a socket in it.
func listenApart() (namespace netns.NsHandle, socket *net.UDPConn, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.Get()
	if err != nil {
		return namespace, nil, err
	}
	if namespace, err = netns.New(); err == nil {
		socket, err = net.ListenUDP("udp4", nil)
	}
	return namespace, socket, errors.Join(err, netns.Set(home), home.Close())
}

func arrives(from, to *net.UDPConn, address netip.Addr) bool {
	// A busy kernel can take a second to let a new link send.
	const tries, patience = 24, 50 * time.Millisecond
	for range tries {
		_, _ = from.WriteToUDPAddrPort([]byte{0}, netip.AddrPortFrom(address, to.LocalAddr().(*net.UDPAddr).AddrPort().Port())) // What counts is whether it arrives.
		_ = to.SetReadDeadline(time.Now().Add(patience))                                                                        //nolint:forbidigo // it waits for the kernel
		if _, err := to.Read(make([]byte, 1)); err == nil {
			return true
		}
	}
	return false
}

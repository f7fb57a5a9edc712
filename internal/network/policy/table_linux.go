package policy

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/google/nftables"
	routing "github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/network/internal/nft"
)

// TableConfig describes a cluster's rules on this host.
type TableConfig struct {
	// ID is the cluster's.
	ID string
	// Trusted holds the addresses outside this host that count as the node's own.
	Trusted []netip.Addr
	// Pods is the cluster's IPv4 range, if other machines may serve DNS at their gateways in it.
	Pods netip.Prefix
	// Foreign is set if Pods are linked by a CNI plugin, which may put them on a bridge.
	Foreign bool
	Log     *slog.Logger
}

// Table is a Kernel: an nftables table, which works on while Proa is away.
type Table struct {
	config TableConfig
	table  *nftables.Table

	mu          sync.Mutex // guards the rest
	conn        nft.Conn
	stopMonitor func()
}

// NewTable touches nothing yet.
func NewTable(config TableConfig) *Table {
	return &Table{config: config, table: &nftables.Table{Family: nftables.TableFamilyINet, Name: "proa-" + config.ID + "-policy"}}
}

// Apply implements Kernel.
func (t *Table) Apply(change *Change, damaged func()) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.conn.Do(func(c *nftables.Conn) error { return t.apply(c, change, damaged) })
	if err == nil {
		return nil
	}
	if errno, refused := errors.AsType[unix.Errno](err); refused {
		err = errno // the first of what may be thousands
	}
	if change.whole && nft.Lacking(err) {
		return fmt.Errorf("make the nftables table %s (%w): use a kernel with the inet family of nf_tables and nft_ct, or --disable network-policy", t.table.Name, err)
	}
	return fmt.Errorf("change the nftables table %s: %w", t.table.Name, err)
}

func (t *Table) apply(c *nftables.Conn, change *Change, damaged func()) (err error) {
	b := batch{conn: c, table: t.table}
	if change.whole {
		if t.stopMonitor != nil {
			defer t.stopMonitor() // afterwards, since that may be slow
		}
		if t.stopMonitor, err = t.conn.Monitor(func([]*nftables.Table) { damaged() }, t.table); err != nil {
			return err
		}
		t.warnOfBridges()
		if err := t.clear(c); err != nil {
			return err
		}
		b.declare(change.dns, t.config)
	}
	b.describe(change)
	return b.err
}

// clear asks for an empty table. The hooked chains stay: a packet could pass a new one just
// before the transaction and the old one just after it, and so meet no rule.
func (t *Table) clear(c *nftables.Conn) error {
	if exists, err := nft.Exists(c, t.table); !exists {
		c.AddTable(t.table)
		return err
	}
	chains, err := c.ListChainsOfTableFamily(t.table.Family)
	if err != nil {
		return err
	}
	sets, err := c.GetSets(t.table)
	if err != nil {
		return err
	}
	c.AddTable(t.table) // which wakes a dormant one
	c.FlushTable(t.table)
	for _, set := range sets {
		if set.Anonymous {
			continue // it goes with its rule
		}
		if set.IsMap {
			c.FlushSet(set) // or older kernels take its chains to be in use
		}
		c.DelSet(set)
	}
	for _, chain := range chains {
		if chain.Table.Name == t.table.Name && !slices.Contains([]string{egressHook, ingressHook, hostHook}, chain.Name) {
			c.DelChain(chain)
		}
	}
	return nil
}

func (t *Table) warnOfBridges() {
	const setting = "/proc/sys/net/bridge/bridge-nf-call-iptables"
	if calls, _ := os.ReadFile(setting); t.config.Foreign && strings.TrimSpace(string(calls)) != "1" {
		t.config.Log.Warn("NetworkPolicy does not apply between Pods that share a bridge: load br_netfilter, and set net.bridge.bridge-nf-call-iptables and -ip6tables to 1")
	}
}

// Remove implements Kernel.
func (t *Table) Remove() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unmonitor()
	return errors.Join(t.conn.Delete(t.table), t.conn.Close())
}

// Close leaves the rules in force.
func (t *Table) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unmonitor()
	return t.conn.Close()
}

func (t *Table) unmonitor() {
	if t.stopMonitor != nil {
		t.stopMonitor()
		t.stopMonitor = nil
	}
}

// Forget implements Kernel.
func (t *Table) Forget(addresses []netip.Addr) error {
	for _, address := range addresses {
		family := map[family]routing.InetFamily{ipv4: unix.AF_INET, ipv6: unix.AF_INET6}[familyOf(address)]
		if _, err := routing.ConntrackDeleteFilters(routing.ConntrackTable, family, flowsOf(address)); err != nil {
			return fmt.Errorf("clear the tracked connections of %s, which needs the module nf_conntrack_netlink: %w", address, err)
		}
	}
	return nil
}

// flowsOf matches the connections that have an address at either true end.
type flowsOf netip.Addr

func (f flowsOf) MatchConntrackFlow(flow *routing.ConntrackFlow) bool {
	address := netip.Addr(f).AsSlice()
	return flow.Forward.SrcIP.Equal(address) || flow.Reverse.SrcIP.Equal(address)
}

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
	"github.com/mdlayher/netlink"
	routing "github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// TableConfig describes a cluster's rules on this host.
type TableConfig struct {
	// ID is the cluster's.
	ID string
	// Trusted holds the addresses outside this host that count as the node's own.
	Trusted []netip.Addr
	// Foreign is set if Pods are linked by a CNI plugin, which may put them on a bridge.
	Foreign bool
	Log     *slog.Logger
}

// Table is a Kernel: an nftables table, which works on while Proa is away.
type Table struct {
	config TableConfig
	table  *nftables.Table

	mu sync.Mutex // guards the rest
	// conn is kept, because closing one waits until the kernel has freed all that was deleted through it.
	conn *nftables.Conn
	// port is that of conn's socket, by which the monitor knows our own changes.
	port        uint32
	stopMonitor func()
}

// NewTable touches nothing yet.
func NewTable(config TableConfig) *Table {
	return &Table{config: config, table: &nftables.Table{Family: nftables.TableFamilyINet, Name: "proa-" + config.ID + "-policy"}}
}

// bufferSize is only a limit. A transaction, and the news of it, must fit in a socket's buffer.
const bufferSize = 256 << 20

func (t *Table) dial() (err error) {
	if t.conn != nil {
		return nil
	}
	t.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) (err error) {
		t.port, err = portOf(c)
		return errors.Join(err, c.SetWriteBuffer(bufferSize), c.SetReadBuffer(bufferSize))
	}))
	return err
}

// Apply implements Kernel.
func (t *Table) Apply(change *Change, damaged func()) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.apply(change, damaged)
	if err == nil {
		return nil
	}
	_ = t.close() // The connection may hold unsent requests or unread answers.
	if errno, refused := errors.AsType[unix.Errno](err); refused {
		err = errno // the first of what may be thousands
	}
	if change.whole && lacking(err) {
		return fmt.Errorf("make the nftables table %s (%w): use a kernel with the inet family of nf_tables and nft_ct, or --disable network-policy", t.table.Name, err)
	}
	return fmt.Errorf("change the nftables table %s: %w", t.table.Name, err)
}

func (t *Table) apply(change *Change, damaged func()) (err error) {
	if err := t.dial(); err != nil {
		return err
	}
	b := batch{conn: t.conn, table: t.table}
	if change.whole {
		if t.stopMonitor != nil {
			defer t.stopMonitor() // afterwards, since that may be slow
		}
		if t.stopMonitor, err = monitor(t.table, t.port, damaged); err != nil {
			return err
		}
		t.warnOfBridges()
		if err := t.clear(); err != nil {
			return err
		}
		b.declare(change.dns, t.config.Trusted)
	}
	if b.describe(change); b.err != nil {
		return b.err
	}
	return t.conn.Flush()
}

// clear asks for an empty table. The hooked chains stay: a packet could pass a new one just
// before the transaction and the old one just after it, and so meet no rule.
func (t *Table) clear() error {
	if exists, err := t.exists(); !exists {
		t.conn.AddTable(t.table)
		return err
	}
	chains, err := t.conn.ListChainsOfTableFamily(t.table.Family)
	if err != nil {
		return err
	}
	sets, err := t.conn.GetSets(t.table)
	if err != nil {
		return err
	}
	t.conn.AddTable(t.table) // which wakes a dormant one
	t.conn.FlushTable(t.table)
	for _, set := range sets {
		if set.Anonymous {
			continue // it goes with its rule
		}
		if set.IsMap {
			t.conn.FlushSet(set) // or older kernels take its chains to be in use
		}
		t.conn.DelSet(set)
	}
	for _, chain := range chains {
		if chain.Table.Name == t.table.Name && !slices.Contains([]string{egressHook, ingressHook, hostHook}, chain.Name) {
			t.conn.DelChain(chain)
		}
	}
	return nil
}

func (t *Table) exists() (bool, error) {
	err := t.dial()
	if err == nil {
		_, err = t.conn.ListTableOfFamily(t.table.Name, t.table.Family)
	}
	if lacking(err) {
		return false, nil
	}
	return err == nil, err
}

// lacking reports whether the kernel lacks a feature, or the object asked for.
func lacking(err error) bool {
	return slices.ContainsFunc([]error{unix.ENOENT, unix.EOPNOTSUPP, unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT}, func(e error) bool { return errors.Is(err, e) })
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
	exists, err := t.exists()
	if exists {
		t.conn.DelTable(t.table)
		err = t.conn.Flush()
	}
	if err := errors.Join(err, t.close()); err != nil {
		return fmt.Errorf("delete the nftables table %s: %w", t.table.Name, err)
	}
	return nil
}

// Close leaves the rules in force.
func (t *Table) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.close()
}

func (t *Table) close() error {
	conn, stop := t.conn, t.stopMonitor
	if t.conn, t.stopMonitor = nil, nil; stop != nil {
		stop()
	}
	if conn == nil {
		return nil
	}
	return conn.CloseLasting()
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

package network

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/network/internal/nft"
)

// namePrefix starts the name of every cluster's links and tables.
const namePrefix = "proa"

// Host is a cluster's network on this host. Its methods may be called from any goroutine.
type Host struct {
	config    Config
	stacks    []*stack
	mtu       int
	addresses *addressBook
	// stops ends what goes on in the background.
	stops []func()

	mu    sync.Mutex // guards the rest, and the stacks' ledgers
	rules nft.Conn
	// foreignPods and peers are nil until they have been set.
	foreignPods []netip.Addr
	peers       []Peer
	// inStep is true while the kernel holds what the ledgers do.
	inStep bool
	// blank is true until there have been Services in tables that Open made anew.
	blank bool
}

// Open sets the host up for a cluster, or takes over what an earlier Open left running.
func Open(config Config) (*Host, error) {
	if err := config.checkID(); err != nil {
		return nil, err
	}
	unlock, err := lockHost()
	if err != nil {
		return nil, err
	}
	h := &Host{config: config}
	err = h.setUp()
	if unlock(); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *Host) setUp() error {
	if err := h.followLinks(); err != nil {
		return err
	}
	found, err := survey()
	if err != nil {
		return err
	}
	recorded, err := readRecord(h.config, found)
	if err != nil {
		return err
	}
	earlier := recorded.NodeRanges
	recorded.NodeRanges, h.mtu = nil, h.config.podMTU(found)
	for _, ranges := range h.config.Families {
		s, err := h.newStack(ranges, earlier, found)
		if err != nil {
			return err
		}
		h.stacks, recorded.NodeRanges = append(h.stacks, s), append(recorded.NodeRanges, s.Node)
	}
	if h.addresses, err = openAddressBook(h.config, found.links); err != nil {
		return err
	}
	// Rules come first, so that no address is ever reachable without them.
	h.blank = found.link(h.config.gatewayLink()) == nil
	if err := h.orAfresh(func(s *stack, c *nftables.Conn, exists bool) error {
		h.blank = h.blank && !exists
		return s.declare(c)
	}); err != nil {
		return explain(err, "make an nftables table", "nf_tables, nft_chain_nat, nft_ct, nft_fib, nft_masq, nft_nat and nft_reject")
	}
	if err := h.openLinks(recorded, found); err != nil {
		return err
	}
	if err := h.addGateway(found); err != nil {
		return err
	}
	if err := h.passFirewalls(); err != nil {
		return err
	}
	return h.followRules()
}

func (h *Host) newStack(ranges Ranges, earlier []netip.Prefix, found hostNetwork) (s *stack, err error) {
	s = &stack{family: familyOf(ranges.Pods.Addr()), Ranges: ranges, host: h, ledger: newLedger()}
	if s.table = h.config.table(s.family); s.family == ipv6 {
		if err := h.allowIPv6(); err != nil {
			return nil, err
		}
	}
	choices := append([]netip.Prefix{ranges.Pods}, ranges.Spare...)
	if i := slices.IndexFunc(choices, func(r netip.Prefix) bool { return slices.ContainsFunc(earlier, r.Overlaps) }); i > 0 {
		choices[0], choices[i] = choices[i], choices[0]
	}
	for _, s.Pods = range choices {
		if s.Node, err = chooseRange(h.config, s.Ranges, earlier, found); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	if s.gateway = s.Node.Addr().Next(); h.config.Foreign {
		s.gateway, err = s.foreignGateway(found)
	}
	return s, err
}

// stackOf returns nil for an address of a family that the node lacks.
func (h *Host) stackOf(address netip.Addr) *stack {
	if i := slices.IndexFunc(h.stacks, func(s *stack) bool { return s.family == familyOf(address) }); i >= 0 {
		return h.stacks[i]
	}
	return nil
}

// change makes the changes that describe asks for in every family, in one step.
func (h *Host) change(describe func(*stack, *nftables.Conn) error) error {
	return h.rules.Do(func(c *nftables.Conn) (err error) {
		for _, s := range h.stacks {
			err = errors.Join(err, describe(s, c))
		}
		return err
	})
}

func ofEach[T any](h *Host, get func(*stack) T) (all []T) {
	for _, s := range h.stacks {
		all = append(all, get(s))
	}
	return all
}

// NodeRanges returns the addresses of this node's Pods, in each family.
func (h *Host) NodeRanges() []netip.Prefix {
	return ofEach(h, func(s *stack) netip.Prefix { return s.Node })
}

// Gateways returns the host's own addresses that only it and the cluster can reach.
func (h *Host) Gateways() []netip.Addr {
	return ofEach(h, func(s *stack) netip.Addr { return s.gateway })
}

// Addresses returns the node's, which are its gateways where it has no other.
func (h *Host) Addresses() []netip.Addr {
	return ofEach(h, func(s *stack) netip.Addr { return cmp.Or(s.Address, s.gateway) })
}

// Close leaves the network working.
func (h *Host) Close() error {
	for _, stop := range h.stops {
		stop()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rules.Close()
}

// Remove undoes Open and every Connect, however far they got. Only Dir and ID matter. It
// keeps the record of the node's range, for the next Open.
func Remove(config Config) (err error) {
	if err := config.checkID(); err != nil {
		return err
	}
	unlock, err := lockHost()
	if err != nil {
		return err
	}
	defer unlock()
	found, err := survey()
	if err != nil {
		return err
	}
	var f nft.Conn
	defer func() { err = errors.Join(err, f.Close()) }()
	// A damaged record must not stop the rest: the kernel knows what matters.
	recorded, _ := readRecord(config, found)
	if !found.hasOtherCluster(config) {
		if err := restoreForwarding(&f, recorded.Opened, found.links); err != nil {
			return err
		}
	}
	if err := deleteRoutes(config, func(netlink.Route) bool { return true }); err != nil {
		return err
	}
	for _, link := range found.links {
		if name := link.Attrs().Name; strings.HasPrefix(name, config.linkPrefix()) {
			if err := deleteLink(name); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(f.Delete(config.table(ipv4), config.table(ipv6)), leaveDocker(&f, config)); err != nil || found.link(config.gatewayLink()) == nil {
		return err
	}
	for _, nodeRange := range recorded.NodeRanges {
		err = errors.Join(err, forgetFlows(familyOf(nodeRange.Addr()), func(flow *netlink.ConntrackFlow) bool { return touches(flow, nodeRange) }))
	}
	return err
}

func (c Config) checkID() error {
	if !regexp.MustCompile(`^[0-9a-f]{1,8}$`).MatchString(c.ID) {
		return fmt.Errorf("the cluster's ID %q is not 1 to 8 hex digits", c.ID)
	}
	return nil
}

func (c Config) linkPrefix() string  { return namePrefix + c.ID + "-" }
func (c Config) gatewayLink() string { return c.linkPrefix() + gatewaySuffix }

func (c Config) table(f family) *nftables.Table {
	return &nftables.Table{Family: f.tables, Name: namePrefix + "-" + c.ID}
}

// lockHost makes clusters take turns at what they share. The lock is on the network
// namespace itself, so it has the right scope and leaves no file.
func lockHost() (unlock func(), err error) {
	const path, pause, tries = "/proc/thread-self/ns/net", 2 * time.Millisecond, 15000
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	for range tries {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			break
		}
		time.Sleep(pause) //nolint:forbidigo // it waits for another process
	}
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("another process has kept the host's network locked (%w): find it with lslocks and end it", err)
	}
	return func() {
		// A child that is being started shares the file, so closing is not enough.
		_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
		_ = file.Close()
	}, nil
}

// explain turns the kernel's refusal into one line with a cure.
func explain(err error, action, modules string) error {
	var errno unix.Errno
	switch {
	case !errors.As(err, &errno):
		return fmt.Errorf("cannot %s: %w", action, err)
	case errors.Is(errno, os.ErrPermission):
		return fmt.Errorf("cannot %s (%w): run as root, and in a container with CAP_NET_ADMIN", action, errno)
	case nft.Lacking(errno):
		return fmt.Errorf("cannot %s (%w): load, or use a kernel with, %s", action, errno, modules)
	}
	return fmt.Errorf("cannot %s: %w", action, errno)
}

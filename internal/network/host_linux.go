package network

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// namePrefix starts the name of every cluster's links and tables.
const namePrefix = "proa"

// Host is a cluster's network on this host. Its methods may be called from any goroutine.
type Host struct {
	config    Config
	nodeRange netip.Prefix
	mtu       int
	addresses *addressBook
	// foreignGateway is the gateway of a Foreign host, which lies outside nodeRange.
	foreignGateway netip.Addr
	// stopFollowing ends followLinks.
	stopFollowing func()

	mu       sync.Mutex // guards the rest
	firewall firewall
	// foreignPods has the addresses that SetPods was last given.
	foreignPods []netip.Addr
	peers       []Peer
	held        Services
	// sizes counts the held frontends by their number of endpoints.
	sizes map[int]int
	// ruled holds the sizes that have a rule.
	ruled map[int]bool
}

// Open sets the host up for a cluster, or takes over what an earlier Open left running.
func Open(config Config) (*Host, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	unlock, err := lockHost()
	if err != nil {
		return nil, err
	}
	h := &Host{config: config, stopFollowing: func() {}}
	err = h.setUp()
	unlock()
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *Host) setUp() error {
	if h.config.Foreign {
		return h.setUpForeign()
	}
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
	if h.nodeRange, err = chooseRange(h.config, recorded.NodeRange, found); err != nil {
		return err
	}
	recorded.NodeRange, h.mtu = h.nodeRange, h.config.podMTU(found)
	if h.addresses, err = openAddressBook(h.config, found.links); err != nil {
		return err
	}
	// Rules come first, so that no address is ever reachable without them.
	if err := h.firewall.change(h.declareTable); err != nil {
		return explain(err, "make an nftables table", "nf_tables, nft_chain_nat, nft_ct, nft_fib_ipv4, nft_masq, nft_nat and nft_reject_ipv4")
	}
	if err := h.openLinks(recorded, found); err != nil {
		return err
	}
	return h.addGateway(found)
}

// NodeRange returns the addresses of this node's Pods.
func (h *Host) NodeRange() netip.Prefix { return h.nodeRange }

// Gateway returns the host's own address, which only it and its Pods can reach.
func (h *Host) Gateway() netip.Addr { return cmp.Or(h.foreignGateway, h.nodeRange.Addr().Next()) }

// Close leaves the network working.
func (h *Host) Close() error {
	h.stopFollowing()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.firewall.close()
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
	var f firewall
	defer func() { err = errors.Join(err, f.close()) }()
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
	if err := f.deleteTable(config.table()); err != nil {
		return err
	}
	if recorded.NodeRange.IsValid() && found.link(config.gatewayLink()) != nil {
		return forgetFlows(func(flow *netlink.ConntrackFlow) bool { return touches(flow, recorded.NodeRange) })
	}
	return nil
}

func (c Config) checkID() error {
	if !regexp.MustCompile(`^[0-9a-f]{1,8}$`).MatchString(c.ID) {
		return fmt.Errorf("the cluster's ID %q is not 1 to 8 hex digits", c.ID)
	}
	return nil
}

func (c Config) check() error {
	switch {
	case !c.PodRange.Addr().Is4() || c.PodRange.Bits() > nodeBits:
		return fmt.Errorf("the Pod range %s is not an IPv4 range of /%d or more", c.PodRange, nodeBits)
	case !c.ServiceRange.Addr().Is4() || c.ServiceRange.Overlaps(c.PodRange):
		return fmt.Errorf("the Service range %s is not an IPv4 range apart from the Pod range %s", c.ServiceRange, c.PodRange)
	case !c.ServiceRange.Contains(c.DNSAddress):
		return fmt.Errorf("the DNS address %s is outside the Service range %s", c.DNSAddress, c.ServiceRange)
	}
	return c.checkID()
}

func (c Config) linkPrefix() string  { return namePrefix + c.ID + "-" }
func (c Config) gatewayLink() string { return c.linkPrefix() + gatewaySuffix }

func (c Config) table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: namePrefix + "-" + c.ID}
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
	case unsupported(errno):
		return fmt.Errorf("cannot %s (%w): load, or use a kernel with, %s", action, errno, modules)
	}
	return fmt.Errorf("cannot %s: %w", action, errno)
}

// unsupported reports whether the kernel lacks a feature, or the object asked for.
func unsupported(err error) bool {
	return errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EPROTONOSUPPORT) ||
		errors.Is(err, unix.EAFNOSUPPORT) || errors.Is(err, unix.ENOENT)
}

package hostnode

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/peers"
	"github.com/proa-project/proa/internal/network/proxy"
	"github.com/proa-project/proa/internal/simulator"
)

// The sites of a placement.
const hub, spoke, machine = network.Hub, network.Spoke, network.Machine

// placement says how a machine joins the cluster's network.
type placement struct {
	site network.Site
	// address is the machine's own. It is the zero value for that of the default route.
	address netip.Addr
	// ranges are those that the cluster has given the node. Without any it takes the first that are free on the host.
	ranges []netip.Prefix
	// overlay is "auto", "routes" or "vxlan", between machines.
	overlay string
	// exposed opens node ports and load balancers to other machines.
	exposed bool
	// cniDir, if set, holds a CNI configuration that takes the place of the built-in links. Its plugins are in cniBinDir.
	cniDir, cniBinDir string
	// cri leaves the linking of Pods, and their host ports, to a CRI runtime.
	cri bool
}

func (p placement) foreign() bool { return p.cri || p.cniDir != "" }

// hubRanges are where the nodes of one machine may get their addresses, by family.
var hubRanges = [][]netip.Prefix{
	{netip.MustParsePrefix("10.243.0.0/16"), netip.MustParsePrefix("172.30.0.0/16"), netip.MustParsePrefix("192.168.192.0/18")},
	{netip.MustParsePrefix("fd00:10:243::/56"), netip.MustParsePrefix("fd70:726f:6100::/56")},
}

// openNetwork keeps a hub's records apart from a node's.
func openNetwork(c *plane, dir *datadir.Dir, place placement) (*network.Host, error) {
	if place.address.IsValid() {
		trial, err := net.ListenUDP("udp4", &net.UDPAddr{IP: place.address.AsSlice()})
		if err != nil {
			return nil, fmt.Errorf("--node-ip: %v is not an address of this machine", place.address)
		}
		_ = trial.Close() // It has sent nothing.
	}
	config := network.Config{
		Dir: dir.Path(datadir.Network), ID: dir.ID, Log: c.Log, Foreign: place.foreign(),
		Site: place.site, Overlay: place.overlay, Exposed: place.exposed, NoProxy: !c.Enabled(cluster.Proxy),
	}
	for i, pods := range c.Plan.Pods {
		ofFamily := func(ranges []netip.Prefix) netip.Prefix {
			if i := slices.IndexFunc(ranges, func(r netip.Prefix) bool { return r.Addr().Is4() == pods.Addr().Is4() }); i >= 0 {
				return ranges[i]
			}
			return netip.Prefix{}
		}
		family := network.Ranges{Pods: pods, Services: c.Plan.Services[i], Balancers: ofFamily(c.Plan.Balancers), Node: ofFamily(place.ranges)}
		if family.Address = Address(place.address); i > 0 {
			family.Address = sourceTo("[2001:db8::1]:9")
		}
		if place.site == hub {
			free := slices.DeleteFunc(slices.Clone(hubRanges[i]), func(r netip.Prefix) bool {
				return slices.ContainsFunc(slices.Concat(c.Plan.Pods, c.Plan.Services, c.Plan.Balancers), r.Overlaps)
			})
			if len(free) == 0 {
				return nil, fmt.Errorf("the nodes of one machine get their addresses from one of %v: keep the cluster's ranges clear of it", hubRanges[i])
			}
			config.Dir, family.Pods, family.Spare = dir.Path(datadir.Hub), free[0], free[1:]
		}
		// A Node that is older than its cluster's second family has no range in it.
		if len(place.ranges) == 0 || family.Node.IsValid() {
			config.Families = append(config.Families, family)
		}
	}
	return network.Open(config)
}

// runNetwork starts the components that keep the kernel in step. A hub has no name.
func runNetwork(c *plane, host *network.Host, name string, place placement) io.Closer {
	if place.site == hub || place.site == machine {
		c.Run("peers", peers.Component(host, name, c.Plan.Pods))
	}
	health := new(proxy.Health)
	c.Run("proxy", proxy.Component(proxy.Config{
		// A connection to a simulated Pod would follow the default route, to whoever really has that address.
		Place:  proxy.Place{Node: name, Addresses: host.Addresses(), Gateways: host.Gateways(), Simulated: simulator.Owns, DNS: ownDNS(c, host, place)},
		Kernel: host, Health: health, Services: c.Enabled(cluster.Proxy), HostPorts: place.site != hub && !place.cri,
	}))
	return health
}

func removeNetwork(dir, id string, log *slog.Logger) error {
	return errors.Join(network.Remove(network.Config{Dir: dir, ID: id, Log: log}), os.RemoveAll(filepath.Join(dir, dnsJournal)))
}

// RangeTaken reports whether this host has a route into a range.
func RangeTaken(want netip.Prefix) bool { return network.Taken(want) }

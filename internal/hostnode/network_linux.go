package hostnode

import (
	"cmp"
	"log/slog"
	"net/netip"

	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/peers"
	"github.com/proa-project/proa/internal/network/proxy"
	"github.com/proa-project/proa/internal/node"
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
	// foreign leaves the linking of Pods to a CRI runtime.
	foreign bool
}

// openNetwork keeps a hub's records apart from a node's.
func openNetwork(c *plane, dir *datadir.Dir, place placement) (*network.Host, error) {
	config := network.Config{
		Dir: dir.Path(datadir.Network), ID: dir.ID, Log: c.Log, Foreign: place.foreign,
		Site: place.site, Address: Address(place.address), Overlay: place.overlay,
		PodRange: c.Plan.Pods[0], ServiceRange: c.Plan.Services[0], DNSAddress: c.Plan.DNS(),
	}
	if place.site == hub {
		config.Dir, config.PodRange = dir.Path(datadir.Hub), netip.MustParsePrefix("10.243.0.0/16")
	} else if len(place.ranges) > 0 {
		config.PodRange = place.ranges[0]
	}
	return network.Open(config)
}

// runNetwork starts the components that keep the kernel in step. A hub has no name.
func runNetwork(c *plane, host *network.Host, name string, place placement) {
	if place.site == hub || place.site == machine {
		c.Run("peers", peers.Component(host, name, c.Plan.Pods))
	}
	if c.Enabled(cluster.Proxy) {
		c.Run("proxy", proxy.Component(realEndpoints{host}, name))
	}
}

// describeNetwork tells the agent its addresses.
func describeNetwork(config *node.Config, host *network.Host, place placement) {
	config.Address, config.PodRange = cmp.Or(Address(place.address), host.Gateway()), host.NodeRange()
}

func removeNetwork(dir, id string, log *slog.Logger) error {
	return network.Remove(network.Config{Dir: dir, ID: id, Log: log})
}

// RangeTaken reports whether this host has a route into a range.
func RangeTaken(want netip.Prefix) bool { return network.Taken(want) }

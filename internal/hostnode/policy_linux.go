package hostnode

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network/policy"
	"github.com/proa-project/proa/internal/runtime"
)

// guard starts to enforce NetworkPolicy, and returns the runtime that the agent is to use.
func (n *Node) guard(dir *datadir.Dir, place placement) (_ runtime.Runtime, err error) {
	c := n.cluster
	if !c.Enabled(cluster.Policy) {
		return n.runtime, removeGuard(dir)
	}
	rules := policy.TableConfig{ID: dir.ID, Foreign: place.foreign(), Log: c.Log}
	if place.site == machine {
		rules.Pods = c.Plan.Pods[0]
	}
	if place.site == spoke {
		if rules.Trusted, err = hubAddresses(); err != nil {
			return nil, err
		}
	}
	table := policy.NewTable(rules)
	config := policy.Config{Node: dir.NodeName, Kernel: table, DNS: c.Enabled(cluster.DNS)}
	if c.Enabled(cluster.Proxy) {
		config.OwnDNS = ownDNS(c, n.network, place)
	}
	if c.CatchUp != nil {
		config.CatchUp = func(ctx context.Context, namespace string) error {
			return c.CatchUp(ctx, client.ResourceOf[*networkingv1.NetworkPolicy](), client.Scope{Namespace: namespace})
		}
	}
	enforcer := policy.NewEnforcer(config)
	n.opened = append(n.opened, table)
	c.Run("network-policy", enforcer.Component)
	return enforcer.Guard(n.runtime), nil
}

// hubAddresses returns where a spoke's default routes lead.
func hubAddresses() (found []netip.Addr, err error) {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("read the default routes: %w", err)
	}
	for _, route := range routes {
		if address, ok := netip.AddrFromSlice(route.Gw); ok && route.Dst.IP.IsUnspecified() {
			found = append(found, address.Unmap())
		}
	}
	return found, nil
}

// removeGuard undoes guard for a node that is not running.
func removeGuard(dir *datadir.Dir) error {
	return policy.NewTable(policy.TableConfig{ID: dir.ID}).Remove()
}

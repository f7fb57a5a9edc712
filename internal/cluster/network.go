package cluster

import (
	"net/netip"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/controller/loadbalancer"
	"github.com/proa-project/proa/internal/election"
	"github.com/proa-project/proa/internal/network/builtin"
	"github.com/proa-project/proa/internal/simulator"
)

// Exposure says where load balancers answer when the Plan has no range for them.
type Exposure struct {
	// Host, if set, stands for all the nodes.
	Host netip.Addr
	// Reserved holds the TCP ports that the cluster itself needs there.
	Reserved []int32
	// RealNodes leaves out the simulated ones.
	RealNodes bool
}

// runNetworkParts starts those that need no kernel.
func (c *Cluster) runNetworkParts() {
	if !c.Enabled(Balancer) || !c.Enabled(Controllers) {
		return
	}
	c.Lead("service-lb-controller", auth.Controller("service-controller"), "proa-load-balancer", loadbalancer.Component(loadbalancer.Config{
		Pool: c.Plan.Balancers, Host: c.Exposure.Host, Reserved: c.Exposure.Reserved,
		Reachable: func(address netip.Addr) bool { return !c.Exposure.RealNodes || !simulator.Owns(address) },
	}))
}

// PublishAPI keeps the Service default/kubernetes, leading to where Pods reach the API. That
// is the zero value if they cannot.
func (c *Cluster) PublishAPI(endpoint netip.AddrPort) {
	service := builtin.API(c.Plan.API(), endpoint)
	if c.Peer != nil && endpoint.IsValid() {
		c.Run("presence", auth.Server, "kube-apiserver", election.Attend(c.Peer.Name, endpoint, c.Peer.leaseDuration()))
		service.Others = election.CallRoll
	}
	c.Lead("kubernetes-service", auth.Server, "kube-apiserver", builtin.Component(service))
}

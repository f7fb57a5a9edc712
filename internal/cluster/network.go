package cluster

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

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
		if found, _ := c.API.Reader().Get(corev1.Resource("services"), builtin.APIKey).(*corev1.Service); found != nil && len(found.Spec.Ports) > 0 &&
			found.Spec.Ports[0].TargetPort.IntVal != int32(endpoint.Port()) && found.Spec.Ports[0].TargetPort.IntVal != found.Spec.Ports[0].Port {
			c.Log.Warn("the cluster's servers have had another --port: nodes and Pods turn only to those with the leader's", "theirs", found.Spec.Ports[0].TargetPort.IntVal, "own", endpoint.Port())
		}
		c.Run("presence", auth.Server, "kube-apiserver", election.Attend(c.Peer.Name, endpoint, c.Peer.leaseDuration()))
		service.Others = election.CallRoll
	}
	c.Lead("kubernetes-service", auth.Server, "kube-apiserver", builtin.Component(service))
}

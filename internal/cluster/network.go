package cluster

import (
	"net/netip"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/network/builtin"
)

// runNetworkParts starts those that need no kernel.
func (c *Cluster) runNetworkParts() {}

// PublishAPI keeps the Service default/kubernetes, leading to where Pods reach the API. That
// is the zero value if they cannot.
func (c *Cluster) PublishAPI(endpoint netip.AddrPort) {
	c.Run("kubernetes-service", auth.Server, "kube-apiserver", builtin.Component(builtin.API(c.Plan.API(), endpoint)))
}

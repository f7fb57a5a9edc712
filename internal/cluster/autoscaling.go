package cluster

import (
	"cmp"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/client/local"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/controller/vertical"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/vpa"
)

func (c *Cluster) scaling(user *auth.User) (client.ScaleReader, metrics.Source) {
	return local.New(c.API, user, "").Scale, metrics.Source{Collector: c.usage, Aggregator: c.aggregator, User: user}
}

func (c *Cluster) sizesPods() bool { return c.Enabled(Vertical) && c.Enabled(Controllers) }

func (c *Cluster) addOnAdmission() admission.Plugin {
	if !c.sizesPods() {
		return admission.Plugin{}
	}
	return vpa.Plugin
}

func (c *Cluster) runVertical() {
	if user := auth.Controller(Vertical); c.sizesPods() {
		c.Run(Vertical, user, "proa-vertical-autoscaler", vertical.Component(c.scaling(user)))
	}
}

const nodeAutoscaler = "node-autoscaler"

// StopScalingNodes must come before the machine stops its nodes.
func (c *Cluster) StopScalingNodes() { c.Loop.Stop(nodeAutoscaler) }

// ScaleNodes starts the node autoscaler, if there are pools. machine provides those that are real.
func (c *Cluster) ScaleNodes(pools []nodepool.Pool, machine nodepool.Provider) {
	if len(pools) > 0 {
		allocatable := cmp.Or(c.NodeSettings, kubeletconfig.Default()).Allocatable
		c.Run(nodeAutoscaler, auth.Controller(nodeAutoscaler), "proa-node-autoscaler", nodepool.Component(nodepool.Config{Pools: pools, Machine: machine, Allocatable: allocatable}))
	}
}

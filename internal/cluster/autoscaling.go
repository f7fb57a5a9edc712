package cluster

import (
	"context"
	"slices"

	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"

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
		c.Lead(Vertical, user, "proa-vertical-autoscaler", vertical.Component(c.scaling(user)))
	}
}

const nodeAutoscaler = "node-autoscaler"

// StopScalingNodes must come before the machine stops its nodes.
func (c *Cluster) StopScalingNodes() { c.Loop.Stop(nodeAutoscaler) }

// ScaleNodes starts the node autoscaler, if there are pools. machine provides those that are real.
// It returns the nodes that are about to be there, of the pools that begin with this start.
func (c *Cluster) ScaleNodes(ctx context.Context, pools []nodepool.Pool, machine nodepool.Machine) (first []string, err error) {
	var writes []client.Write
	begun := map[string]bool{}
	for _, node := range c.API.Reader().List(corev1.Resource("nodes"), object.Query{}) {
		// Another server may be in the middle of that drain.
		anothers := c.Peer != nil && slices.ContainsFunc(pools, func(pool nodepool.Pool) bool { return pool.Name == node.GetLabels()[nodepool.Label] })
		if spared := nodepool.Spared(node.(*corev1.Node)); spared != nil && !anothers {
			writes = append(writes, client.Update(spared))
		}
		begun[node.GetLabels()[nodepool.Label]] = true
	}
	if err := c.tidy(ctx, writes); err != nil || len(pools) == 0 {
		return nil, err
	}
	for _, pool := range pools {
		if pool.Command == "" && !begun[pool.Name] {
			first = append(first, pool.First()...)
		}
	}
	config := nodepool.Config{Pools: pools, Machine: machine, Allocatable: cmp.Or(c.NodeSettings, kubeletconfig.Default()).Allocatable}
	c.Lead(nodeAutoscaler, auth.Controller(nodeAutoscaler), "proa-node-autoscaler", nodepool.Component(config))
	return first, nil
}

package proatest

import (
	"time"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/simulator"
)

const defaultNodes = 3

// Option changes how a cluster starts.
type Option func(*choices)

type choices struct {
	nodes    []proa.NodeGroup
	pools    []nodepool.Pool
	frozenAt *time.Time
	seed     uint64
	paused   []string
	flags    []string
}

func (c choices) groups() []simulator.Group {
	if c.nodes == nil && c.pools == nil {
		return []simulator.Group{{Count: defaultNodes}}
	}
	groups := make([]simulator.Group, len(c.nodes))
	for i, group := range c.nodes {
		groups[i] = simulator.Group(group)
	}
	return groups
}

// Nodes gives the cluster these nodes in place of the usual three. With no groups it has none.
func Nodes(groups ...proa.NodeGroup) Option {
	return func(c *choices) { c.nodes = append(append([]proa.NodeGroup{}, c.nodes...), groups...) }
}

// NodePools gives the cluster simulated nodes that come and go, in place of the usual three.
func NodePools(pools ...proa.NodePool) Option {
	return func(c *choices) {
		for _, p := range pools {
			c.pools = append(c.pools, nodepool.Pool{Group: simulator.Group(p.NodeGroup), Max: p.Max, Boot: p.Boot, Linger: p.Linger, Real: p.Real, Command: p.Command})
		}
	}
}

// Frozen starts the clock at a time, and lets only Advance move it. While nothing writes
// through RESTConfig, a test then has the same history on every run, names and UIDs included.
func Frozen(at time.Time) Option { return func(c *choices) { c.frozenAt = &at } }

// Seed chooses the order in which controllers take turns, and the names that they generate.
// It is 1 by default. One history on every run takes [Frozen] too.
func Seed(seed uint64) Option { return func(c *choices) { c.seed = seed } }

// Paused stops controllers as soon as the cluster is ready. See [Cluster.Pause].
func Paused(controllers ...string) Option {
	return func(c *choices) { c.paused = append(c.paused, controllers...) }
}

// APIServerFlags is the same as that field of [proa.Options].
func APIServerFlags(flags ...string) Option {
	return func(c *choices) { c.flags = append(c.flags, flags...) }
}

package proa

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"net/netip"
	"os"
	"slices"

	"github.com/moby/sys/atomicwriter"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/network/netflags"
	"github.com/proa-project/proa/internal/store/etcd"
)

// plan completes what the flags say with what a stored cluster had. Its objects hold addresses,
// so of its ranges and domain only a second family can be added.
func (c *Cluster) plan(ctx context.Context, flags netflags.Cluster, options Options) (addressing.Plan, error) {
	before, stored := addressing.Default(), false
	if c.dir != nil && !options.InMemory {
		place := c.dir.Path(datadir.Addresses)
		data, err := os.ReadFile(place)
		if c.etcd != nil {
			place = c.etcd.String()
			data, err = c.etcd.Read(ctx, etcd.Addresses)
		}
		if stored = err == nil && data != nil; stored {
			err = json.Unmarshal(data, &before)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return before, fmt.Errorf("%s: %w", place, err)
		}
	}
	plan := flags.Plan.Over(before)
	extends := func(now, was []netip.Prefix) bool { return len(now) >= len(was) && slices.Equal(now[:len(was)], was) }
	if stored && (!extends(plan.Pods, before.Pods) || !extends(plan.Services, before.Services) || plan.Domain != before.Domain) {
		return plan, fmt.Errorf("the cluster in %s has Pods in %v, Services in %v and the domain %s, which cannot change: leave out those flags, or start afresh after `proa down --purge`",
			c.dir.Root, before.Pods, before.Services, before.Domain)
	}
	if len(plan.Balancers) == 0 && !flags.Exposed {
		plan.Balancers = c.balancers(plan, options.Nodes > 0)
	}
	return plan, plan.Check()
}

// balancers returns the default pool. A cluster on the host's network takes a part of it, so that
// the host can tell the load balancers of two clusters apart.
func (c *Cluster) balancers(plan addressing.Plan, onHost bool) []netip.Prefix {
	pool := append(addressing.Default().Balancers, netip.MustParsePrefix("fd00:10:97::/112"))[:min(len(plan.Services), 2)]
	if onHost {
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(c.dir.ID)) // it never fails
		for i, whole := range pool {
			bytes := whole.Addr().AsSlice()
			bytes[len(bytes)-2] = byte(hash.Sum32())
			part, _ := netip.AddrFromSlice(bytes)
			pool[i] = netip.PrefixFrom(part, whole.Bits()+8)
		}
	}
	return slices.DeleteFunc(pool, func(r netip.Prefix) bool {
		return slices.ContainsFunc(slices.Concat(plan.Pods, plan.Services), r.Overlaps)
	})
}

// lasting returns the part of a plan that a cluster keeps for life.
func lasting(plan addressing.Plan) []byte {
	plan.Balancers = nil
	text, _ := json.Marshal(plan) // ranges and a name always encode
	return text
}

// recordPlan is for a start that has succeeded, so that a range that the host refused is not remembered.
func (c *Cluster) recordPlan(ctx context.Context) error {
	data := lasting(c.ranges)
	if old, _ := os.ReadFile(c.dir.Path(datadir.Addresses)); slices.Equal(old, data) {
		return nil
	}
	if c.etcd != nil {
		if err := c.etcd.Write(ctx, etcd.Addresses, data); err != nil {
			return err
		}
	}
	return atomicwriter.WriteFile(c.dir.Path(datadir.Addresses), data, 0o600)
}

// Package noderanges gives each node its share of the Pods' addresses.
package noderanges

import (
	"context"
	"iter"
	"math/big"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/object"
)

// retryInterval is how often a node without room is tried again, since no event tells of a range that the host frees.
const retryInterval = time.Minute

// Config says what there is to give, and to whom.
type Config struct {
	Pods []netip.Prefix
	// Taken reports whether something outside the cluster uses a range. It may do I/O.
	Taken func(netip.Prefix) bool
	// Exempt reports whether a node has ranges of another kind.
	Exempt func(*corev1.Node) bool
}

// Component serves one node at a time, so that no two are offered the same range.
func Component(config Config) loop.Component {
	return func(env *loop.Env) {
		a := &allocator{Config: config, env: env}
		a.queue = loop.NewQueue(env, a.decide)
		loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
			if node == nil || old == nil && a.lacks(node) {
				a.queue.Add(struct{}{})
			}
		})
	}
}

type allocator struct {
	Config
	env   *loop.Env
	queue *loop.Queue[struct{}]
	// free is what the last search found for the next node.
	free []string
}

func (a *allocator) lacks(node *corev1.Node) bool {
	return len(node.Spec.PodCIDRs) == 0 && !a.Exempt(node)
}

func (a *allocator) decide(struct{}) loop.Plan {
	nodes := client.List[*corev1.Node](a.env, object.Query{})
	i := slices.IndexFunc(nodes, a.lacks)
	free := a.free
	if a.free = nil; i < 0 {
		return loop.Plan{}
	}
	again := func(client.Result) { a.queue.Add(struct{}{}) }
	if free != nil {
		given := object.Shallow(nodes[i])
		given.Spec.PodCIDR, given.Spec.PodCIDRs = free[0], free
		return loop.Do(loop.Write(client.Update(given)).Done(func(result client.Result) {
			if result.Err == nil {
				again(result)
			}
		}))
	}

	var used []netip.Prefix
	for _, node := range nodes {
		for _, text := range node.Spec.PodCIDRs {
			if held, err := netip.ParsePrefix(text); err == nil && !a.Exempt(node) {
				used = append(used, held)
			}
		}
	}
	return loop.Plan{WakeAt: a.env.Now().Add(retryInterval)}.Then(loop.Effect(func(context.Context) error {
		free = a.search(used)
		return nil
	}).Done(func(result client.Result) {
		if a.free = free; free != nil {
			again(result)
			return
		}
		a.env.Record(loop.Warning(nodes[i], "CIDRNotAvailable", "No range of %v is left for the node's Pods", a.Pods))
	}))
}

// search returns the first free range of each family, or nil if one has none.
func (a *allocator) search(used []netip.Prefix) (found []string) {
	for _, whole := range a.Pods {
		for part := range parts(whole) {
			if !slices.ContainsFunc(used, part.Overlaps) && !a.Taken(part) {
				found = append(found, part.String())
				break
			}
		}
	}
	if len(found) < len(a.Pods) {
		return nil
	}
	return found
}

// parts yields the node-sized ranges within one, but no more than a cluster could have nodes.
func parts(whole netip.Prefix) iter.Seq[netip.Prefix] {
	const mostBits = 16
	bits := addressing.NodeBits6
	if whole.Addr().Is4() {
		bits = addressing.NodeBits4
	}
	return func(yield func(netip.Prefix) bool) {
		bytes := whole.Addr().AsSlice()
		next, step := new(big.Int).SetBytes(bytes), new(big.Int).Lsh(big.NewInt(1), uint(len(bytes)*8-bits))
		for range 1 << min(bits-whole.Bits(), mostBits) {
			address, _ := netip.AddrFromSlice(next.FillBytes(bytes))
			if next.Add(next, step); !yield(netip.PrefixFrom(address, bits)) {
				return
			}
		}
	}
}

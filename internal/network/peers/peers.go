// Package peers tells a node's kernel where the Pods of the other nodes are.
package peers

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network"
)

// Kernel routes to peers. A *network.Host is one.
type Kernel interface {
	SetPeers(all []network.Peer) error
}

// Component follows all Nodes but the named one. Only ranges within pods count, so that no
// Node can draw other traffic to itself.
func Component(kernel Kernel, self string, pods []netip.Prefix) loop.Component {
	return func(env *loop.Env) {
		known := map[string]network.Peer{}
		queue := loop.NewQueue(env, func(string) loop.Plan {
			var all []network.Peer
			for _, name := range slices.Sorted(maps.Keys(known)) {
				all = append(all, known[name])
			}
			return loop.Do(loop.Effect(func(context.Context) error { return kernel.SetPeers(all) }))
		})
		queue.MaxBackOff = 10 * time.Second
		const key = "peers"
		queue.Add(key)
		loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
			name, peer := loop.Latest(old, node).Name, peerOf(node, pods)
			if was := known[name]; name == self || slices.Equal(was.Addresses, peer.Addresses) && slices.Equal(was.Ranges, peer.Ranges) {
				return
			}
			if known[name] = peer; len(peer.Addresses) == 0 {
				delete(known, name)
			}
			queue.Add(key)
		})
	}
}

// peerOf returns the zero value for a Node that lacks an IPv4 address or range.
func peerOf(node *corev1.Node, pods []netip.Prefix) (peer network.Peer) {
	if node == nil {
		return peer
	}
	for _, whole := range pods {
		for _, text := range node.Spec.PodCIDRs {
			if part, err := netip.ParsePrefix(text); err == nil && part.Bits() >= whole.Bits() && whole.Contains(part.Addr()) {
				peer.Ranges = append(peer.Ranges, part.Masked())
			}
		}
	}
	for _, whole := range pods {
		for _, a := range node.Status.Addresses {
			if address, _ := netip.ParseAddr(a.Address); a.Type == corev1.NodeInternalIP && address.IsGlobalUnicast() && address.Is4() == whole.Addr().Is4() {
				peer.Addresses = append(peer.Addresses, address)
				break
			}
		}
	}
	if len(peer.Ranges) > 0 && peer.Ranges[0].Addr().Is4() && len(peer.Addresses) > 0 && peer.Addresses[0].Is4() {
		return peer
	}
	return network.Peer{}
}

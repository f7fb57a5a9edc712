// Package network makes a Linux host a node of the cluster's network: it links Pods to the
// host, carries Service addresses to endpoints, and lets Pods reach the outside.
//
// All of it is kernel state that works on while Proa is away: a gateway link, a routed veth
// pair for each Pod, and an nftables table for each family. Several clusters can share a host.
package network

import (
	"log/slog"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

// DNSService is the Service that Pods ask for names.
var DNSService = object.Key{Namespace: metav1.NamespaceSystem, Name: "kube-dns"}

// Config describes one cluster's network on this host.
type Config struct {
	// Dir holds what the kernel cannot remember.
	Dir string
	// ID is up to eight hex digits that no other cluster on the host has.
	ID string
	// Families has IPv4, and then perhaps IPv6.
	Families []Ranges
	// Foreign leaves the linking of Pods to CNI plugins. SetPods then takes the place of
	// Connect and Disconnect.
	Foreign bool
	Site    Site
	// Overlay is "routes" or "vxlan" between Machines, or else routes to those that share a link.
	Overlay string
	// Exposed opens outer frontends to other machines.
	Exposed bool
	// NoProxy leaves the Service range to some other proxy.
	NoProxy bool
	Log     *slog.Logger
}

// Ranges holds the addresses of one family.
type Ranges struct {
	// Pods and Services are the whole cluster's. So is Balancers, which is optional.
	Pods, Services, Balancers netip.Prefix
	// Node is the part of Pods that this node must take. Without it, it takes the first that is free.
	Node netip.Prefix
	// Spare ranges stand in for Pods, in turn, if the host has no room there.
	Spare []netip.Prefix
	// Address, if there is one, is that by which other machines know this one.
	Address netip.Addr
}

// Site is how a host reaches the other nodes of its cluster.
type Site int

const (
	// Alone is a cluster's only node.
	Alone Site = iota
	// Hub has no Pods. Spokes hang on its links as Pods would, and it routes between them.
	Hub
	// Spoke leaves it to its Hub, which is its default route, to keep others out and to hide its Pods.
	Spoke
	// Machine is one of several, which reach each other's Pods by routes or through VXLAN.
	Machine
)

// Peer is another node. Both lists begin with IPv4, and may go on with IPv6.
type Peer struct {
	Addresses []netip.Addr
	// Ranges hold the addresses of its Pods.
	Ranges []netip.Prefix
}

// Frontend is a port at which a Service, or a Pod's host port, answers.
type Frontend struct {
	Protocol corev1.Protocol
	Address  netip.AddrPort
}

// Reach says who may use a frontend, and how they are served.
type Reach int

const (
	// Inner is for the node and its Pods.
	Inner Reach = iota
	// Relayed is an outer frontend: it is for others too. Endpoints see the node as the client.
	Relayed
	// Direct is an outer frontend that leads others to Local endpoints, which see who they are.
	Direct
)

// Target is where a frontend leads. With no endpoints it refuses connections.
type Target struct {
	Reach            Reach
	Endpoints, Local []netip.AddrPort
	// Silent drops the connections that find no endpoint.
	Silent bool
	// Affinity is how long a client stays with its endpoint after its last connection.
	Affinity time.Duration
	// Sources, if there are any, hold the only clients of an outer frontend.
	Sources []netip.Prefix
}

// Services gives the target of each frontend, or nil for one that is no more.
type Services map[Frontend]*Target

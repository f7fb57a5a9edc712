// Package network makes a Linux host a node of the cluster's network: it links Pods to the
// host, carries Service addresses to endpoints, and lets Pods reach the outside.
//
// All of it is kernel state that works on while Proa is away: a gateway link, a routed veth
// pair for each Pod, and an nftables table. Several clusters can share a host.
package network

import (
	"log/slog"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
)

// Config describes one cluster's network on this host.
type Config struct {
	// Dir holds what the kernel cannot remember.
	Dir string
	// ID is up to eight hex digits that no other cluster on the host has.
	ID string
	// PodRange is the whole cluster's, of which the node takes a /24.
	PodRange, ServiceRange netip.Prefix
	// DNSAddress lies in ServiceRange.
	DNSAddress netip.Addr
	// Foreign leaves the linking of Pods to a container runtime. SetPods then takes the place
	// of Connect and Disconnect.
	Foreign bool
	Site    Site
	// Address is the one by which other machines know a Machine.
	Address netip.Addr
	// Overlay is "routes" or "vxlan" between Machines, or else routes to those that share a link.
	Overlay string
	Log     *slog.Logger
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

// Peer is another node.
type Peer struct {
	Address netip.Addr
	// Ranges hold the addresses of its Pods, the IPv4 ones first.
	Ranges []netip.Prefix
}

// Frontend is one port of a Service's address.
type Frontend struct {
	Protocol corev1.Protocol
	Address  netip.AddrPort
}

// Services gives the endpoints among which each frontend's connections are shared. A
// frontend with none refuses them.
type Services map[Frontend][]netip.AddrPort

package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// node is what a Node offers, and what its Pods take.
type node struct {
	name string
	// object is nil while Pods name a Node that does not exist.
	object *corev1.Node
	// index is the node's place in Cluster.nodes.
	index int
	offer
	usage

	// residents go from the highest priority to the lowest.
	residents []*resident
	nominees  []*resident
}

// offer is the part of a Node that matters to scheduling.
type offer struct {
	labels      map[string]string
	cordoned    bool
	taints      []corev1.Taint
	allocatable compute
	maxPods     int64
	capacities  map[corev1.ResourceName]int64
	// images holds the size of each.
	images map[string]int64
}

func offerOf(n *corev1.Node) offer {
	if n == nil {
		return offer{}
	}
	allocatable := n.Status.Allocatable
	o := offer{
		labels: n.Labels, cordoned: n.Spec.Unschedulable, taints: n.Spec.Taints,
		allocatable: computeOf(allocatable), maxPods: allocatable.Pods().Value(), capacities: map[corev1.ResourceName]int64{},
	}
	for name, quantity := range allocatable {
		o.capacities[name] = scaled(quantity, 0)
	}
	for _, image := range n.Status.Images {
		if o.images == nil {
			o.images = map[string]int64{}
		}
		for _, name := range image.Names {
			o.images[name] = image.SizeBytes
		}
	}
	return o
}

// equal leaves out the images, which no filter reads.
func (o *offer) equal(other *offer) bool {
	return o.cordoned == other.cordoned && o.allocatable == other.allocatable &&
		maps.Equal(o.labels, other.labels) && maps.Equal(o.capacities, other.capacities) &&
		slices.EqualFunc(o.taints, other.taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value })
}

// usage is a sum of footprints.
type usage struct {
	pods               int64
	requested, nominal compute
	others             map[corev1.ResourceName]int64
	ports              []hostPort
}

func (u *usage) add(f *Footprint, sign int64) {
	u.pods += sign
	u.requested.add(f.requested, sign)
	u.nominal.add(f.nominal, sign)
	for _, other := range f.others {
		if u.others == nil {
			u.others = map[corev1.ResourceName]int64{}
		}
		u.others[other.name] += other.value * sign
	}
	for _, port := range f.ports {
		if sign > 0 {
			u.ports = append(u.ports, port)
		} else {
			u.ports = without(u.ports, port)
		}
	}
}

// below returns the Pods on the node whose priority is lower than the given one.
func (n *node) below(priority int32) []*resident {
	first := len(n.residents)
	for first > 0 && n.residents[first-1].priority < priority {
		first--
	}
	return n.residents[first:]
}

// topology is how a label divides the nodes into domains.
type topology struct {
	topologyKey
	// domains holds, for each node, the index of the first node of its domain, or nowhere.
	domains []int32
	// fine says that no two nodes share a domain.
	fine bool
}

type topologyKey struct {
	label string
	// perNode keeps nodes apart even if they have the same value.
	perNode bool
}

// nowhere is the domain of a node that lacks the label.
const nowhere = -1

// remembered bounds each of a Cluster's maps of work that can be done again.
const remembered = 512

func remember[K comparable, V any](memory map[K]*V, key K, work func() *V) *V {
	known := memory[key]
	if known == nil {
		if len(memory) == remembered {
			clear(memory)
		}
		known = work()
		memory[key] = known
	}
	return known
}

func (c *Cluster) topology(key topologyKey) *topology {
	return remember(c.topologies, key, func() *topology {
		t := &topology{topologyKey: key, domains: make([]int32, len(c.nodes)), fine: true}
		firsts := map[string]int32{}
		for i, n := range c.nodes {
			value, labelled := n.labels[key.label]
			switch first, shared := firsts[value]; {
			case !labelled:
				t.domains[i] = nowhere
			case shared && !key.perNode:
				t.domains[i], t.fine = first, false
			default:
				t.domains[i], firsts[value] = int32(i), int32(i)
			}
		}
		return t
	})
}

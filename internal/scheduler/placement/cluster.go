// Package placement decides where Pods go, and says why. It does no I/O and reads no clock:
// a Cluster is told of objects, live or from a snapshot, and is then asked about Pods.
//
// Filters and scores are plain functions of a Pod's needs, a node's sums, and a survey of the
// Pods that its rules speak of. Explain runs them on every node. Decide gets the same answer
// from a view, which keeps nodes that must fare alike together and follows changes one by one.
package placement

import (
	"maps"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is all that decisions rest on. It keeps the objects it is given and never changes
// them. It is for one goroutine, even when only asked.
type Cluster struct {
	random *rand.Rand

	byName map[string]*node
	// nodes lists those whose Node exists.
	nodes []*node
	// images lists the nodes that have each image.
	images     map[string][]*node
	namespaces map[string]labels.Set
	budgets    map[string]map[string]*budget
	siblings   siblings

	residents map[types.UID]*resident
	// priorities counts the placed Pods of each priority.
	priorities map[int32]int
	labelled   index[*resident]
	rules      rules

	// The rest is remembered work.
	precedents map[*corev1.Container]*precedent
	needs      map[string]*needs
	topologies map[topologyKey]*topology
	scopes     map[string]*scope
	views      []*view
}

// resident is a Pod that is placed on a node, or nominated for it. It is replaced and not
// changed, but for pod and startedAt, whose changes no view needs to hear of.
type resident struct {
	*needs
	pod         *corev1.Pod
	startedAt   int64
	node        *node
	nominee     bool
	terminating bool
}

// Change is a Pod's coming to a node, or leaving it.
type Change struct {
	*resident
	// sign is +1 or -1.
	sign int64
	// frees says that the Pod left room behind.
	frees bool
}

// Node names the node that changed.
func (c Change) Node() string { return c.node.name }

// Frees reports whether the change left room behind.
func (c Change) Frees() bool { return c.frees }

// NewCluster returns an empty Cluster, which breaks ties with random.
func NewCluster(random *rand.Rand) *Cluster {
	return &Cluster{
		random: random, byName: map[string]*node{}, images: map[string][]*node{}, namespaces: map[string]labels.Set{},
		budgets:   map[string]map[string]*budget{},
		siblings:  siblings{services: index[*corev1.Service]{}, controllers: map[controllerKey]*controller{}},
		residents: map[types.UID]*resident{}, priorities: map[int32]int{}, labelled: index[*resident]{},
		rules:      rules{byKey: map[string]*rule{}, bySlot: index[*rule]{}},
		precedents: map[*corev1.Container]*precedent{}, needs: map[string]*needs{},
		topologies: map[topologyKey]*topology{}, scopes: map[string]*scope{},
	}
}

func (c *Cluster) node(name string) *node {
	n := c.byName[name]
	if n == nil {
		n = &node{name: name}
		c.byName[name] = n
	}
	return n
}

// SetNode records a Node, or with nil its removal. It reports whether a filter could tell.
func (c *Cluster) SetNode(name string, obj *corev1.Node) bool {
	n := c.node(name)
	defer c.tidy(n)
	old := n.object
	if old == nil && obj == nil {
		return false
	}
	n.object = obj
	offered := offerOf(obj)
	matters := old == nil || obj == nil || !offered.equal(&n.offer)
	if !matters && maps.Equal(offered.images, n.images) {
		return false
	}
	if old == nil {
		n.index, c.nodes = len(c.nodes), append(c.nodes, n)
	} else if obj == nil {
		last := c.nodes[len(c.nodes)-1]
		c.nodes[n.index], last.index = last, n.index
		c.nodes = c.nodes[:len(c.nodes)-1]
	}
	c.moveImages(n, offered.images)
	n.offer, c.views = offered, nil
	clear(c.topologies)
	clear(c.scopes)
	return matters
}

func (c *Cluster) moveImages(n *node, now map[string]int64) {
	for image := range n.images {
		if _, stays := now[image]; stays {
			continue
		}
		if c.images[image] = without(c.images[image], n); len(c.images[image]) == 0 {
			delete(c.images, image)
		}
	}
	for image := range now {
		if _, had := n.images[image]; !had {
			c.images[image] = append(c.images[image], n)
		}
	}
}

func (c *Cluster) tidy(n *node) {
	if n.object == nil && len(n.residents)+len(n.nominees) == 0 {
		delete(c.byName, n.name)
	}
}

// SetNamespace records a Namespace, or with nil its removal. It reports whether its labels changed.
func (c *Cluster) SetNamespace(name string, obj *corev1.Namespace) bool {
	if old, known := c.namespaces[name]; known && obj != nil && maps.Equal(old, obj.Labels) {
		return false
	}
	if delete(c.namespaces, name); obj != nil {
		c.namespaces[name] = obj.Labels
	}
	c.views = nil
	return true
}

// SetBudget follows a change of a PodDisruptionBudget. Either side may be nil.
func (c *Cluster) SetBudget(old, obj *policyv1.PodDisruptionBudget) {
	if old != nil {
		if delete(c.budgets[old.Namespace], old.Name); len(c.budgets[old.Namespace]) == 0 {
			delete(c.budgets, old.Namespace)
		}
	}
	if obj != nil {
		if c.budgets[obj.Namespace] == nil {
			c.budgets[obj.Namespace] = map[string]*budget{}
		}
		c.budgets[obj.Namespace][obj.Name] = &budget{PodDisruptionBudget: obj}
	}
}

// Place counts a Pod as being on a node, in place of whatever was known of it. It is the step
// that reserves what a Decision chose, before the binding is written.
func (c *Cluster) Place(pod *corev1.Pod, node string) []Change { return c.settle(pod, node, false) }

// Nominate keeps room for a Pod on a node, against all but Pods of higher priority.
func (c *Cluster) Nominate(pod *corev1.Pod, node string) []Change { return c.settle(pod, node, true) }

// Remove undoes Place or Nominate.
func (c *Cluster) Remove(uid types.UID) []Change {
	r := c.residents[uid]
	if r == nil {
		return nil
	}
	c.leave(r)
	c.tidy(r.node)
	return []Change{{r, -1, true}}
}

func (c *Cluster) settle(pod *corev1.Pod, name string, nominee bool) []Change {
	old := c.residents[pod.UID]
	r := resident{pod: pod, startedAt: startOf(pod), node: c.node(name), nominee: nominee, terminating: pod.DeletionTimestamp != nil}
	if old != nil && SameNeeds(old.pod, pod) {
		r.needs = old.needs
	} else {
		r.needs = c.needsOf(pod)
	}
	var changes []Change
	if old != nil {
		stays := old.node == r.node && old.footprint.equal(&r.footprint)
		if stays && old.nominee == nominee && old.terminating == r.terminating &&
			old.rulesKey == r.rulesKey && maps.Equal(old.pod.Labels, pod.Labels) {
			old.pod, old.startedAt = pod, r.startedAt
			return nil
		}
		c.leave(old)
		defer c.tidy(old.node)
		changes = append(changes, Change{old, -1, !stays})
	}
	arrived := new(r)
	c.enter(arrived)
	return append(changes, Change{arrived, +1, false})
}

func (c *Cluster) enter(r *resident) {
	c.residents[r.pod.UID] = r
	c.rules.add(r)
	if n := r.node; r.nominee {
		n.nominees = append(n.nominees, r)
	} else {
		at, _ := slices.BinarySearchFunc(n.residents, r.priority, func(other *resident, priority int32) int {
			if other.priority >= priority {
				return -1
			}
			return 1
		})
		n.residents = slices.Insert(n.residents, at, r)
		n.add(&r.footprint, +1)
		c.priorities[r.priority]++
		for at := range slotsOf(r.pod) {
			c.labelled.add(r.pod.Namespace, at, r)
		}
	}
	c.tellViews(Change{resident: r, sign: +1})
}

func (c *Cluster) leave(r *resident) {
	delete(c.residents, r.pod.UID)
	c.rules.remove(r)
	if n := r.node; r.nominee {
		n.nominees = without(n.nominees, r)
	} else {
		n.residents = without(n.residents, r)
		n.add(&r.footprint, -1)
		count(c.priorities, r.priority, -1)
		for at := range slotsOf(r.pod) {
			c.labelled.remove(r.pod.Namespace, at, r)
		}
	}
	c.tellViews(Change{resident: r, sign: -1})
}

func without[T comparable](list []T, item T) []T {
	at := slices.Index(list, item)
	return slices.Delete(list, at, at+1)
}

// count adds to a sum, and keeps no zeros.
func count[K comparable, V int | int64](sums map[K]V, key K, by V) {
	if sum := sums[key] + by; sum == 0 {
		delete(sums, key)
	} else {
		sums[key] = sum
	}
}

package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Filter is upstream's name for a check that a node must pass.
type Filter string

// The filters.
const (
	NodeUnschedulable  Filter = "NodeUnschedulable"
	TaintToleration    Filter = "TaintToleration"
	NodeAffinity       Filter = "NodeAffinity"
	NodePorts          Filter = "NodePorts"
	NodeResourcesFit   Filter = "NodeResourcesFit"
	VolumeRestrictions Filter = "VolumeRestrictions"
	NodeVolumeLimits   Filter = "NodeVolumeLimits"
	VolumeBinding      Filter = "VolumeBinding"
	VolumeZone         Filter = "VolumeZone"
	DynamicResources   Filter = "DynamicResources"
	PodTopologySpread  Filter = "PodTopologySpread"
	InterPodAffinity   Filter = "InterPodAffinity"
)

// Rejection is one reason why a node cannot take a Pod.
type Rejection struct {
	Filter Filter
	// Reason is as FailedScheduling words it.
	Reason string
	// Hopeless says that evicting Pods would not help.
	Hopeless bool
	// Subject is the resource, the taint's key, the port's protocol or the topology key.
	Subject string
	// For a resource, in millicores, bytes or units, and for Pods in a domain, Wanted and Used
	// come to more than Limit. For a port, Wanted is its number.
	Wanted, Used, Limit int64
}

type filter func(*trial, *node)

// The filters come in three runs, by what they read. Their order decides which reason a node
// is counted under.
var (
	// fixedFilters read the Node alone.
	fixedFilters = []filter{filterCordon, filterTaints, filterNodeAffinity}
	// roomFilters also read the Pods on it.
	roomFilters = []filter{filterHostPorts, filterResources, filterDemand}
	// domainFilters read gauges, and of the node only its domains.
	domainFilters = []filter{filterSpread, filterPodAffinity}
)

// trial is the judging of nodes for one Pod.
type trial struct {
	*question
	*survey
	// thorough asks for all that is wrong with a node, and not only for the first filter's word.
	thorough   bool
	rejections []Rejection
}

func (t *trial) reject(r Rejection) { t.rejections = append(t.rejections, r) }

// run returns what speaks against a node. The result is good until the next run.
func (t *trial) run(n *node, runs ...[]filter) []Rejection {
	t.rejections = t.rejections[:0]
	for _, filters := range runs {
		for _, f := range filters {
			if f(t, n); len(t.rejections) > 0 && !t.thorough {
				return t.rejections
			}
		}
	}
	return t.rejections
}

// judge is run, for a node that must do both if the Pods nominated for it come and if they do not.
func (t *trial) judge(n *node, runs ...[]filter) []Rejection {
	if t.contested(n) {
		t.supposeNominees(n, +1)
		rejections := t.run(n, runs...)
		if t.supposeNominees(n, -1); len(rejections) > 0 {
			return rejections
		}
	}
	return t.run(n, runs...)
}

func (t *trial) yieldsTo(nominee *resident) bool { return nominee.priority >= t.priority }

func (t *trial) contested(n *node) bool { return slices.ContainsFunc(n.nominees, t.yieldsTo) }

func (t *trial) supposeNominees(n *node, sign int64) {
	for _, r := range n.nominees {
		if t.yieldsTo(r) {
			t.suppose(r, sign)
		}
	}
}

// suppose puts a Pod on its node or takes it off, as far as filters can tell. It must be undone.
func (t *trial) suppose(r *resident, sign int64) {
	if r.node.add(&r.footprint, sign); t.demand != nil {
		count(t.supposed.moved, r, sign)
	}
	for _, g := range t.filtering {
		g.count(r, sign)
	}
}

func hopeless(rejections []Rejection) bool {
	return slices.ContainsFunc(rejections, func(r Rejection) bool { return r.Hopeless })
}

func filterCordon(t *trial, n *node) {
	if n.cordoned && !t.tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		t.reject(Rejection{Filter: NodeUnschedulable, Reason: "node(s) were unschedulable", Hopeless: true})
	}
}

func filterTaints(t *trial, n *node) {
	if taint := t.barringTaint(n); taint != nil {
		reason := "node(s) had untolerated taint {" + taint.Key + ": " + taint.Value + "}"
		t.reject(Rejection{Filter: TaintToleration, Reason: reason, Hopeless: true, Subject: taint.Key})
	}
}

func filterNodeAffinity(t *trial, n *node) {
	if !t.selects(n) {
		t.reject(Rejection{Filter: NodeAffinity, Reason: "node(s) didn't match Pod's node affinity/selector", Hopeless: true})
	}
}

func filterHostPorts(t *trial, n *node) {
	for _, wanted := range t.footprint.ports {
		if slices.ContainsFunc(n.ports, wanted.collides) {
			const reason = "node(s) didn't have free ports for the requested pod ports"
			t.reject(Rejection{Filter: NodePorts, Reason: reason, Subject: string(wanted.protocol), Wanted: int64(wanted.port)})
			return
		}
	}
}

func filterResources(t *trial, n *node) {
	if n.pods >= n.maxPods {
		t.reject(Rejection{Filter: NodeResourcesFit, Reason: "Too many pods", Subject: "pods", Wanted: 1, Used: n.pods, Limit: n.maxPods})
	}
	check := func(name corev1.ResourceName, reason string, wanted, used, limit int64) {
		if wanted <= 0 || wanted <= limit-used {
			return
		}
		if reason == "" {
			reason = "Insufficient " + string(name)
		}
		t.reject(Rejection{NodeResourcesFit, reason, wanted > limit, string(name), wanted, used, limit})
	}
	f := &t.footprint
	check(corev1.ResourceCPU, "Insufficient cpu", f.requested.cpu, n.requested.cpu, n.allocatable.cpu)
	check(corev1.ResourceMemory, "Insufficient memory", f.requested.memory, n.requested.memory, n.allocatable.memory)
	for _, other := range f.others {
		check(other.name, "", other.value, n.others[other.name], n.capacities[other.name])
	}
}

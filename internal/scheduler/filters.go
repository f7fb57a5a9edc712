package scheduler

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
)

// verdict is why a node cannot take a Pod. Without reasons, it can.
type verdict struct {
	reasons []string
	// hopeless says that evicting Pods from the node would not help.
	hopeless bool
}

func (v verdict) fits() bool { return len(v.reasons) == 0 }

func hopeless(reason string) verdict { return verdict{[]string{reason}, true} }

// filters are in the order that decides which reason a node is counted under.
var filters = []func(*needs, *node) verdict{
	filterCordon, filterTaints, filterNodeName, filterAffinity, filterHostPorts, filterResources,
}

func judge(pod *needs, n *node) verdict {
	for _, filter := range filters {
		if v := filter(pod, n); !v.fits() {
			return v
		}
	}
	return verdict{}
}

func (pod *needs) tolerates(taint *corev1.Taint) bool {
	return helpers.TolerationsTolerateTaint(klog.Logger{}, pod.tolerations, taint, false)
}

func filterCordon(pod *needs, n *node) verdict {
	if n.cordoned && !pod.tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return hopeless("node(s) were unschedulable")
	}
	return verdict{}
}

func filterTaints(pod *needs, n *node) verdict {
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !pod.tolerates(taint) {
			return hopeless("node(s) had untolerated taint {" + taint.Key + ": " + taint.Value + "}")
		}
	}
	return verdict{}
}

func filterNodeName(pod *needs, n *node) verdict {
	if pod.nodeName != "" && pod.nodeName != n.name {
		return hopeless("node(s) didn't match the requested node name")
	}
	return verdict{}
}

func filterAffinity(pod *needs, n *node) verdict {
	if matches, _ := pod.required.Match(n.object); !matches { // a term that does not parse matches nothing
		return hopeless("node(s) didn't match Pod's node affinity/selector")
	}
	return verdict{}
}

func filterHostPorts(pod *needs, n *node) verdict {
	for _, wanted := range pod.ports {
		if slices.ContainsFunc(n.ports, wanted.collides) {
			return verdict{reasons: []string{"node(s) didn't have free ports for the requested pod ports"}}
		}
	}
	return verdict{}
}

func (p hostPort) collides(other hostPort) bool {
	return p.port == other.port && p.protocol == other.protocol &&
		(p.address == other.address || p.address == anyAddress || other.address == anyAddress)
}

func filterResources(pod *needs, n *node) (v verdict) {
	if n.pods >= n.maxPods {
		v.reasons = append(v.reasons, "Too many pods")
	}
	check := func(name corev1.ResourceName, wanted, taken, capacity int64) {
		if wanted > 0 && wanted > capacity-taken {
			v.reasons, v.hopeless = append(v.reasons, "Insufficient "+string(name)), v.hopeless || wanted > capacity
		}
	}
	check(corev1.ResourceCPU, pod.requested.cpu, n.requested.cpu, n.allocatable.cpu)
	check(corev1.ResourceMemory, pod.requested.memory, n.requested.memory, n.allocatable.memory)
	for _, other := range pod.others {
		check(other.name, other.value, n.others[other.name], n.capacities[other.name])
	}
	return v
}

// diagnose says why none of the nodes can take a Pod.
func diagnose(pod *needs, nodes []*node) string {
	if len(nodes) == 0 {
		return "no nodes available to schedule pods"
	}
	reasons, preemption := map[string]int{}, map[string]int{}
	for _, n := range nodes {
		v := judge(pod, n)
		for _, reason := range v.reasons {
			reasons[reason]++
		}
		if v.hopeless {
			preemption["Preemption is not helpful for scheduling"]++
		} else {
			preemption["No preemption victims found for incoming pod"]++
		}
	}
	if pod.neverPreempt {
		return tally(reasons, len(nodes)) + " preemption: not eligible due to preemptionPolicy=Never."
	}
	return tally(reasons, len(nodes)) + " preemption: " + tally(preemption, len(nodes))
}

func tally(counts map[string]int, nodes int) string {
	var parts []string
	for reason, count := range counts {
		parts = append(parts, fmt.Sprint(count, " ", reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, strings.Join(parts, ", "))
}

package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

// conditionTaints begins the keys of those that follow a node's state.
const conditionTaints = "node.kubernetes.io/"

// distance is how much would have to change. The node that a Pod's author chose for it is nearer than one they ruled out.
func distance(a placement.Assessment) (total float64) {
	for _, r := range a.Rejections {
		switch r.Filter {
		case placement.NodeResourcesFit:
			total += 1 + min(1, float64(r.Wanted+r.Used-r.Limit)/float64(r.Wanted))
		case placement.NodeUnschedulable:
			total++
		case placement.TaintToleration:
			if total += 2.5; strings.HasPrefix(r.Subject, conditionTaints) {
				total--
			}
		case placement.NodeAffinity:
			total += 6
		case placement.VolumeBinding, placement.VolumeZone:
			total += 12
		default:
			total += 2.25
		}
	}
	return total
}

func causeOf(r placement.Rejection) Cause {
	return map[placement.Filter]Cause{
		placement.NodeUnschedulable: NodeCordoned, placement.TaintToleration: UntoleratedTaint, placement.NodeAffinity: NodeSelectorMismatch,
		placement.NodePorts: HostPortTaken, placement.NodeResourcesFit: InsufficientResources, placement.NodeVolumeLimits: InsufficientResources,
		placement.VolumeRestrictions: VolumeInUse, placement.VolumeBinding: VolumeOutOfReach, placement.VolumeZone: VolumeOutOfReach,
		placement.DynamicResources: NoFreeDevice, placement.PodTopologySpread: SpreadConstraint, placement.InterPodAffinity: PodAffinity,
	}[r.Filter]
}

func (q *inquiry) describeRejection(pod *corev1.Pod, node *corev1.Node, r placement.Rejection) string {
	name := corev1.ResourceName(r.Subject)
	switch r.Filter {
	case placement.NodeUnschedulable:
		return "cordoned"
	case placement.TaintToleration:
		var taints []string
		for _, taint := range barringTaints(pod, node) {
			taints = append(taints, taint.ToString())
		}
		return "taint " + some(taints)
	case placement.NodeAffinity:
		if unmet := unmetLabels(pod, node); len(unmet) > 0 {
			return "lacks the label " + labelsText(unmet)
		}
		return "outside the required node affinity"
	case placement.NodePorts:
		return fmt.Sprintf("host port %d/%s is taken by %s", r.Wanted, r.Subject, some(q.holdersOfPort(node, r)))
	case placement.NodeResourcesFit:
		if name == corev1.ResourcePods {
			return fmt.Sprintf("has all of its %s", counted(r.Limit, "Pod"))
		}
		free := max(0, r.Limit-r.Used)
		return fmt.Sprintf("%s short by %s (wants %s, %s of %s free)", name, amount(name, r.Wanted-free), amount(name, r.Wanted), amount(name, free), amount(name, r.Limit))
	case placement.PodTopologySpread:
		if r.Wanted > 0 {
			return fmt.Sprintf("its %s has %s, and the spread allows %d", r.Subject, counted(r.Used, "such Pod"), r.Limit)
		}
	}
	reason := strings.TrimPrefix(r.Reason, "node(s) ")
	if r.Subject != "" {
		reason += " (" + r.Subject + ")"
	}
	return reason
}

func (q *inquiry) holdersOfPort(node *corev1.Node, r placement.Rejection) (holders []object.Key) {
	for _, other := range q.placed.pods[node.Name] {
		if slices.ContainsFunc(containersOf(&other.Spec), func(c *corev1.Container) bool {
			return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return int64(port.HostPort) == r.Wanted })
		}) {
			holders = append(holders, object.KeyOf(other))
		}
	}
	return holders
}

package scheduler

import (
	"math"

	corev1 "k8s.io/api/core/v1"
)

// Each score runs from 0 to topScore before it is weighted.
const (
	topScore       = 100
	affinityWeight = 2
	taintWeight    = 3
)

// leaning is how much a Pod likes and dislikes a node, whatever runs there.
type leaning struct{ affinity, taints int64 }

func leaningOf(pod *needs, n *node) (l leaning) {
	if pod.preferred != nil {
		l.affinity = pod.preferred.Score(n.object)
	}
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !pod.tolerates(taint) {
			l.taints++
		}
	}
	return l
}

// score weighs a leaning against the strongest among the nodes that fit.
func (l leaning) score(strongest leaning) int64 {
	return affinityWeight*(topScore*l.affinity/max(strongest.affinity, 1)) +
		taintWeight*(topScore-topScore*l.taints/max(strongest.taints, 1))
}

// leastAllocated favours the node with the largest share of CPU and memory left.
func leastAllocated(pod *needs, n *node) int64 {
	free := func(taken, capacity int64) int64 {
		if taken >= capacity {
			return 0
		}
		return int64(float64(capacity-taken) * topScore / float64(capacity))
	}
	return (free(n.nominal.cpu+pod.nominal.cpu, n.allocatable.cpu) + free(n.nominal.memory+pod.nominal.memory, n.allocatable.memory)) / 2
}

// balancedAllocation favours the node whose CPU and memory would be used in equal shares.
func balancedAllocation(pod *needs, n *node) int64 {
	if pod.requested == (compute{}) {
		return 0
	}
	if n.allocatable.cpu == 0 || n.allocatable.memory == 0 {
		return topScore
	}
	cpu := min(float64(n.requested.cpu+pod.requested.cpu)/float64(n.allocatable.cpu), 1)
	memory := min(float64(n.requested.memory+pod.requested.memory)/float64(n.allocatable.memory), 1)
	return int64((1 - math.Abs(cpu-memory)/2) * topScore)
}

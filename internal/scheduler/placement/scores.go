package placement

import (
	"math"

	corev1 "k8s.io/api/core/v1"
)

// Each score runs from 0 to topScore before it is weighted. Those without a weight have 1.
const (
	topScore           = 100
	taintWeight        = 3
	nodeAffinityWeight = 2
	spreadWeight       = 2
	podAffinityWeight  = 2
	deviceWeight       = 2
)

// Scores are a node's weighted points, by upstream's names.
type Scores struct {
	// These compare the node with the others that fit.
	TaintToleration, NodeAffinity, PodTopologySpread, InterPodAffinity, DynamicResources int64
	// These are its own.
	LeastAllocated, BalancedAllocation, ImageLocality int64
}

// Total is what nodes are ranked by.
func (s Scores) Total() int64 {
	return s.TaintToleration + s.NodeAffinity + s.PodTopologySpread + s.InterPodAffinity + s.DynamicResources +
		s.LeastAllocated + s.BalancedAllocation + s.ImageLocality
}

// candidate stands for some nodes that fit, and that compare with the others as its node does.
type candidate struct {
	node *node
	size int
	leaning
	scores Scores
	// raw is for a score's own use.
	raw int64
}

// compare gives the scores that depend on which other nodes fit.
func (t *trial) compare(candidates []candidate) {
	scoreLeanings(candidates)
	scoreSpread(t, candidates)
	scorePodAffinity(t, candidates)
}

// span is the range of some numbers.
type span struct {
	least, most int64
	begun       bool
}

func (s *span) include(n int64) {
	if !s.begun {
		*s = span{n, n, true}
	}
	s.least, s.most = min(s.least, n), max(s.most, n)
}

// leaning is how much a Pod likes and dislikes a node, whatever runs there.
type leaning struct{ affinity, taints, devices int64 }

func (q *question) leaningTo(n *node) (l leaning) {
	if q.demand != nil {
		l.devices = q.demand.Preference(n.object)
	}
	if q.preferred != nil {
		l.affinity = q.preferred.Score(n.object)
	}
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !q.tolerates(taint) {
			l.taints++
		}
	}
	return l
}

func scoreLeanings(candidates []candidate) {
	strongest := leaning{1, 1, 1}
	for i := range candidates {
		c := &candidates[i]
		strongest = leaning{max(strongest.affinity, c.affinity), max(strongest.taints, c.taints), max(strongest.devices, c.devices)}
	}
	for i := range candidates {
		c := &candidates[i]
		c.scores.NodeAffinity = nodeAffinityWeight * (topScore * c.affinity / strongest.affinity)
		c.scores.DynamicResources = deviceWeight * (topScore * c.devices / strongest.devices)
		c.scores.TaintToleration = taintWeight * (topScore - topScore*c.taints/strongest.taints)
	}
}

// ownScores adds the scores that depend on the node alone.
func (c *Cluster) ownScores(q *question, n *node, s Scores) Scores {
	s.LeastAllocated, s.BalancedAllocation = leastAllocated(&q.footprint, n), balancedAllocation(&q.footprint, n)
	s.ImageLocality = c.imageLocality(q.images, n)
	return s
}

// leastAllocated favours the node with the largest share of CPU and memory left.
func leastAllocated(f *Footprint, n *node) int64 {
	var sum, resources int64
	add := func(taken, capacity int64) {
		if capacity > 0 {
			sum += max(capacity-taken, 0) * topScore / capacity
			resources++
		}
	}
	add(n.nominal.cpu+f.nominal.cpu, n.allocatable.cpu)
	add(n.nominal.memory+f.nominal.memory, n.allocatable.memory)
	return sum / max(resources, 1)
}

// balancedAllocation favours the node whose shares of CPU and memory the Pod brings closer
// together. No change gets three quarters of the points.
func balancedAllocation(f *Footprint, n *node) int64 {
	if f.requested == (compute{}) {
		return 0
	}
	balance := func(taken compute) int64 {
		if n.allocatable.cpu == 0 || n.allocatable.memory == 0 {
			return topScore
		}
		cpu, memory := min(float64(taken.cpu)/float64(n.allocatable.cpu), 1), min(float64(taken.memory)/float64(n.allocatable.memory), 1)
		return int64((1 - math.Abs(cpu-memory)/2) * topScore)
	}
	with := n.requested
	with.add(f.requested, +1)
	return topScore/2 + (topScore/2+balance(with)-balance(n.requested))/2
}

// imageLocality favours the node that has the least to pull. An image counts by the share of
// nodes that have it, so that the first to pull one does not get all its Pods.
func (c *Cluster) imageLocality(images []string, n *node) int64 {
	if len(images) == 0 {
		return 0
	}
	const negligible, plentyEach = 23 << 20, 1000 << 20
	var present int64
	for _, image := range images {
		present += int64(float64(n.images[image]) * (float64(len(c.images[image])) / float64(len(c.nodes))))
	}
	plenty := plentyEach * int64(len(images))
	return topScore * (min(max(present, negligible), plenty) - negligible) / (plenty - negligible)
}

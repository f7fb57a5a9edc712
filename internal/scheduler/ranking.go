package scheduler

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
)

// ranking orders the nodes for Pods of one kind of needs. It relies on a node's rank
// depending on that node alone, so a placement re-ranks one node and not all of them.
type ranking struct {
	needs  *needs
	random *rand.Rand

	candidates candidates
	byNode     map[*node]*candidate
	strongest  leaning
	// diagnosis is remembered while no node fits and none changes.
	diagnosis string
}

type candidate struct {
	node    *node
	leaning leaning
	fits    bool
	score   int64
	lot     uint32 // breaks ties
	index   int
}

func newRanking(pod *needs, nodes []*node, random *rand.Rand) *ranking {
	r := &ranking{needs: pod, random: random, byNode: make(map[*node]*candidate, len(nodes))}
	all := make([]candidate, len(nodes))
	for i, n := range nodes {
		c := &all[i]
		*c = candidate{node: n, leaning: leaningOf(pod, n), fits: judge(pod, n).fits(), index: i}
		if c.fits {
			r.strongest = leaning{max(r.strongest.affinity, c.leaning.affinity), max(r.strongest.taints, c.leaning.taints)}
		}
		r.candidates, r.byNode[n] = append(r.candidates, c), c
	}
	for _, c := range r.candidates {
		r.rate(c)
	}
	heap.Init(&r.candidates)
	return r
}

func (r *ranking) rate(c *candidate) {
	c.score, c.lot = -1, r.random.Uint32()
	if c.fits {
		c.score = c.leaning.score(r.strongest) + leastAllocated(r.needs, c.node) + balancedAllocation(r.needs, c.node)
	}
}

// update follows a change in a node's Pods. It reports false if the ranking must be made
// again, because the leanings that the others are weighed against may have changed.
func (r *ranking) update(n *node) bool {
	c := r.byNode[n]
	if c == nil {
		return true
	}
	fits := judge(r.needs, n).fits()
	if fits != c.fits && c.leaning != (leaning{}) {
		return false
	}
	c.fits, r.diagnosis = fits, ""
	r.rate(c)
	heap.Fix(&r.candidates, c.index)
	return true
}

// best returns nil if no node fits.
func (r *ranking) best() *node {
	if len(r.candidates) == 0 || !r.candidates[0].fits {
		return nil
	}
	return r.candidates[0].node
}

// candidates is a heap with the best on top.
type candidates []*candidate

func (h candidates) Len() int { return len(h) }
func (h candidates) Less(i, j int) bool {
	return cmp.Or(cmp.Compare(h[i].score, h[j].score), cmp.Compare(h[i].lot, h[j].lot)) > 0
}

func (h candidates) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *candidates) Push(c any) { *h = append(*h, c.(*candidate)) }

func (h *candidates) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

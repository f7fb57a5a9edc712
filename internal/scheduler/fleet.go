package scheduler

import (
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// keptRankings bounds the work of a placement, which updates every ranking that is kept.
const keptRankings = 8

// fleet holds the nodes, and their rankings for the needs that were asked about last.
type fleet struct {
	random *rand.Rand
	byName map[string]*node
	// present lists the nodes whose Node exists.
	present  []*node
	rankings []*ranking
}

func (f *fleet) node(name string) *node {
	n := f.byName[name]
	if n == nil {
		n = &node{name: name}
		f.byName[name] = n
	}
	return n
}

// setNode records a Node, or with nil its removal, and reports whether that matters.
func (f *fleet) setNode(name string, obj *corev1.Node) bool {
	n := f.node(name)
	existed := n.object != nil
	if n.object = obj; obj == nil {
		f.present = slices.DeleteFunc(f.present, func(other *node) bool { return other == n })
		f.tidy(n)
	} else {
		offered := offerOf(obj)
		if !existed {
			f.present = append(f.present, n)
		} else if offered.equal(&n.offer) {
			return false
		}
		n.offer = offered
	}
	f.rankings = nil
	return true
}

func (f *fleet) tidy(n *node) {
	if n.object == nil && n.pods == 0 {
		delete(f.byName, n.name)
	}
}

func (f *fleet) take(n *node, taken *footprint) {
	n.take(taken)
	f.rerank(n)
}

func (f *fleet) release(n *node, taken *footprint) {
	n.release(taken)
	f.rerank(n)
	f.tidy(n)
}

func (f *fleet) rerank(n *node) {
	f.rankings = slices.DeleteFunc(f.rankings, func(r *ranking) bool { return !r.update(n) })
}

// choose returns the best node for a Pod, or why there is none.
func (f *fleet) choose(pod *needs) (best *node, diagnosis string) {
	var r *ranking
	if i := slices.IndexFunc(f.rankings, func(r *ranking) bool { return r.needs == pod }); i >= 0 {
		r = f.rankings[i]
		f.rankings = slices.Delete(f.rankings, i, i+1)
	} else {
		r = newRanking(pod, f.present, f.random)
	}
	f.rankings = slices.Insert(f.rankings[:min(len(f.rankings), keptRankings-1)], 0, r)
	if best = r.best(); best == nil && r.diagnosis == "" {
		r.diagnosis = diagnose(pod, f.present)
	}
	return best, r.diagnosis
}

package placement

import (
	"slices"
)

// keptViews bounds the memory that views take, and the work of telling them of a change.
const keptViews = 16

// view sorts the nodes into cohorts for Pods of one shape. The nodes of a cohort fare alike in
// every filter and every comparing score, so a decision looks at one node of each, and a change
// moves one node. A sum over a domain of many nodes is the same for a whole cohort and moves none.
//
// A view is aimed at one question. Pods of another workload mostly have the same shape, and
// differ on the few nodes that their siblings are on: aiming it anew moves only those.
type view struct {
	trial
	cluster *Cluster
	layout  []*topology

	entries []entry
	cohorts []*cohort
	byKey   map[string]*cohort

	unseen []Change
	// spent is the effort of aiming it anew, since that last paid for another view.
	spent   int
	scratch key
}

// entry is a node's place in a view.
type entry struct {
	node *node
	leaning
	// barred says that a fixed filter rejects it, so that it never moves.
	barred bool

	cohort *cohort
	score  int64
	at     int
}

// viewFor returns a view that is up to date and aimed at a question.
func (c *Cluster) viewFor(q *question) *view {
	if !q.pinned && q.demand != nil {
		return c.newView(q, c.survey(q), c.nodes)
	} else if !q.pinned {
		return c.keptView(q, c.aimOrBuild)
	}
	var named []*node
	for _, name := range q.names {
		if n := c.byName[name]; n != nil && n.object != nil {
			named = append(named, n)
		}
	}
	if len(q.spread) > 0 || q.siblings != nil || len(q.terms)+len(q.rules) == 0 {
		return c.newView(q, c.survey(q), named)
	}
	// Affinity is counted alike for every shape, so a DaemonSet's Pods share a view of no nodes.
	shapeless := *q
	shapeless.needs, shapeless.demand = &needs{terms: q.terms}, nil
	shared := c.keptView(&shapeless, func(q *question) *view { return c.newView(q, c.survey(q), nil) })
	return c.newView(q, shared.survey, named)
}

func (c *Cluster) keptView(q *question, otherwise func(*question) *view) (v *view) {
	if at := slices.IndexFunc(c.views, func(v *view) bool {
		return v.filtersKey == q.filtersKey && v.scoresKey == q.scoresKey && v.shapeKey == q.shapeKey
	}); at >= 0 {
		v = c.views[at]
		c.views = slices.Delete(c.views, at, at+1)
		v.catchUp()
	} else {
		v = otherwise(q)
	}
	c.views = slices.Insert(c.views[:min(len(c.views), keptViews-1)], 0, v)
	return v
}

// aimOrBuild takes a view over from another question, until that has cost as much as a new one.
func (c *Cluster) aimOrBuild(q *question) *view {
	s := c.survey(q)
	layout := s.layout()
	at := slices.IndexFunc(c.views, func(v *view) bool {
		return v.shapeKey == q.shapeKey && slices.EqualFunc(v.layout, layout, sameTopology)
	})
	if at < 0 {
		return c.newView(q, s, c.nodes)
	}
	v := c.views[at]
	if v.spent > len(c.nodes) {
		v.spent = 0
		return c.newView(q, s, c.nodes)
	}
	c.views = slices.Delete(c.views, at, at+1)
	v.catchUp()
	moved := v.appendMarked(nil)
	v.question, v.survey = q, s
	moved = v.appendMarked(moved)
	slices.Sort(moved) // the order decides ties
	for _, index := range slices.Compact(moved) {
		v.file(&v.entries[index])
	}
	v.spent += len(moved) + s.effort/2
	return v
}

// appendMarked adds the nodes whose place depends on the question.
func (v *view) appendMarked(indexes []int32) []int32 {
	for _, g := range v.gauges {
		if g.fine {
			for domain := range g.sums {
				indexes = append(indexes, domain)
			}
		}
	}
	for _, image := range v.images {
		for _, n := range v.cluster.images[image] {
			indexes = append(indexes, int32(n.index))
		}
	}
	return indexes
}

func (c *Cluster) newView(q *question, s *survey, nodes []*node) *view {
	v := &view{trial: trial{question: q, survey: s}, cluster: c, layout: s.layout(), entries: make([]entry, len(nodes)), byKey: map[string]*cohort{}}
	for i, n := range nodes {
		e := &v.entries[i]
		if e.node = n; len(v.run(n, fixedFilters)) > 0 {
			e.barred = true
			v.join(e, v.rejections, 0)
		} else {
			e.leaning = q.leaningTo(n)
			v.file(e)
		}
	}
	return v
}

// tellViews drops the views that are cheaper to make again than to bring up to date.
func (c *Cluster) tellViews(change Change) {
	if change.node.object == nil {
		return
	}
	c.views = slices.DeleteFunc(c.views, func(v *view) bool {
		v.unseen = append(v.unseen, change)
		return len(v.unseen) > len(c.nodes)+64
	})
}

func (v *view) catchUp() {
	for _, change := range v.unseen {
		if !change.nominee {
			v.count(change.resident, change.sign)
		}
	}
	for _, change := range v.unseen {
		if len(v.entries) > 0 {
			v.file(&v.entries[change.node.index])
		}
	}
	clear(v.unseen)
	v.unseen = v.unseen[:0]
}

// file puts a node where it now belongs.
func (v *view) file(e *entry) {
	if e.barred {
		return
	}
	if rejections := v.judge(e.node, roomFilters); len(rejections) > 0 {
		v.join(e, rejections, 0)
	} else {
		v.join(e, nil, v.cluster.ownScores(v.question, e.node, Scores{}).Total())
	}
}

// verdict returns what speaks against a cohort. The result is good until the next run.
func (v *view) verdict(h *cohort) []Rejection {
	if len(h.rejections) > 0 {
		return h.rejections
	}
	return v.judge(h.sample().node, domainFilters)
}

// fitting returns the cohorts that fit, each with its comparing scores.
func (v *view) fitting() (cohorts []*cohort, candidates []candidate) {
	cohorts, candidates = make([]*cohort, 0, len(v.cohorts)), make([]candidate, 0, len(v.cohorts))
	for _, h := range v.cohorts {
		if len(v.verdict(h)) == 0 {
			e := h.sample()
			cohorts, candidates = append(cohorts, h), append(candidates, candidate{node: e.node, size: h.size, leaning: e.leaning})
		}
	}
	v.compare(candidates)
	return cohorts, candidates
}

// choose returns one of the nodes with the highest score, each as likely as another, or nil.
func (v *view) choose() *node {
	var chosen *tier
	highest, tied := int64(-1), 0
	cohorts, candidates := v.fitting()
	for i, h := range cohorts {
		best := h.best()
		total := candidates[i].scores.Total() + best.score
		if total > highest {
			highest, tied = total, 0
		}
		if total == highest {
			if tied += len(best.entries); v.cluster.random.IntN(tied) < len(best.entries) {
				chosen = best
			}
		}
	}
	if chosen == nil {
		return nil
	}
	return chosen.entries[v.cluster.random.IntN(len(chosen.entries))].node
}

package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// question is what must be found out about the cluster before nodes can be judged for a Pod.
// It is cheap to put, and Pods whose questions have the same keys get the same answers.
type question struct {
	*needs
	pod *corev1.Pod
	// rules are other Pods' terms that match this one.
	rules []*rule
	// siblings selects the Pods to spread among by default, or is nil.
	siblings labels.Selector
	// images has one for each container, or none if no node has any of them.
	images          []string
	satisfiesItself bool
	// These are nil for a Pod without claims. No view of a question that has them is kept.
	demand   Demand
	supposed *supposition

	// filtersKey covers what filters read beyond the shape, and scoresKey the rest.
	filtersKey, scoresKey string
}

func (c *Cluster) questionOf(pod *corev1.Pod, n *needs) *question {
	q := &question{needs: n, pod: pod, rules: c.rulesAbout(pod), satisfiesItself: c.satisfies(n.terms, pod)}
	filters, scores := key{}.text(n.rulesKey).flag(q.satisfiesItself), key{}
	for _, con := range n.spread {
		filters = filters.flag(con.selector.matches(pod))
	}
	for _, r := range q.rules {
		if r.bond == repels {
			filters = filters.text(r.key)
		} else {
			scores = scores.text(r.key)
		}
	}
	if len(n.spread) == 0 && !n.pinnedToOne() {
		if siblings := c.siblings.of(pod); !siblings.Empty() {
			q.siblings, scores = siblings, append(scores, '|').text(pod.Namespace).text(siblings.String())
		}
	}
	if len(c.images) > 0 {
		if images := imagesOf(pod); slices.ContainsFunc(images, func(image string) bool { return c.images[image] != nil }) {
			q.images = images
		}
		for _, image := range q.images {
			scores = append(scores, '+').text(image)
		}
	}
	q.filtersKey, q.scoresKey = string(filters), string(scores)
	return q
}

func (pod *needs) pinnedToOne() bool { return pod.pinned && len(pod.names) <= 1 }

// survey is the answer to a question: the state that filters and scores share for one Pod.
type survey struct {
	gauges []*gauge
	// filtering are those of the gauges that filters read.
	filtering []*gauge
	// effort is how many Pods were looked at.
	effort int

	hardSpread, softSpread []spreading
	defaulted              bool

	attracting, repelling, repelledBy []*gauge
	likings                           []liking
}

func (c *Cluster) survey(q *question) *survey {
	s := &survey{}
	s.surveySpread(c, q)
	s.surveyAffinity(c, q)
	s.filtering = slices.Concat(s.attracting, s.repelling, s.repelledBy)
	for _, hard := range s.hardSpread {
		s.filtering = append(s.filtering, hard.gauge)
	}
	return s
}

// count follows a Pod's coming or going.
func (s *survey) count(r *resident, sign int64) {
	for _, g := range s.gauges {
		g.count(r, sign)
	}
}

// layout lists the topologies of the gauges, once each, in a fixed order.
func (s *survey) layout() (all []*topology) {
	for _, g := range s.gauges {
		all = append(all, g.topology)
	}
	slices.SortFunc(all, func(a, b *topology) int {
		return cmp.Or(cmp.Compare(a.label, b.label), cmp.Compare(one(a.perNode), one(b.perNode)))
	})
	return slices.CompactFunc(all, sameTopology)
}

func sameTopology(a, b *topology) bool { return a.topologyKey == b.topologyKey }

func (t *topology) domainOf(n *node) int32 { return t.domains[n.index] }

// gauge counts some Pods in each domain of a topology.
type gauge struct {
	*topology
	of *survey
	// scope is nil if all nodes count.
	scope *scope
	weigh func(*resident) int64
	// sums has no zeros.
	sums map[int32]int64
	// levels, unless nil, says how many domains have each sum.
	levels map[int64]int64
}

func (s *survey) newGauge(over *topology, within *scope, weigh func(*resident) int64) *gauge {
	g := &gauge{topology: over, of: s, scope: within, weigh: weigh, sums: map[int32]int64{}}
	s.gauges = append(s.gauges, g)
	return g
}

func (g *gauge) at(n *node) int64 { return g.sums[g.domainOf(n)] }

// include is count for the Pods that are there at the start.
func (g *gauge) include(r *resident) {
	if g.of.effort++; !r.nominee {
		g.count(r, +1)
	}
}

func (g *gauge) count(r *resident, sign int64) {
	n := r.node
	if n.object == nil || g.domainOf(n) == nowhere || g.scope != nil && !g.scope.includes[n.index] {
		return
	}
	by := sign * g.weigh(r)
	if by == 0 {
		return
	}
	if g.levels != nil {
		before := g.at(n)
		count(g.levels, before, -one(before != 0))
		count(g.levels, before+by, one(before+by != 0))
	}
	count(g.sums, g.domainOf(n), by)
}

package placement

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// constraint is a topology spread constraint.
type constraint struct {
	topology            string
	selector            selector
	hard                bool
	maxSkew, minDomains int64
	// These say which nodes' Pods count.
	honoursAffinity, honoursTaints bool
}

func constraintsOf(pod *corev1.Pod) (all []constraint) {
	for _, given := range pod.Spec.TopologySpreadConstraints {
		// The API merges matchLabelKeys in when a Pod is made, but its labels may have changed since.
		own := labels.Set{}
		for _, name := range given.MatchLabelKeys {
			if value, labelled := pod.Labels[name]; labelled {
				own[name] = value
			}
		}
		c := constraint{
			topology: given.TopologyKey, selector: anchored(narrowed(parse(given.LabelSelector), own)),
			hard: given.WhenUnsatisfiable == corev1.DoNotSchedule, maxSkew: int64(given.MaxSkew), minDomains: 1,
			honoursAffinity: given.NodeAffinityPolicy == nil || *given.NodeAffinityPolicy == corev1.NodeInclusionPolicyHonor,
			honoursTaints:   given.NodeTaintsPolicy != nil && *given.NodeTaintsPolicy == corev1.NodeInclusionPolicyHonor,
		}
		if given.MinDomains != nil {
			c.minDomains = int64(*given.MinDomains)
		}
		all = append(all, c)
	}
	return all
}

// defaultConstraints are for a Pod that has siblings and no constraint of its own.
func defaultConstraints(siblings labels.Selector) []constraint {
	s := anchored(siblings)
	return []constraint{
		{topology: corev1.LabelHostname, selector: s, maxSkew: 3, honoursAffinity: true},
		{topology: corev1.LabelTopologyZone, selector: s, maxSkew: 5, honoursAffinity: true},
	}
}

// scope is the nodes whose Pods count for a constraint.
type scope struct {
	includes []bool
	domains  int64
}

// scopeOf leaves out the nodes that lack any of some labels.
func (c *Cluster) scopeOf(pod *needs, con *constraint, over *topology, labelled []string) *scope {
	k := key{}.text(pod.placesKey).text(over.label).flag(over.perNode).flag(con.honoursAffinity).flag(con.honoursTaints)
	for _, label := range labelled {
		k = k.text(label)
	}
	return remember(c.scopes, string(k), func() *scope {
		s, seen := &scope{includes: make([]bool, len(c.nodes))}, make([]bool, len(c.nodes))
		for i, n := range c.nodes {
			lacks := func(label string) bool { return !labels.Set(n.labels).Has(label) }
			domain := over.domains[i]
			if domain == nowhere || slices.ContainsFunc(labelled, lacks) ||
				con.honoursAffinity && !pod.selects(n) || con.honoursTaints && pod.barringTaint(n) != nil {
				continue
			}
			s.domains += one(!seen[domain])
			s.includes[i], seen[domain] = true, true
		}
		return s
	})
}

// spreading is a constraint with its counts.
type spreading struct {
	*constraint
	*gauge
	// itself is 1 if the Pod will count too.
	itself int64
}

func (s *survey) surveySpread(c *Cluster, q *question) {
	constraints, namespace := q.spread, q.pod.Namespace
	if s.defaulted = q.siblings != nil; s.defaulted {
		constraints = defaultConstraints(q.siblings)
	}
	for i := range constraints {
		con := &constraints[i]
		var labelled []string
		for _, other := range q.spread {
			if other.hard == con.hard {
				labelled = append(labelled, other.topology)
			}
		}
		over := c.topology(topologyKey{con.topology, !con.hard && con.topology == corev1.LabelHostname})
		g := s.newGauge(over, c.scopeOf(q.needs, con, over, labelled), func(r *resident) int64 {
			return one(con.counts(namespace, r))
		})
		if counted := (spreading{con, g, one(con.selector.matches(q.pod))}); con.hard {
			g.levels, s.hardSpread = map[int64]int64{}, append(s.hardSpread, counted)
		} else {
			s.softSpread = append(s.softSpread, counted)
		}
		c.eachCandidate(namespace, con.selector, g.include)
	}
}

func (con *constraint) counts(namespace string, r *resident) bool {
	return !r.terminating && r.pod.Namespace == namespace && !con.selector.Empty() && con.selector.matches(r.pod)
}

// fewest is the count in the emptiest domain.
func (s *spreading) fewest() int64 {
	if s.scope.domains < s.minDomains || int64(len(s.sums)) < s.scope.domains {
		return 0
	}
	var counts span
	for level := range s.levels {
		counts.include(level)
	}
	return counts.least
}

func filterSpread(t *trial, n *node) {
	const reason = "node(s) didn't match pod topology spread constraints"
	for i := range t.hardSpread {
		s := &t.hardSpread[i]
		if s.domainOf(n) == nowhere {
			t.reject(Rejection{Filter: PodTopologySpread, Reason: reason + " (missing required label)", Hopeless: true, Subject: s.label})
		} else if found, limit := s.at(n), s.fewest()+s.maxSkew; found+s.itself > limit {
			t.reject(Rejection{Filter: PodTopologySpread, Reason: reason, Subject: s.label, Wanted: s.itself, Used: found, Limit: limit})
		}
		if len(t.rejections) > 0 && !t.thorough {
			return
		}
	}
}

// scoreSpread favours the candidates whose domains hold few such Pods. A Pod weighs more
// where there are many domains to choose from.
func scoreSpread(t *trial, candidates []candidate) {
	if len(t.softSpread) == 0 {
		return
	}
	// A node must have all the labels that a Pod names itself, or it gets nothing.
	var rated []*candidate
	for i := range candidates {
		lacks := func(s spreading) bool { return s.domainOf(candidates[i].node) == nowhere }
		if t.defaulted || !slices.ContainsFunc(t.softSpread, lacks) {
			rated = append(rated, &candidates[i])
		}
	}
	weights := make([]float64, len(t.softSpread))
	for i, s := range t.softSpread {
		weights[i] = math.Log(float64(s.domainsAmong(rated) + 2))
	}
	var crowding span
	for _, c := range rated {
		sum := 0.0
		for i, s := range t.softSpread {
			if s.domainOf(c.node) != nowhere {
				sum += float64(float64(s.at(c.node))*weights[i]) + float64(s.maxSkew-1) // the conversion rules out a fused add
			}
		}
		c.raw = int64(math.Round(sum))
		crowding.include(c.raw)
	}
	for _, c := range rated {
		if c.scores.PodTopologySpread = spreadWeight * topScore; crowding.most > 0 {
			c.scores.PodTopologySpread = spreadWeight * (topScore * (crowding.most + crowding.least - c.raw) / crowding.most)
		}
	}
}

// domainsAmong counts the lack of the label as one more domain.
func (t *topology) domainsAmong(candidates []*candidate) int {
	single, shared := 0, map[int32]bool{}
	for _, c := range candidates {
		if domain := t.domainOf(c.node); t.perNode || t.fine && domain != nowhere {
			single += c.size
		} else {
			shared[domain] = true
		}
	}
	return single + len(shared)
}

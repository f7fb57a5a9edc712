package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// bond is what a term of inter-Pod affinity asks for.
type bond int64

const (
	attracts bond = iota
	repels
	prefers
)

// requiredAffinityWeight is how much a Pod is drawn to a placed one that requires its company.
const requiredAffinityWeight = 1

// term is one term of a Pod's affinity or anti-affinity.
type term struct {
	// key is equal for terms that mean the same.
	key  string
	bond bond
	// weight is negative for a preference to stay apart.
	weight   int64
	topology string
	selector selector
	// A Pod's namespace must be listed, or be selected if there is a selector.
	namespaces        []string
	namespaceSelector labels.Selector
}

// termsOf ignores matchLabelKeys, which the API has merged into the selectors.
func termsOf(pod *corev1.Pod) (terms []*term) {
	add := func(given *corev1.PodAffinityTerm, b bond, weight int64) {
		t := &term{
			bond: b, weight: weight, topology: given.TopologyKey, selector: anchored(parse(given.LabelSelector)),
			namespaces: slices.Compact(slices.Sorted(slices.Values(given.Namespaces))),
		}
		k := key{}.number(int64(b)).number(weight).text(encode(given))
		if given.NamespaceSelector != nil {
			t.namespaceSelector = parse(given.NamespaceSelector)
		} else if len(t.namespaces) == 0 {
			t.namespaces, k = []string{pod.Namespace}, k.text(pod.Namespace)
		}
		t.key, terms = string(k), append(terms, t)
	}
	addAll := func(a *corev1.PodAffinity, required bond, sign int64) {
		if a == nil {
			return
		}
		for i := range a.RequiredDuringSchedulingIgnoredDuringExecution {
			add(&a.RequiredDuringSchedulingIgnoredDuringExecution[i], required, requiredAffinityWeight)
		}
		for _, preferred := range a.PreferredDuringSchedulingIgnoredDuringExecution {
			add(&preferred.PodAffinityTerm, prefers, sign*int64(preferred.Weight))
		}
	}
	if a := pod.Spec.Affinity; a != nil {
		addAll(a.PodAffinity, attracts, +1)
		addAll((*corev1.PodAffinity)(a.PodAntiAffinity), repels, -1)
	}
	return terms
}

func (c *Cluster) covers(t *term, namespace string) bool {
	return slices.Contains(t.namespaces, namespace) || t.namespaceSelector != nil && t.namespaceSelector.Matches(c.namespaces[namespace])
}

func (c *Cluster) matches(t *term, pod *corev1.Pod) bool {
	return c.covers(t, pod.Namespace) && t.selector.matches(pod)
}

// satisfies reports whether a Pod matches every term of required affinity: no other counts for any.
func (c *Cluster) satisfies(terms []*term, pod *corev1.Pod) bool {
	return !slices.ContainsFunc(terms, func(t *term) bool { return t.bond == attracts && !c.matches(t, pod) })
}

func (c *Cluster) eachCandidateOf(t *term, visit func(*resident)) {
	if t.namespaceSelector == nil {
		for _, namespace := range t.namespaces {
			c.eachCandidate(namespace, t.selector, visit)
		}
		return
	}
	for namespace := range c.labelled {
		if c.covers(t, namespace) {
			c.eachCandidate(namespace, t.selector, visit)
		}
	}
}

// rules holds the terms of placed and nominated Pods, which bear on the Pods that come later.
type rules struct {
	byKey map[string]*rule
	// bySlot has the terms with a namespace selector under the empty namespace.
	bySlot index[*rule]
}

type rule struct {
	*term
	holders map[*resident]struct{}
}

func (r *rule) file(in func(namespace string, at slot, r *rule)) {
	namespaces := r.namespaces
	if r.namespaceSelector != nil {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		for _, at := range r.selector.anchors[0] {
			in(namespace, at, r)
		}
	}
}

func (rs *rules) add(holder *resident) {
	for _, t := range holder.terms {
		r := rs.byKey[t.key]
		if r == nil {
			r = &rule{t, map[*resident]struct{}{}}
			rs.byKey[t.key] = r
			r.file(rs.bySlot.add)
		}
		r.holders[holder] = struct{}{}
	}
}

func (rs *rules) remove(holder *resident) {
	for _, t := range holder.terms {
		if r := rs.byKey[t.key]; r != nil {
			if delete(r.holders, holder); len(r.holders) == 0 {
				delete(rs.byKey, t.key)
				r.file(rs.bySlot.remove)
			}
		}
	}
}

// rulesAbout returns the rules that match a Pod, in the order of their keys.
func (c *Cluster) rulesAbout(pod *corev1.Pod) (found []*rule) {
	for _, namespace := range []string{pod.Namespace, ""} {
		slots := c.rules.bySlot[namespace]
		if slots == nil {
			continue
		}
		for at := range slotsOf(pod) {
			for r := range slots[at] {
				if c.matches(r.term, pod) {
					found = append(found, r)
				}
			}
		}
	}
	slices.SortFunc(found, func(a, b *rule) int { return cmp.Compare(a.key, b.key) })
	return found
}

// surveyAffinity counts the Pods that the Pod's terms match, and those whose terms match it.
func (s *survey) surveyAffinity(c *Cluster, q *question) {
	terms := q.terms
	for _, t := range terms {
		g := s.newGauge(c.topology(topologyKey{label: t.topology}), nil, func(r *resident) int64 {
			return one(c.matches(t, r.pod) && (t.bond != attracts || c.satisfies(terms, r.pod)))
		})
		c.eachCandidateOf(t, g.include)
		switch t.bond {
		case attracts:
			s.attracting = append(s.attracting, g)
		case repels:
			s.repelling = append(s.repelling, g)
		case prefers:
			s.likings = append(s.likings, liking{g, t.weight})
		}
	}
	for _, about := range q.rules {
		g := s.newGauge(c.topology(topologyKey{label: about.topology}), nil, func(r *resident) (held int64) {
			for _, t := range r.terms {
				held += one(t.key == about.key)
			}
			return held
		})
		for holder := range about.holders {
			g.include(holder)
		}
		if about.bond == repels {
			s.repelledBy = append(s.repelledBy, g)
		} else {
			s.likings = append(s.likings, liking{g, about.weight})
		}
	}
}

func one(counts bool) int64 {
	if counts {
		return 1
	}
	return 0
}

func filterPodAffinity(t *trial, n *node) {
	// The first of some Pods that want each other's company has to go somewhere.
	first := t.satisfiesItself && !slices.ContainsFunc(t.attracting, func(g *gauge) bool { return len(g.sums) > 0 })
	for _, g := range t.attracting {
		if g.domainOf(n) == nowhere || g.at(n) == 0 && !first {
			t.reject(Rejection{Filter: InterPodAffinity, Reason: "node(s) didn't match pod affinity rules", Hopeless: true, Subject: g.label, Wanted: 1})
			break
		}
	}
	apart := func(gauges []*gauge, reason string) {
		for _, g := range gauges {
			if found := g.at(n); found > 0 && (t.thorough || len(t.rejections) == 0) {
				t.reject(Rejection{Filter: InterPodAffinity, Reason: reason, Subject: g.label, Used: found})
			}
		}
	}
	apart(t.repelling, "node(s) didn't match pod anti-affinity rules")
	apart(t.repelledBy, "node(s) didn't satisfy existing pods anti-affinity rules")
}

// liking is a weight for each Pod that a gauge counts.
type liking struct {
	*gauge
	weight int64
}

// scorePodAffinity stretches the candidates' sums of weights over the whole scale.
func scorePodAffinity(t *trial, candidates []candidate) {
	if len(t.likings) == 0 {
		return
	}
	var sums span
	for i := range candidates {
		c := &candidates[i]
		c.raw = 0
		for _, l := range t.likings {
			c.raw += l.weight * l.at(c.node)
		}
		sums.include(c.raw)
	}
	if sums.most == sums.least {
		return
	}
	for i := range candidates {
		c := &candidates[i]
		c.scores.InterPodAffinity = podAffinityWeight * int64(topScore*(float64(c.raw-sums.least)/float64(sums.most-sums.least)))
	}
}

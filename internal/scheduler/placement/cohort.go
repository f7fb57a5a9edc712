package placement

import (
	"cmp"
	"slices"
)

// cohort is the nodes of a view that differ only in their own scores.
type cohort struct {
	key string
	at  int
	// rejections are those of the fixed and room filters. Only their words hold for all members.
	rejections []Rejection
	size       int
	// tiers go from the lowest own score to the highest.
	tiers []tier
}

type tier struct {
	score   int64
	entries []*entry
}

func (h *cohort) best() *tier { return &h.tiers[len(h.tiers)-1] }

func (h *cohort) sample() *entry { return h.best().entries[0] }

// cohortKey spells all that a decision can tell about a node, other than its own scores.
func (v *view) cohortKey(e *entry, rejections []Rejection) key {
	k, n := v.scratch[:0], e.node
	if len(rejections) > 0 {
		k = k.flag(hopeless(rejections))
		for _, r := range rejections {
			k = k.text(r.Reason)
		}
		return k
	}
	if len(v.layout) > 0 && v.contested(n) {
		return append(k, '#').text(n.name) // its nominees would change the sums
	}
	k = k.number(e.affinity).number(e.taints).number(e.devices)
	for _, t := range v.layout {
		if domain := t.domainOf(n); t.fine {
			k = k.number(one(domain == nowhere))
		} else {
			k = k.number(int64(domain))
		}
	}
	for i, g := range v.gauges {
		if g.fine {
			if sum := g.at(n); sum != 0 {
				k = k.number(int64(i)).number(sum)
			}
		}
	}
	return k
}

func (v *view) join(e *entry, rejections []Rejection, score int64) {
	v.scratch = v.cohortKey(e, rejections)
	if e.cohort != nil {
		if e.score == score && e.cohort.key == string(v.scratch) {
			return
		}
		v.part(e)
	}
	h := v.byKey[string(v.scratch)]
	if h == nil {
		h = &cohort{key: string(v.scratch), at: len(v.cohorts), rejections: slices.Clone(rejections)}
		v.byKey[h.key], v.cohorts = h, append(v.cohorts, h)
	}
	at, found := h.tierOf(score)
	if !found {
		h.tiers = slices.Insert(h.tiers, at, tier{score: score})
	}
	t := &h.tiers[at]
	e.cohort, e.score, e.at = h, score, len(t.entries)
	t.entries = append(t.entries, e)
	h.size++
}

func (v *view) part(e *entry) {
	h := e.cohort
	at, _ := h.tierOf(e.score)
	t := &h.tiers[at]
	last := t.entries[len(t.entries)-1]
	t.entries[e.at], last.at = last, e.at
	if t.entries = t.entries[:len(t.entries)-1]; len(t.entries) == 0 {
		h.tiers = slices.Delete(h.tiers, at, at+1)
	}
	if h.size--; h.size == 0 {
		final := v.cohorts[len(v.cohorts)-1]
		v.cohorts[h.at], final.at = final, h.at
		v.cohorts = v.cohorts[:len(v.cohorts)-1]
		delete(v.byKey, h.key)
	}
}

func (h *cohort) tierOf(score int64) (at int, found bool) {
	return slices.BinarySearchFunc(h.tiers, score, func(t tier, score int64) int { return cmp.Compare(t.score, score) })
}

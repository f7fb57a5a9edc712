package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/proa-project/proa/internal/explain"
)

func (r *Report) broken() (n int) {
	for _, e := range r.Expectations {
		if !e.Passed {
			n++
		}
	}
	return n
}

func (r *Report) verdict() string {
	switch n := len(r.Expectations); {
	case r.Passed && n == 1:
		return "The expectation held"
	case r.Passed:
		return fmt.Sprintf("All %d expectations held", n)
	case n == 1:
		return "The expectation was broken"
	default:
		return fmt.Sprintf("%d of %d expectations broken", r.broken(), n)
	}
}

func plural(n float64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// setting says what was rehearsed.
func (r *Report) setting() string {
	text := fmt.Sprintf("%v on %s with %s, seed %d", r.Duration, plural(r.Nodes.Total[0][1], "node"), plural(r.Pods.Total[0][1], "Pod"), r.Seed)
	if len(r.Seeds) > 0 {
		failed := slices.DeleteFunc(slices.Clone(r.Seeds), func(t Trial) bool { return t.Passed })
		text += fmt.Sprintf(": the worst of %d, of which %d failed", len(r.Seeds), len(failed))
	}
	return text
}

// touched returns the workloads that changed, those that lost most first.
func (r *Report) touched() []Workload {
	all := slices.DeleteFunc(slices.Clone(r.Workloads), func(w Workload) bool { return len(w.Wanted)+len(w.Available)+len(w.Pods) == 3 && w.Wanted[0][0] == 0 })
	kept := func(w Workload) float64 {
		least, _ := w.Available.Range()
		if w.Available[0][1] == 0 {
			return 1
		}
		return least / w.Available[0][1]
	}
	slices.SortStableFunc(all, func(a, b Workload) int { return cmp.Compare(kept(a), kept(b)) })
	return all
}

// abridged returns the timeline, or if it is long its steps, its breaches and the two ends of the rest.
func (r *Report) abridged(most int) (moments []Moment) {
	skipped := 0
	for i, m := range r.Timeline {
		if m.Kind == Cluster && i >= most*3/4 && i < len(r.Timeline)-most/4 {
			skipped++
			continue
		}
		if skipped > 0 {
			moments = append(moments, Moment{r.Timeline[i-skipped].At, Cluster, fmt.Sprintf("… %d more, which -o json has", skipped)})
		}
		moments, skipped = append(moments, m), 0
	}
	return moments
}

// explanation is a breach's answer from `why`, or "" if it has none.
func (b Breach) explanation(colour bool) string {
	switch {
	case b.Why == nil:
		return ""
	case len(b.Why.Problems) == 0:
		return strings.Join(append([]string{fmt.Sprintf("At %v, proa why saw no fault in %s.", b.Why.At, harmless(b.Why.Subject))}, mapped(b.Why.Notes, harmless)...), "\n") + "\n"
	}
	// A lost zone has one for each of its nodes.
	brief := *b.Why.Report
	brief.Problems = slices.CompactFunc(slices.Clone(brief.Problems), func(a, b explain.Problem) bool { return a.Cause == b.Cause })
	if n := len(b.Why.Problems) - len(brief.Problems); n > 0 {
		brief.Notes = append([]string{fmt.Sprintf("-o json has %d more of the same cause.", n)}, brief.Notes...)
	}
	return fmt.Sprintf("At %v, proa why %s said:\n", b.Why.At, harmless(b.Why.Subject)) + brief.Text(colour)
}

func mapped(all []string, change func(string) string) (changed []string) {
	for _, text := range all {
		changed = append(changed, change(text))
	}
	return changed
}

// harmless keeps a cluster's text to one line that does nothing to a terminal.
func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) {
			return ' '
		} else if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

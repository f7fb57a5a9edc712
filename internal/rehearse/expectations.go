package rehearse

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

func newJudge(r *run, e scenario.Expectation) *judge {
	j := &judge{run: r, Expectation: e, byObject: map[scenario.Ref]*breach{}}
	switch {
	case e.Available != nil:
		j.text, j.idle = fmt.Sprintf("%s keeps at least %v available", nameOr(e.Available, "every workload"), e.AtLeast), "no workload had a Pod to lose"
		standings := map[*workload]*standing{}
		j.read = func(last bool) { j.readAvailable(standings, last) }
	case e.Pending != nil:
		j.text, j.idle = fmt.Sprintf("no Pod%s is Pending for more than %v", ofPods(e.Pending), e.AtMost), "no Pod was Pending"
		j.read = j.readPending
	case e.Drain != nil:
		j.text, j.read = fmt.Sprintf("the drain of %s finishes within %v", nameOr(e.Drain, "every node"), e.AtMost), j.readDrains
	case e.Rollout != nil:
		j.text, j.idle = fmt.Sprintf("the rollout of %s finishes within %v", nameOr(e.Rollout, "every workload"), e.AtMost), "nothing was rolled out"
		j.read = j.readRollouts
	case e.AtMost.Number == 0:
		j.text, j.read = nameOr(e.LostRequests, "every Service")+" loses no request", j.readLosses
	default:
		j.text, j.read = fmt.Sprintf("%s loses at most %v of its requests", nameOr(e.LostRequests, "every Service"), e.AtMost), j.readLosses
	}
	return j
}

func nameOr(t *scenario.Target, all string) string {
	switch {
	case t.All():
		return all
	case t.Selector != nil:
		return all + " with " + t.String()
	}
	return t.Ref.String()
}

func ofPods(t *scenario.Target) string {
	if t.Ref.Kind != nil {
		return " of " + t.Ref.String()
	}
	return nameOr(t, "")
}

func just(refs ...scenario.Ref) func() []scenario.Ref { return func() []scenario.Ref { return refs } }

// standing is what a workload has shown that it can do. It is not blamed for Pods that it has yet to gain.
type standing struct {
	// reached is the most that it has had available, and still wants.
	reached int
	// rising is set for one that a step has made, until it has first come up.
	rising bool
	// excusedAt is what one of a copy wanted, if it was short before anything happened.
	excusedAt int
}

// required returns how many a workload must have available now.
func (j *judge) required(w *workload, s *standing, last bool) int {
	if s.reached = min(max(s.reached, w.available), w.wanted); w.obj != nil && shapeOf(w.obj).rolledOut {
		s.rising = false
	}
	base := s.reached
	if last && w.wanted != s.excusedAt {
		base, s.rising = w.wanted, false
	}
	required := int(math.Ceil(j.AtLeast.Of(float64(base))))
	if j.Available.All() || s.rising {
		return min(required, base)
	}
	return required
}

func (j *judge) readAvailable(standings map[*workload]*standing, last bool) {
	for _, w := range j.census.workloads {
		if w.report.Wanted == nil || !j.Available.All() && j.Available.Ref != w.ref {
			continue
		}
		switch {
		case standings[w] != nil:
		case j.census.measured:
			standings[w] = &standing{rising: true}
		case j.Available.All() && j.inherited(w.obj) && w.available < w.wanted:
			standings[w] = &standing{excusedAt: w.wanted}
			j.notes.Insert(fmt.Sprintf("%v had only %d of %d available when it was copied, and is judged by that.", w.ref, w.available, w.wanted))
		default:
			standings[w] = &standing{reached: w.wanted}
		}
		required := j.required(w, standings[w], last)
		if required == 0 && w.available == 0 {
			continue
		}
		// Of those that are as near to their bound, the one that has lost most is the worst.
		r := reading{object: w.ref, badness: float64(required-w.available) - float64(w.available)/float64(2*max(w.wanted, w.available, 1)), ongoing: true}
		if r.describe = func() string { return j.describeAvailable(w) }; w.available < required {
			r.brokenAt, r.suspects = j.clock.Now(), just(w.ref)
		}
		j.see(r)
	}
}

func (j *judge) describeAvailable(w *workload) string {
	text := fmt.Sprintf("%v had %d of %d available at %v", w.ref, w.available, w.wanted, j.elapsed())
	if w.unpowered > 0 {
		text += fmt.Sprintf(", with %s on nodes that were down", counted(w.unpowered, "Pod"))
	}
	return text
}

// readSpan takes what is said of one that has ended, and of one that lasts. Those of a span that
// must end count against it at the last measure.
func (j *judge) readSpan(s *span, object scenario.Ref, ended, lasts string, overdue bool) {
	now, limit := j.clock.Now(), j.AtMost.Duration()
	length, ref := s.length(now), scenario.RefTo(s.of)
	r := reading{object: object, badness: length.Seconds(), ongoing: s.until.IsZero()}
	r.describe = func() string {
		if s.until.IsZero() {
			return fmt.Sprintf(lasts, ref, scenario.Duration(length))
		}
		return fmt.Sprintf(ended, ref, scenario.Duration(length))
	}
	switch {
	case length > limit:
		r.brokenAt, r.suspects = s.since.Add(limit), just(ref)
	case r.ongoing && overdue:
		r.brokenAt, r.suspects = now, just(ref)
	case r.ongoing:
		due := s.since.Add(limit + time.Millisecond)
		// A Pod that is merely starting is no reason to go on: a CronJob always has one.
		if j.reached(due); s.lineage == nil || length > j.habits.longestStart() {
			j.undecided = later(j.undecided, due)
		}
	}
	if r.ongoing && overdue {
		r.badness += scenario.Longest.Seconds()
	}
	j.see(r)
}

func (j *judge) readPending(bool) {
	for _, s := range j.census.pending {
		switch pod := s.of.(*corev1.Pod); {
		case !hasPod(j.Pending, pod, s.lineage):
		case s.fromTheStart && j.Pending.All() && j.inherited(pod):
			if !j.census.measured {
				j.notes.Insert(scenario.RefTo(pod).String() + " was Pending when it was copied, and is excused.")
			}
		default:
			j.readSpan(s, s.lineage[len(s.lineage)-1], "%v was Pending for %v", "%v was still Pending after %v", false)
		}
	}
}

func (j *judge) readDrains(last bool) {
	var waiting []scenario.Ref
	for _, s := range j.drains {
		if node := s.of.(*corev1.Node); j.Drain.HasNode(node) && s.waits {
			waiting = append(waiting, scenario.RefTo(node))
		} else if j.Drain.HasNode(node) {
			j.readSpan(s, scenario.RefTo(node), "%v was drained in %v", "%v was still not drained after %v", last)
		}
	}
	if last && len(waiting) > 0 && len(j.breaches) == 0 {
		j.see(reading{object: waiting[0], badness: math.MaxFloat64, brokenAt: j.clock.Now(), suspects: just(), describe: func() string {
			return fmt.Sprintf("the rehearsal ended before the turn of %v, with %s to go", waiting[0], counted(len(waiting), "node"))
		}})
	}
}

func (j *judge) readRollouts(last bool) {
	for _, s := range j.census.rollouts {
		if ref := scenario.RefTo(s.of); j.Rollout.All() || j.Rollout.Ref == ref {
			j.readSpan(s, ref, "%v rolled out in %v", "%v was still rolling out after %v", last)
		}
	}
}

// readLosses takes a percentage of the requests so far, and so may change its mind at the end.
func (j *judge) readLosses(last bool) {
	for _, t := range j.traffic {
		if !j.LostRequests.All() && j.LostRequests.Ref != t.service {
			continue
		}
		lost, allowed := math.Round(t.total.allLost()), j.AtMost.Of(t.total.sent)
		r := reading{object: t.service, badness: lost, restates: last, ongoing: t.rate.allLost() > 0, suspects: t.suspects, describe: func() string {
			if lost == 0 {
				return fmt.Sprintf("%v served all of %s requests", t.service, report.Number(math.Round(t.total.sent)))
			}
			return fmt.Sprintf("%v lost %s of %s requests (%s%%), %s", t.service, report.Number(lost), report.Number(math.Round(t.total.sent)), report.Number(100*lost/t.total.sent), t.causes())
		}}
		if lost > allowed || r.ongoing && lost >= allowed && !last {
			r.brokenAt = j.clock.Now()
		} else if lost <= allowed && (last || !r.ongoing) {
			j.acquit(t.service)
		}
		j.see(r)
	}
}

// suspects returns the Service, the workloads behind it, and their autoscalers.
func (t *traffic) suspects() []scenario.Ref {
	all := []scenario.Ref{t.service}
	for _, uid := range t.routes[0].pods {
		if m := t.census.pods[uid]; m != nil && !slices.Contains(all, m.owner()) {
			all = append(all, m.owner())
		}
	}
	return append(all, t.autoscalersOf(all)...)
}

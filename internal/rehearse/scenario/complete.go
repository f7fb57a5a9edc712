package scenario

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// MostReplicas is what one workload may want.
const MostReplicas = 150_000

// Complete checks what no one field can show, gives objects their namespace, puts the steps in
// order, and adds the usual expectations if there are none.
func (s *Scenario) Complete() error {
	s.Namespace = cmp.Or(s.Namespace, corev1.NamespaceDefault)
	if problems := validation.IsDNS1123Label(s.Namespace); len(problems) > 0 {
		return s.Errorf("namespace: %s", problems[0])
	}
	slices.SortStableFunc(s.Timeline, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	for _, t := range s.Targets() {
		if t.Ref.Kind != nil && t.Ref.Kind.Namespaced {
			t.Ref.Namespace = cmp.Or(t.Ref.Namespace, s.Namespace)
		}
	}
	err := s.Start.check()
	for _, step := range s.Timeline {
		if s.Duration != nil && step.At >= *s.Duration {
			err = cmp.Or(err, step.Errorf("the step is at %v, but the rehearsal ends at %v: raise its duration", step.At, *s.Duration))
		}
	}
	if i := slices.IndexFunc(s.Timeline, func(step Step) bool { return step.Replicas > MostReplicas }); i >= 0 {
		err = cmp.Or(err, s.Timeline[i].Errorf("replicas: the most is %d", MostReplicas))
	}
	for i := range s.Expect {
		err = cmp.Or(err, s.check(&s.Expect[i]))
	}
	if len(s.Expect) == 0 {
		s.Expect = s.usualExpectations()
	}
	return err
}

// Targets returns all that the scenario has.
func (s *Scenario) Targets() (all []*Target) {
	for i := range s.Pods {
		all = append(all, &s.Pods[i].Of)
	}
	for _, step := range s.Timeline {
		all = append(all, cmp.Or(step.SetImage, step.Scale, step.Drain, step.Upgrade, step.Lose, step.MemoryPressure, step.Demand))
	}
	for _, e := range s.Expect {
		all = append(all, cmp.Or(e.Available, e.Pending, e.Drain, e.Rollout, e.LostRequests))
	}
	return slices.DeleteFunc(all, func(t *Target) bool { return t == nil })
}

func (s Start) check() error {
	switch {
	case s.Cluster && s.Snapshot != nil:
		return s.Snapshot.Errorf("start from the cluster or from a snapshot, not from both")
	case !s.Cluster && s.Snapshot == nil && len(s.Nodes) == 0:
		return s.Errorf("start needs nodes, a snapshot or cluster: true")
	}
	for _, group := range s.Nodes {
		if group.Max != 0 && group.Max < group.Count {
			return group.Errorf("max is %d, which is less than the count of %d", group.Max, group.Count)
		}
	}
	return nil
}

func (s *Scenario) has(matches func(Step) bool) bool { return slices.ContainsFunc(s.Timeline, matches) }

func drains(step Step) bool { return step.Drain != nil || step.Upgrade != nil }

func releases(step Step) bool { return step.SetImage != nil || step.Apply != nil || step.Scale != nil }

func demands(step Step) bool { return step.Demand != nil }

// check refuses an expectation that has the wrong unit, or could not fail.
func (s *Scenario) check(e *Expectation) error {
	timed := e.Pending != nil || e.Drain != nil || e.Rollout != nil
	switch {
	case e.AtLeast.Unit == Seconds:
		return e.AtLeast.Errorf("atLeast: %q is not a number of Pods or a percentage", e.AtLeast)
	case !timed && e.AtMost.Unit == Seconds:
		return e.AtMost.Errorf("atMost: %q is not a number of requests or a percentage", e.AtMost)
	case timed && e.AtMost.Unit != Seconds && e.AtMost.Number != 0:
		return e.AtMost.Errorf("atMost: %q is not a duration%s", e.AtMost, durationHint(e.AtMost.text))
	case e.Drain != nil && !s.has(drains):
		return e.Drain.Errorf("the timeline has no drain or upgrade")
	case e.Rollout != nil && !s.has(releases):
		return e.Rollout.Errorf("the timeline has no setImage, apply or scale")
	case e.Pending != nil && s.Duration != nil && e.AtMost.Duration() >= time.Duration(*s.Duration):
		return e.AtMost.Errorf("atMost: no Pod can be Pending for over %v in a rehearsal of %v: raise its duration", e.AtMost, *s.Duration)
	case e.LostRequests != nil && e.AtMost.Unit == Percent && s.Duration == nil:
		return e.AtMost.Errorf("atMost: a percentage depends on how long the rehearsal runs: give it a duration")
	case e.LostRequests == nil:
		return nil
	}
	var served []string
	for _, step := range s.Timeline {
		if demands(step) && (e.LostRequests.All() || step.Demand.Ref == e.LostRequests.Ref) {
			return nil
		} else if demands(step) {
			served = append(served, step.Demand.String())
		}
	}
	return e.LostRequests.Errorf("the timeline has no demand on %v%s", e.LostRequests, Choose(e.LostRequests.String(), served))
}

func (s *Scenario) usualExpectations() []Expectation {
	all := &Target{text: "all"}
	bound := func(d time.Duration) Bound {
		return Bound{Number: d.Seconds(), Unit: Seconds, text: Duration(d).String()}
	}
	pending := 10 * time.Minute
	if s.Duration != nil {
		pending = min(pending, time.Duration(*s.Duration)/2)
	}
	usual := []Expectation{{Available: all, AtLeast: Bound{Number: 1, text: "1"}}, {Pending: all, AtMost: bound(pending)}}
	if s.has(drains) {
		usual = append(usual, Expectation{Drain: all, AtMost: bound(15 * time.Minute)})
	}
	if s.has(releases) {
		usual = append(usual, Expectation{Rollout: all, AtMost: bound(time.Hour)})
	}
	if s.has(demands) {
		usual = append(usual, Expectation{LostRequests: all, AtMost: Bound{text: "0"}})
	}
	return usual
}

package deployment

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// limits is a Deployment's spec in whole Pods.
type limits struct {
	replicas, surge, unavailable int
	recreate                     bool
}

func limitsOf(spec *appsv1.DeploymentSpec) limits {
	l := limits{replicas: int(*spec.Replicas), recreate: spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType}
	if l.recreate {
		return l
	}
	// Validation refuses the values that do not parse.
	l.surge, _ = intstr.GetScaledValueFromIntOrPercent(spec.Strategy.RollingUpdate.MaxSurge, l.replicas, true)
	l.unavailable, _ = intstr.GetScaledValueFromIntOrPercent(spec.Strategy.RollingUpdate.MaxUnavailable, l.replicas, false)
	if l.surge == 0 && l.unavailable == 0 {
		l.unavailable = 1 // rounding must not leave a rollout without room to move
	}
	l.unavailable = min(l.unavailable, l.replicas)
	return l
}

func (l limits) most() int  { return min(l.replicas+l.surge, math.MaxInt32) }
func (l limits) least() int { return l.replicas - l.unavailable }

// set is a ReplicaSet as the arithmetic sees it. Lists of them run from oldest to newest.
type set struct {
	// current marks the one that has the Deployment's template.
	current bool
	size    int
	// pods, terminating and available come from its status, which is stale if it has not
	// caught up with size.
	pods, terminating, available int
	stale                        bool
	// sizedFor and sizedWithin are the Deployment's replicas, and its limit with surge,
	// when the size was last set. sizedFor is negative if that is unknown.
	sizedFor, sizedWithin int
}

// serving leaves out the available Pods that are about to be deleted.
func (s set) serving() int { return min(s.available, s.size) }

// move is the next size of each set, and why.
type move struct {
	sizes []int
	why   string
}

func stay(sets []set) move {
	m := move{sizes: make([]int, len(sets))}
	for i, s := range sets {
		m.sizes[i] = s.size
	}
	return m
}

func (m move) because(format string, args ...any) move {
	m.why = fmt.Sprintf(format, args...)
	return m
}

func indexOfCurrent(sets []set) int {
	return slices.IndexFunc(sets, func(s set) bool { return s.current })
}

// roll takes one step of a rolling update. One of the sets must be current.
func roll(l limits, sets []set) move {
	m, current := stay(sets), indexOfCurrent(sets)
	size := sets[current].size
	if size > l.replicas {
		m.sizes[current] = l.replicas
		return m.because("the new ReplicaSet has more than the %d Pods wanted", l.replicas)
	}
	var old, oldPods, serving int
	stale := false
	for _, s := range sets {
		serving += s.serving()
		if !s.current {
			old, oldPods, stale = old+s.size, oldPods+max(s.size, s.pods), stale || s.stale
		}
	}
	if size < l.replicas {
		if stale {
			return m.because("waiting for an old ReplicaSet to count its Pods")
		}
		// An old Pod holds its place until it has really been deleted.
		if room := l.most() - oldPods - size; room > 0 {
			m.sizes[current] = min(size+room, l.replicas)
			return m.because("maxSurge allows %d Pods, and there are %d", l.most(), oldPods+size)
		}
	}
	if old == 0 {
		return m.because("no old Pods are wanted any more")
	}

	// Unavailable old Pods go first, but not so many that a broken template takes all their places.
	spare := old + sets[current].serving() - l.least()
	if spare <= 0 {
		return m.because("waiting for new Pods to become available: maxUnavailable requires %d", l.least())
	}
	shrink := func(budget int, floor func(set) int) {
		for i, s := range sets {
			if taken := min(budget, m.sizes[i]-floor(s)); !s.current && taken > 0 {
				m.sizes[i], budget = m.sizes[i]-taken, budget-taken
			}
		}
	}
	shrink(spare, set.serving)
	shrink(serving-l.least(), func(set) int { return 0 })
	return m.because("maxUnavailable requires %d available Pods, and there are %d", l.least(), serving)
}

// recreate takes one step of a Recreate update, and reports whether the old Pods are gone.
func recreate(l limits, sets []set) (m move, cleared bool) {
	m, cleared = stay(sets), true
	for i, s := range sets {
		if !s.current {
			m.sizes[i] = 0
			cleared = cleared && !s.stale && s.size+s.pods+s.terminating == 0
		}
	}
	if !cleared {
		return m.because("waiting for the old Pods to end"), false
	}
	if current := indexOfCurrent(sets); current >= 0 {
		m.sizes[current] = l.replicas
	}
	return m.because("no old Pods are left"), true
}

// rescaled reports whether the Deployment's replicas changed since the sets were sized.
func rescaled(l limits, sets []set) bool {
	return slices.ContainsFunc(sets, func(s set) bool { return s.size > 0 && s.sizedFor >= 0 && s.sizedFor != l.replicas })
}

// scale follows a change of replicas without advancing the rollout.
func scale(l limits, sets []set) move {
	m, current := stay(sets), indexOfCurrent(sets)
	var active []int
	for i, s := range sets {
		if s.size > 0 {
			active = append(active, i)
		}
	}
	only := current
	switch {
	case len(sets) == 0:
		return m.because("there is no ReplicaSet")
	case len(active) > 0 && !rescaled(l, sets) && slices.ContainsFunc(sets, func(s set) bool { return s.stale || s.pods > s.size }):
		return m.because("waiting for Pods that are no longer wanted to be deleted")
	case len(active) == 1:
		only = active[0]
	case len(active) == 0 && current < 0:
		only = len(sets) - 1
	case len(active) == 0:
	case current >= 0 && sets[current].size == l.replicas && sets[current].sizedFor == l.replicas && sets[current].available == l.replicas:
	case l.recreate:
		return m.because("a Recreate update does not share Pods between ReplicaSets")
	default:
		return spread(l, sets, active)
	}
	clear(m.sizes)
	m.sizes[only] = l.replicas
	return m.because("one ReplicaSet holds all %d Pods", l.replicas)
}

// spread shares a change of replicas between the active sets in proportion to their sizes.
func spread(l limits, sets []set, active []int) move {
	m := stay(sets)
	if l.replicas == 0 {
		clear(m.sizes)
		return m.because("no Pods are wanted")
	}
	total := 0
	for _, i := range active {
		total += sets[i].size
	}
	left := l.most() - total
	// The largest goes first. Among equals, the newer gains and the older loses.
	if left > 0 {
		slices.Reverse(active)
	}
	slices.SortStableFunc(active, func(a, b int) int { return cmp.Compare(sets[b].size, sets[a].size) })
	growing := left > 0
	for _, i := range active {
		if left == 0 {
			break
		}
		s := sets[i]
		share := int(math.Round(float64(s.size)*float64(l.most())/float64(cmp.Or(s.sizedWithin, total)))) - s.size
		if growing {
			share = min(share, left)
		} else {
			share = max(share, left)
		}
		m.sizes[i], left = s.size+share, left-share
	}
	m.sizes[active[0]] = max(m.sizes[active[0]]+left, 0)
	return m.because("%d ReplicaSets share %d Pods in proportion", len(active), l.most())
}

package job

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/workload"
)

// wanted returns how many Pods should be active.
func (r *review) wanted() int {
	parallelism := int(*r.spec.Parallelism)
	switch {
	case *r.spec.Suspend:
		return 0
	case r.spec.Completions != nil:
		return max(0, min(parallelism, r.completions-r.succeeded))
	case r.succeeded > 0: // the queue is empty, and the other workers finish what they have
		return len(r.pods.active)
	default:
		return parallelism
	}
}

// resize picks the Pods to create and delete. One that the Job does not need is released
// first and deleted by the next decision, so that it never counts as a failure.
func (r *review) resize() {
	untracked := byName(r.pods.untracked)
	if r.concluded() {
		r.remove = untracked[:min(len(untracked), burst)]
		return
	}
	wanted := r.wanted()
	if surplus := r.surplus(wanted); len(surplus) > 0 {
		for _, pod := range surplus[:min(len(surplus), burst)] {
			if tracked(pod) {
				r.release = append(r.release, pod)
			} else {
				r.remove = append(r.remove, pod)
			}
		}
		return
	}
	r.track = untracked[:min(len(untracked), burst)]
	missing := wanted - len(r.pods.active)
	if r.awaitsTheEnd() {
		missing -= len(r.pods.terminating)
	}
	switch missing = min(missing, burst); {
	case missing <= 0:
	case r.spec.BackoffLimitPerIndex == nil && r.waitsUntil(r.pods.streak.over()):
	case r.indexed:
		r.pickIndexes(missing)
	default:
		r.create = slices.Repeat([]int{noIndex}, missing)
	}
}

// waitsUntil reports whether t is yet to come, and if so asks for a decision then.
func (r *review) waitsUntil(t time.Time) bool {
	if !r.now.Before(t) {
		return false
	}
	r.wakeAt = workload.Sooner(r.wakeAt, t)
	return true
}

func (r *review) pickIndexes(missing int) {
	var stopping indexes
	if r.awaitsTheEnd() {
		for _, pod := range r.pods.terminating {
			stopping.add(indexOf(pod))
		}
	}
	for index := range outside(r.completions, r.completed, r.givenUp, r.pods.occupied, stopping) {
		// An index that waits out its back-off keeps its place.
		last := r.retried[index]
		if last == nil || !r.waitsUntil(endOf(last).Add(backOff(attemptsUpTo(last, r.spec.PodFailurePolicy).all()))) {
			r.create = append(r.create, index)
		}
		if missing--; missing == 0 {
			return
		}
	}
}

// surplus returns the active Pods that have no work: those of an index that is done, out
// of range or taken, and then those that have come least far.
func (r *review) surplus(wanted int) (surplus []*corev1.Pod) {
	useful := len(r.pods.active)
	if occupied := r.pods.occupied; r.indexed {
		useful = occupied.shared(indexes{{0, r.completions}}) - occupied.shared(r.completed) - occupied.shared(r.givenUp)
	}
	if len(r.pods.active) <= min(useful, wanted) {
		return nil
	}
	pods, taken := byName(r.pods.active), map[int]bool{}
	slices.SortStableFunc(pods, furthestFirst)
	for _, pod := range pods {
		index := indexOf(pod)
		if wanted == 0 || r.indexed && (!r.inRange(pod) || taken[index] || r.completed.has(index) || r.givenUp.has(index)) {
			surplus = append(surplus, pod)
		} else {
			taken[index] = true
			wanted--
		}
	}
	slices.Reverse(surplus)
	return surplus
}

func furthestFirst(a, b *corev1.Pod) int {
	progress := func(pod *corev1.Pod) (score int) {
		for _, reached := range [...]bool{tracked(pod), pod.Spec.NodeName != "", pod.Status.Phase == corev1.PodRunning, podstate.Ready(pod)} {
			if score *= 2; reached {
				score++
			}
		}
		return score
	}
	aSince, _ := podstate.ReadySince(a)
	bSince, _ := podstate.ReadySince(b)
	return cmp.Or(cmp.Compare(progress(b), progress(a)), aSince.Compare(bSince), cmp.Compare(restarts(a), restarts(b)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

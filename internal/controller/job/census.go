package job

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/controller/podstate"
)

type podSet map[types.UID]*corev1.Pod

// byName returns the Pods of several sets in a fixed order.
func byName(sets ...podSet) (pods []*corev1.Pod) {
	for _, set := range sets {
		pods = slices.AppendSeq(pods, maps.Values(set))
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// census sorts the Pods of one Job as they change, so that a decision looks only at those
// that need one. A Pod that has finished and lost its finalizer is in none of the sets.
type census struct {
	active, terminating podSet
	// untracked are the active Pods without the finalizer.
	untracked podSet
	// leaving and finished are the terminating and the finished Pods that have it.
	leaving, finished podSet
	// relabelled are yet to be held against the selector.
	relabelled podSet

	ready, restarts int
	// occupants counts the active Pods of each index, and occupied holds its keys.
	occupants map[int]int
	occupied  indexes
	streak    streak
}

func newCensus() *census {
	return &census{
		active: podSet{}, terminating: podSet{}, untracked: podSet{}, leaving: podSet{}, finished: podSet{}, relabelled: podSet{},
		occupants: map[int]int{},
	}
}

func (c *census) empty() bool { return len(c.active)+len(c.terminating)+len(c.finished) == 0 }

// change replaces one version of a Pod with the next. Either may be nil.
func (c *census) change(old, pod *corev1.Pod) {
	unchecked := old == nil
	if old != nil {
		unchecked = c.relabelled[old.UID] != nil || pod != nil && !maps.Equal(old.Labels, pod.Labels)
		if c.active[old.UID] != nil {
			c.countActive(old, -1)
		}
		for _, set := range [...]podSet{c.active, c.terminating, c.untracked, c.leaving, c.finished, c.relabelled} {
			delete(set, old.UID)
		}
	}
	if pod == nil {
		return
	}
	if unchecked {
		c.relabelled[pod.UID] = pod
	}
	switch {
	case podstate.Active(pod):
		c.active[pod.UID] = pod
		if c.countActive(pod, +1); !tracked(pod) {
			c.untracked[pod.UID] = pod
		}
	case !podstate.Finished(pod):
		if c.terminating[pod.UID] = pod; tracked(pod) {
			c.leaving[pod.UID] = pod
		}
	case tracked(pod):
		c.finished[pod.UID] = pod
	case old == nil && pod.DeletionTimestamp == nil:
		c.streak.note(pod) // it was counted before the controller last started
	}
}

func (c *census) countActive(pod *corev1.Pod, sign int) {
	if podstate.Ready(pod) {
		c.ready += sign
	}
	c.restarts += sign * restarts(pod)
	index := indexOf(pod)
	if c.occupants[index] += sign; c.occupants[index] > 0 {
		c.occupied.add(index)
	} else {
		delete(c.occupants, index)
		c.occupied.remove(index)
	}
}

// holds reports whether a Pod still has the finalizer.
func (c *census) holds(uid types.UID) bool {
	return c.finished[uid] != nil || c.leaving[uid] != nil || c.active[uid] != nil && c.untracked[uid] == nil
}

func (c *census) allTracked() []*corev1.Pod {
	return slices.DeleteFunc(byName(c.finished, c.leaving, c.active), func(pod *corev1.Pod) bool { return !tracked(pod) })
}

func tracked(pod *corev1.Pod) bool {
	return slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer)
}

func restarts(pod *corev1.Pod) (n int) {
	for _, statuses := range [...][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			n += int(statuses[i].RestartCount)
		}
	}
	return n
}

const noIndex = -1

func indexOf(pod *corev1.Pod) int {
	return annotated(pod, batchv1.JobCompletionIndexAnnotation, noIndex)
}

func annotated(pod *corev1.Pod, key string, otherwise int) int {
	if text, set := pod.Annotations[key]; set {
		if n, err := strconv.ParseUint(text, 10, 31); err == nil {
			return int(n)
		}
	}
	return otherwise
}

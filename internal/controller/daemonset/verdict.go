package daemonset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/workload"
)

// tally counts nodes. busy ones use up a rolling update's allowance.
type tally struct{ desired, scheduled, misscheduled, updated, ready, available, busy int32 }

func (t *tally) add(other tally, times int32) {
	t.desired += times * other.desired
	t.scheduled += times * other.scheduled
	t.misscheduled += times * other.misscheduled
	t.updated += times * other.updated
	t.ready += times * other.ready
	t.available += times * other.available
	t.busy += times * other.busy
}

// verdict is all that one node means to a DaemonSet.
type verdict struct {
	tally
	// create and remove are due at once.
	create bool
	remove []*corev1.Pod
	// outdated is a Pod that waits for its turn in a rolling update.
	outdated *corev1.Pod
	// hashes are the revisions that the node's Pods use.
	hashes []string
	// expires is when time alone changes the verdict.
	expires time.Time
}

func (b *blueprint) rolls() bool {
	return b.set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType
}

// surges reports whether a node's new Pod starts before its old one stops.
func (b *blueprint) surges() bool {
	return b.rolls() && scaled(b.set.Spec.UpdateStrategy.RollingUpdate.MaxSurge, 1) > 0
}

// allowance is how many nodes a rolling update may work on at once.
func (b *blueprint) allowance(desired int32) int {
	rolling := b.set.Spec.UpdateStrategy.RollingUpdate
	if b.surges() {
		return scaled(rolling.MaxSurge, desired)
	}
	return scaled(rolling.MaxUnavailable, desired)
}

func scaled(share *intstr.IntOrString, of int32) int {
	n, _ := intstr.GetScaledValueFromIntOrPercent(share, int(of), true) // validation refuses what does not parse
	return n
}

// bySeniority puts first the Pod that speaks for its node, and outlives its duplicates.
func bySeniority(a, b *corev1.Pod) int {
	// Their nodes are the same or empty, so this puts a bound Pod before an unbound one.
	return cmp.Or(cmp.Compare(b.Spec.NodeName, a.Spec.NodeName), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

// judge gives the verdict on a node, which is nil if it does not exist. It reorders pods.
// A failed Pod is left in place until retryAt.
func (b *blueprint) judge(node *corev1.Node, pods []*corev1.Pod, retryAt, now time.Time) (v verdict) {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil && podstate.Finished(pod) })
	slices.SortFunc(pods, bySeniority)
	suits := unfit
	if node != nil {
		suits = b.fit(node)
		v.tally = b.count(suits, pods, now)
	}

	var running []*corev1.Pod
	for _, pod := range pods {
		_, due := podstate.Available(pod, b.set.Spec.MinReadySeconds, now)
		v.hashes, v.expires = append(v.hashes, pod.Labels[hashLabel]), workload.Sooner(v.expires, due)
		switch {
		case pod.DeletionTimestamp != nil:
		case node == nil && pod.Spec.NodeName != "": // Pod garbage collection sees to it
		case suits != unfit && pod.Status.Phase == corev1.PodFailed && now.Before(retryAt):
			v.expires = workload.Sooner(v.expires, retryAt)
		case suits == unfit || podstate.Finished(pod):
			v.remove = append(v.remove, pod)
		default:
			running = append(running, pod)
		}
	}
	switch {
	case suits == unfit:
	case b.surges():
		ended := slices.ContainsFunc(pods, podstate.Finished)
		v.create = suits == wanted && len(running) == 0 && !ended
		b.overlap(&v, suits, running, ended, now)
	default:
		v.create = suits == wanted && len(pods) == 0
		b.takeTurns(&v, suits, running, now)
	}
	return v
}

func (b *blueprint) available(pod *corev1.Pod, now time.Time) bool {
	available, _ := podstate.Available(pod, b.set.Spec.MinReadySeconds, now)
	return available
}

func one(holds bool) int32 {
	if holds {
		return 1
	}
	return 0
}

func (b *blueprint) count(suits fit, pods []*corev1.Pod, now time.Time) tally {
	if suits != wanted || len(pods) == 0 {
		return tally{desired: one(suits == wanted), misscheduled: one(len(pods) > 0)}
	}
	return tally{desired: 1, scheduled: 1, updated: one(b.updated(pods[0])), ready: one(podstate.Ready(pods[0])), available: one(b.available(pods[0], now))}
}

// takeTurns keeps at most one Pod on the node.
func (b *blueprint) takeTurns(v *verdict, suits fit, running []*corev1.Pod, now time.Time) {
	if len(running) != 1 {
		v.remove = append(v.remove, running[min(1, len(running)):]...)
		v.busy = one(suits == wanted)
		return
	}
	pod := running[0]
	v.busy = one(!b.available(pod, now))
	switch {
	case !b.rolls() || b.updated(pod):
	case v.busy > 0: // replacing it costs no availability
		v.remove = append(v.remove, pod)
	default:
		v.outdated = pod
	}
}

// overlap keeps at most an old and a new Pod on the node. A Pod that has ended holds the
// place of the new one, or else failures would pile up faster than the back-off clears them.
func (b *blueprint) overlap(v *verdict, suits fit, running []*corev1.Pod, ended bool, now time.Time) {
	var old, successor *corev1.Pod
	for _, pod := range running {
		switch updated := b.updated(pod); {
		case updated && successor == nil:
			successor = pod
		case !updated && old == nil:
			old = pod
		default:
			v.remove = append(v.remove, pod)
		}
	}
	switch {
	case old == nil:
	case successor != nil && (b.available(successor, now) || !podstate.Ready(old)):
		v.remove, v.busy = append(v.remove, old), 1 // the deletion may yet fail
	case successor != nil || ended || len(running) > 1: // a duplicate goes before a successor comes
		v.busy = 1
	case suits == wanted && !b.available(old, now):
		v.create = true
	default:
		v.outdated = old
	}
}

package statefulset

import (
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/workload"
)

// roster is a set with its Pods, at one moment.
type roster struct {
	set *appsv1.StatefulSet
	// pods are by ordinal. Those outside the set's range are surplus.
	pods map[int]*corev1.Pod
	// current names the revision that a rollout leaves, and update the one that it leads to.
	current, update string
	now             time.Time
}

// move is the ordinals whose Pods come and go next, and why.
type move struct {
	create, remove []int
	why            string
}

func (m move) because(format string, args ...any) move {
	m.why = fmt.Sprintf(format, args...)
	return m
}

func (r *roster) surplus(ordinal int) bool {
	start, end := ordinals(r.set)
	return ordinal < start || ordinal >= end
}

func (r *roster) occupied() []int { return slices.Sorted(maps.Keys(r.pods)) }

func ready(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning && podstate.Ready(pod) }

func (r *roster) serving(ordinal int) bool {
	pod := r.pods[ordinal]
	if pod == nil || pod.DeletionTimestamp != nil || !ready(pod) {
		return false
	}
	available, _ := podstate.Available(pod, r.set.Spec.MinReadySeconds, r.now)
	return available
}

// next decides. An ordinal is filled only once its last Pod has left the API, however long
// that takes: until then the Pod may still be running, on a node that cannot say so.
func (r *roster) next() move {
	if r.set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return r.together()
	}
	return r.inOrder()
}

func (r *roster) inOrder() move {
	start, end := ordinals(r.set)
	for ordinal := start; ordinal < end; ordinal++ {
		switch pod := r.pods[ordinal]; {
		case pod == nil:
			return move{create: []int{ordinal}}.because("ordinal %d is the lowest without a Pod", ordinal)
		case podstate.Finished(pod):
			return r.remove(ordinal, "has ended")
		case !r.serving(ordinal):
			return r.await(ordinal)
		}
	}
	surplus := slices.DeleteFunc(r.occupied(), func(ordinal int) bool { return !r.surplus(ordinal) })
	if len(surplus) == 0 {
		return r.roll()
	}
	// Taking away a broken Pod does no harm, unless another is broken too.
	last := len(surplus) - 1
	if !r.serving(surplus[last]) && slices.ContainsFunc(surplus[:last], func(ordinal int) bool { return !r.serving(ordinal) }) {
		return r.await(surplus[last])
	}
	return r.remove(surplus[last], "is the highest of those no longer wanted")
}

func (r *roster) together() (m move) {
	start, end := ordinals(r.set)
	for ordinal := start; ordinal < end && len(m.create) < workload.Burst; ordinal++ {
		if r.pods[ordinal] == nil {
			m.create = append(m.create, ordinal)
		}
	}
	for _, ordinal := range slices.Backward(r.occupied()) {
		if pod := r.pods[ordinal]; pod.DeletionTimestamp == nil && (r.surplus(ordinal) || podstate.Finished(pod)) && len(m.remove) < workload.Burst {
			m.remove = append(m.remove, ordinal)
		}
	}
	if len(m.remove) > 0 {
		return m.because("%d Pods have ended or are no longer wanted", len(m.remove))
	}
	// Even a parallel set updates one Pod at a time.
	rolled := r.roll()
	if m.remove, m.why = rolled.remove, rolled.why; len(m.create) > 0 {
		return m.because("%d ordinals have no Pod", len(m.create))
	}
	return m
}

// roll replaces the highest outdated Pod, if all above it serve.
func (r *roster) roll() move {
	strategy := r.set.Spec.UpdateStrategy
	if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		return move{}.because("Pods are updated only when they are deleted")
	}
	lowest, end := ordinals(r.set)
	if strategy.RollingUpdate != nil {
		lowest += int(*strategy.RollingUpdate.Partition)
	}
	for ordinal := end - 1; ordinal >= lowest; ordinal-- {
		if pod := r.pods[ordinal]; pod != nil && revisionOf(pod) != r.update {
			return r.remove(ordinal, "is the highest with an old template")
		}
		if !r.serving(ordinal) {
			return r.await(ordinal)
		}
	}
	return move{}.because("every Pod from ordinal %d up has the latest template", lowest)
}

func (r *roster) remove(ordinal int, why string) move {
	pod := r.pods[ordinal]
	if pod.DeletionTimestamp != nil {
		return r.await(ordinal)
	}
	return move{remove: []int{ordinal}}.because("%s %s", pod.Name, why)
}

func (r *roster) await(ordinal int) move {
	if pod := r.pods[ordinal]; pod != nil && pod.DeletionTimestamp != nil {
		return move{}.because("waiting for %s to be gone", pod.Name)
	}
	return move{}.because("waiting for %s to become available", withOrdinal(r.set.Name, ordinal))
}

// firstUpdated is the lowest ordinal whose Pod is made from the latest template.
func (r *roster) firstUpdated(status *appsv1.StatefulSetStatus) int {
	start, _ := ordinals(r.set)
	switch strategy := r.set.Spec.UpdateStrategy; {
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType || r.current == r.update:
		return start
	case strategy.RollingUpdate == nil: // with no partition at all, the boundary follows the rollout down
		return start + int(status.CurrentReplicas)
	default:
		return start + int(*strategy.RollingUpdate.Partition)
	}
}

// count returns the set's status, and when the next ready Pod will become available.
func (r *roster) count() (s appsv1.StatefulSetStatus, next time.Time) {
	s = appsv1.StatefulSetStatus{
		ObservedGeneration: r.set.Generation, Replicas: int32(len(r.pods)), CurrentRevision: r.current, UpdateRevision: r.update,
		CollisionCount: r.set.Status.CollisionCount, Conditions: r.set.Status.Conditions,
	}
	if s.CollisionCount == nil {
		s.CollisionCount = new(int32)
	}
	for _, pod := range r.pods {
		if ready(pod) {
			s.ReadyReplicas++
			available, due := podstate.Available(pod, r.set.Spec.MinReadySeconds, r.now)
			if next = workload.Sooner(next, due); available {
				s.AvailableReplicas++
			}
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == r.current {
			s.CurrentReplicas++
		}
		if pod.DeletionTimestamp == nil && revisionOf(pod) == r.update {
			s.UpdatedReplicas++
		}
	}
	wanted, rolling := *r.set.Spec.Replicas, r.set.Spec.UpdateStrategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
	if rolling && s.Replicas == wanted && s.UpdatedReplicas == wanted && s.ReadyReplicas == wanted {
		s.CurrentRevision, s.CurrentReplicas = r.update, wanted
	}
	return s, next
}

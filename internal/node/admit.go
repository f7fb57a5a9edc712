package node

import (
	"cmp"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

// admission is the node's own word on a Pod, which may have been bound without a scheduler.
type admission struct {
	granted bool
	refusal *placement.Refusal
	// footprint is that of the version sized.
	footprint placement.Footprint
	sized     *corev1.Pod
}

// admitted also holds for a Pod that an earlier agent let in, whatever has changed since.
func (s *podState) admitted() bool {
	s.admission.granted = s.admission.granted || s.admission.refusal == nil && (s.sandboxUp ||
		len(s.pod.Status.ContainerStatuses) > 0 || slices.ContainsFunc(s.containers, func(c *containerState) bool { return c.current != nil }))
	return s.admission.granted
}

// awaitsAdmission reports whether nothing may be done or said about a Pod yet.
func (s *podState) awaitsAdmission() bool {
	return !s.terminating() && !finished(s.pod.Status.Phase) && !s.admitted()
}

// holdsRoom is never true for longer than the scheduler thinks, since both follow the API's Pods
// in order. So a Pod that is placed in the room of another is not refused.
func (s *podState) holdsRoom() bool {
	return !s.gone && !finished(s.pod.Status.Phase) && s.admitted()
}

func (a *agent) footprintsWithout(excluded ...*podState) iter.Seq[*placement.Footprint] {
	return func(yield func(*placement.Footprint) bool) {
		for _, state := range a.pods {
			if !state.holdsRoom() || slices.Contains(excluded, state) {
				continue
			}
			known := &state.admission
			if known.sized == nil || !placement.SameNeeds(known.sized, state.pod) {
				known.footprint = placement.FootprintOf(state.pod)
			}
			if known.sized = state.pod; !yield(&known.footprint) {
				return
			}
		}
	}
}

// admit decides on a new Pod. Unless that lets it in, the plan is all that is to be done.
func (a *agent) admit(state *podState) loop.Plan {
	if state.admission.refusal != nil {
		return loop.Plan{}
	}
	if !a.adopted {
		a.wait(state)
		return loop.Plan{}
	}
	node := a.currentNode()
	refusal := cmp.Or(a.vet(state), placement.Admit(state.pod, node, a.footprintsWithout()))
	if state.admission.granted = refusal == nil; refusal == nil {
		return loop.Plan{}
	}
	if refusal.Resource != "" && state.critical() && a.preemptFor(state, node) {
		a.wait(state)
		return loop.Plan{}
	}
	refuse := func(result client.Result) {
		if result.Err == nil && state.awaitsAdmission() {
			state.admission.refusal = refusal
			a.env.Record(loop.Warning(state.pod, refusal.Reason, "%s", refusal.Message))
			a.statuses.Add(state.uid)
		}
	}
	stored := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
	if stored == nil {
		if a.self.registered { // its labels and size went with it, and its Pods are about to
			a.wait(state)
		} else {
			refuse(client.Result{})
		}
		return loop.Plan{}
	}
	// The scheduler may have seen a newer Node. If so, this write, which changes nothing, conflicts.
	return loop.Do(loop.Write(client.UpdateStatus(stored)).Done(refuse))
}

// preemptFor ends as few Pods as give a critical one room, and reports whether any will. It spares
// Guaranteed Pods first, and those that are going anyway last.
func (a *agent) preemptFor(state *podState, node *corev1.Node) bool {
	victims := a.podsWhere(func(other *podState) bool {
		return other.holdsRoom() && (!other.critical() || other.pod.Spec.Priority != nil && *other.pod.Spec.Priority < corehelpers.PodPriority(state.pod))
	})
	fits := func(without []*podState) bool {
		return placement.Admit(state.pod, node, a.footprintsWithout(without...)) == nil
	}
	if !fits(victims) {
		return false
	}
	claim := func(s *podState) int {
		if s.ending() {
			return -1
		}
		return slices.Index([]corev1.PodQOSClass{corev1.PodQOSBestEffort, corev1.PodQOSBurstable, corev1.PodQOSGuaranteed}, s.pod.Status.QOSClass)
	}
	slices.SortStableFunc(victims, func(x, y *podState) int { return claim(y) - claim(x) })
	for i := 0; i < len(victims); {
		if fewer := slices.Delete(slices.Clone(victims), i, i+1); fits(fewer) {
			victims = fewer
		} else {
			i++
		}
	}
	d := doom{reason: "Preempting", message: "Preempted in order to admit critical pod", graceSeconds: wholeGrace, disruption: true}
	for _, victim := range victims {
		a.condemn(victim, d, loop.Warning(victim.pod, d.reason, "%s", d.message))
	}
	return true
}

// wait has a Pod decided again when the node's other Pods change.
func (a *agent) wait(state *podState) {
	if !slices.Contains(a.waiting, state) {
		a.waiting = append(a.waiting, state)
	}
}

// wakeWaiting takes the Pods that wait by priority, and then oldest first.
func (a *agent) wakeWaiting() {
	if !a.adopted {
		return
	}
	slices.SortStableFunc(a.waiting, func(x, y *podState) int {
		return cmp.Or(cmp.Compare(corehelpers.PodPriority(y.pod), corehelpers.PodPriority(x.pod)), x.pod.CreationTimestamp.Compare(y.pod.CreationTimestamp.Time))
	})
	for _, state := range a.waiting {
		a.lifecycles.Add(state.uid)
	}
	a.waiting = nil
}

// refusedStatus returns the status of a Pod that this agent or an earlier one refused.
func (s *podState) refusedStatus() (status corev1.PodStatus, refused bool) {
	status = s.pod.Status
	if refusal := s.admission.refusal; refusal != nil && !finished(status.Phase) {
		return corev1.PodStatus{
			Phase: corev1.PodFailed, Reason: refusal.Reason, Message: podstate.RejectedPrefix + refusal.Message,
			QOSClass: status.QOSClass, StartTime: new(stamp(s.seenAt)), ObservedGeneration: s.pod.Generation,
		}, true
	}
	return status, podstate.Rejected(s.pod)
}

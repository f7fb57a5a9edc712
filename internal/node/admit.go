package node

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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

func (a *agent) footprints(yield func(*placement.Footprint) bool) {
	for _, state := range a.pods {
		if !state.holdsRoom() {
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

// admit decides on a new Pod. Unless that lets it in, the plan is all that is to be done.
func (a *agent) admit(state *podState) loop.Plan {
	if state.admission.refusal != nil {
		return loop.Plan{}
	}
	if !a.adopted {
		a.unadmitted = append(a.unadmitted, state.uid)
		return loop.Plan{}
	}
	r, now := registration{agent: a}, a.env.Now()
	stored := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
	var node *corev1.Node
	if stored == nil {
		node = r.newNode(now)
	} else {
		node = object.Shallow(stored)
		node.Status = r.nodeStatus(stored.Status, now) // which may not have been written yet
	}
	refusal := placement.Admit(state.pod, node, a.footprints)
	if state.admission.granted = refusal == nil; refusal == nil {
		return loop.Plan{}
	}
	refuse := func(result client.Result) {
		if result.Err == nil && state.awaitsAdmission() {
			state.admission.refusal = refusal
			a.env.Record(loop.Warning(state.pod, refusal.Reason, "%s", refusal.Message))
			a.statuses.Add(state.uid)
		}
	}
	if stored == nil {
		refuse(client.Result{})
		return loop.Plan{}
	}
	// The scheduler may have seen a newer Node. If so, this write, which changes nothing, conflicts.
	return loop.Do(loop.Write(client.UpdateStatus(stored)).Done(refuse))
}

// admitInOrder takes up the Pods that came before it was known what already runs, oldest first.
func (a *agent) admitInOrder() {
	waiting := slices.DeleteFunc(a.unadmitted, func(uid types.UID) bool { return a.pods[uid] == nil })
	slices.SortStableFunc(waiting, func(x, y types.UID) int {
		return a.pods[x].pod.CreationTimestamp.Compare(a.pods[y].pod.CreationTimestamp.Time)
	})
	for _, uid := range waiting {
		a.lifecycles.Add(uid)
	}
	a.unadmitted = nil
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

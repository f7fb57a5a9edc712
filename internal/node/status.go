package node

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// quietStart is how long a Pod that is getting on with its start may go unreported. Most
// run by then, which saves a write.
const quietStart = 250 * time.Millisecond

// decideStatus reports on a Pod, and removes a deleted one once nothing of it runs. It has
// a queue of its own, so that containers never wait for the API.
func (a *agent) decideStatus(uid types.UID) loop.Plan {
	state := a.pods[uid]
	if state == nil || state.gone || state.awaitsAdmission() && state.admission.refusal == nil {
		return loop.Plan{}
	}
	pod, now := state.pod, a.env.Now()
	if due := state.seenAt.Add(quietStart); state.moving && now.Before(due) {
		return loop.Plan{WakeAt: due}
	}
	if status := a.statusOf(state, now); !equality.Semantic.DeepEqual(&status, &pod.Status) {
		reported := object.Shallow(pod)
		reported.Status = status
		return loop.Do(loop.Write(client.UpdateStatus(reported)))
	}
	if state.terminating() && graceSeconds(pod) > 0 && finished(pod.Status.Phase) && !state.anyRunning() && !state.sandboxUp {
		return loop.Do(loop.Write(client.DeleteWith(pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})))
	}
	return loop.Plan{}
}

func finished(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// stamp has the precision that the API keeps, so that an unchanged status compares equal.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (a *agent) podAddress(state *podState) netip.Addr {
	switch {
	case state.pod.Spec.HostNetwork:
		return a.Address
	case len(state.addresses) > 0:
		return state.addresses[0]
	default:
		return netip.Addr{}
	}
}

func (a *agent) statusOf(state *podState, now time.Time) corev1.PodStatus {
	status, refused := state.refusedStatus()
	if refused {
		return status
	}
	pod, members := state.pod, state.members()
	status.ObservedGeneration = pod.Generation
	if status.StartTime == nil {
		status.StartTime = new(stamp(state.seenAt))
	}
	status.HostIP = a.Address.String()
	status.HostIPs = []corev1.HostIP{{IP: status.HostIP}}
	if address := a.podAddress(state); address.IsValid() {
		status.PodIP = address.String()
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	status.Phase = phaseOf(state, members)

	over := state.terminating() || state.outcome(members) != ""
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, m := range members {
		if reported := containerStatus(pod, m, over); m.role == mainRole {
			status.ContainerStatuses = append(status.ContainerStatuses, reported)
		} else {
			status.InitContainerStatuses = append(status.InitContainerStatuses, reported)
		}
	}
	slices.SortFunc(status.ContainerStatuses, func(a, b corev1.ContainerStatus) int { return strings.Compare(a.Name, b.Name) })
	status.Conditions = conditionsOf(state, members, status.Phase, now)
	return status
}

// phaseOf calls a Pod finished only when it holds nothing on the node any more.
func phaseOf(state *podState, members []member) corev1.PodPhase {
	outcome := state.outcome(members)
	switch {
	case finished(state.pod.Status.Phase), outcome != "" && !state.anyRunning() && !state.sandboxUp:
		return outcome
	case slices.ContainsFunc(members, func(m member) bool { return m.role == mainRole && m.current == nil }):
		return corev1.PodPending
	default:
		return corev1.PodRunning
	}
}

// containerStatus is told whether the Pod is over, in which case nothing waits to run again.
func containerStatus(pod *corev1.Pod, m member, over bool) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: m.name, Image: m.spec.Image, Ready: m.ready(), Started: new(m.started())}
	if m.current == nil {
		status.State.Waiting = new(m.blocked)
		if m.blocked.Reason == "" {
			if status.State.Waiting.Reason = "ContainerCreating"; len(pod.Spec.InitContainers) > 0 {
				status.State.Waiting.Reason = "PodInitializing"
			}
		}
		return status
	}
	run := m.current
	status.ContainerID, status.Image, status.ImageID, status.RestartCount = run.ID, run.Image, run.ImageID, run.Attempt
	status.LastTerminationState.Terminated = termination(m.previous)
	switch {
	case m.running():
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: stamp(run.StartedAt)}
	case m.blocked.Reason != "" && !over:
		status.State.Waiting, status.LastTerminationState.Terminated = new(m.blocked), termination(run)
	case !over && (m.stop.replaces || m.stop.unhealthy && m.succeeded() && pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure):
		// The API lets no container run again that it has seen finish for good.
		status.State.Waiting, status.LastTerminationState.Terminated = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}, termination(run)
	default:
		status.State.Terminated = termination(run)
	}
	return status
}

func termination(run *runtime.Container) *corev1.ContainerStateTerminated {
	if run == nil || run.Exit == nil {
		return nil
	}
	return &corev1.ContainerStateTerminated{
		ContainerID: run.ID, ExitCode: run.Exit.Code, Reason: run.Exit.Reason, Message: run.Exit.Message,
		StartedAt: stamp(run.StartedAt), FinishedAt: stamp(run.Exit.At),
	}
}

// verdict is a condition without its type and times. The zero verdict is true.
type verdict struct {
	unmet           bool
	reason, message string
}

func conditionsOf(state *podState, members []member, phase corev1.PodPhase, now time.Time) []corev1.PodCondition {
	pod := state.pod
	initialized, containersReady := initializedVerdict(members), containersVerdict(members)
	switch phase {
	case corev1.PodSucceeded:
		initialized.reason, containersReady = "PodCompleted", verdict{unmet: true, reason: "PodCompleted"}
	case corev1.PodFailed:
		containersReady = verdict{unmet: true, reason: "PodFailed"}
	default:
	}
	own := []struct {
		name corev1.PodConditionType
		verdict
	}{
		{corev1.PodReadyToStartContainers, verdict{unmet: !state.sandboxUp}},
		{corev1.PodInitialized, initialized},
		{corev1.PodReady, cmp.Or(containersReady, gatesVerdict(pod))},
		{corev1.ContainersReady, containersReady},
		{corev1.PodScheduled, verdict{}},
	}

	conditions := slices.Clone(pod.Status.Conditions)
	for _, each := range own {
		condition := corev1.PodCondition{
			Type: each.name, Status: corev1.ConditionTrue, Reason: each.reason, Message: each.message,
			ObservedGeneration: pod.Generation, LastTransitionTime: stamp(now),
		}
		if each.unmet {
			condition.Status = corev1.ConditionFalse
		}
		if before := findCondition(pod, each.name); before != nil && before.Status == condition.Status {
			condition.LastTransitionTime = before.LastTransitionTime
		}
		conditions = append(slices.DeleteFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == each.name }), condition)
	}
	return conditions
}

func findCondition(pod *corev1.Pod, name corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == name {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

func namesOf(members []member, include func(member) bool) string {
	var names []string
	for _, m := range members {
		if include(m) {
			names = append(names, m.name)
		}
	}
	return strings.Join(names, " ")
}

func initializedVerdict(members []member) verdict {
	if len(unblocked(members)) == len(members) {
		return verdict{}
	}
	return verdict{true, "ContainersNotInitialized", "containers with incomplete status: [" + namesOf(members, member.holdsUp) + "]"}
}

func containersVerdict(members []member) verdict {
	if unready := namesOf(members, func(m member) bool { return m.role != initRole && !m.ready() }); unready != "" {
		return verdict{true, "ContainersNotReady", "containers with unready status: [" + unready + "]"}
	}
	return verdict{}
}

func gatesVerdict(pod *corev1.Pod) verdict {
	var unmet []string
	for _, gate := range pod.Spec.ReadinessGates {
		if condition := findCondition(pod, gate.ConditionType); condition == nil {
			unmet = append(unmet, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		} else if condition.Status != corev1.ConditionTrue {
			unmet = append(unmet, fmt.Sprintf("the status of pod readiness gate %q is not \"True\", but %v", gate.ConditionType, condition.Status))
		}
	}
	if len(unmet) > 0 {
		return verdict{true, "ReadinessGatesNotReady", strings.Join(unmet, ", ")}
	}
	return verdict{}
}

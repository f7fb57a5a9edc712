package node

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podresource "k8s.io/component-helpers/resource"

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
	if status := a.statusOf(state, now); !object.Equal(&status, &pod.Status) {
		reported := object.Shallow(state.asked)
		if reported.Status = status; state.static {
			a.podChanged(pod, reported)
			a.mirrors.Add(object.KeyOf(pod))
			return loop.Plan{}
		}
		return loop.Do(loop.Write(client.UpdateStatus(reported)))
	}
	if state.terminating() && graceSeconds(pod) > 0 && finished(pod.Status.Phase) && state.cleared {
		return loop.Do(loop.Write(client.DeleteWith(pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})))
	}
	return loop.Plan{}
}

func finished(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}

// podMessageBytes is shared among the termination messages of a Pod's containers.
const podMessageBytes = 12 << 10

// stamp has the precision that the API keeps, so that an unchanged status compares equal.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// place gives a status the addresses of the node, and of the Pod if it has any.
func (a *agent) place(status *corev1.PodStatus, state *podState) {
	status.HostIP, status.HostIPs = a.Addresses[0].String(), nil
	for _, address := range a.Addresses {
		status.HostIPs = append(status.HostIPs, corev1.HostIP{IP: address.String()})
	}
	if addresses := a.podAddresses(state); len(addresses) > 0 {
		status.PodIP, status.PodIPs = addresses[0].String(), nil
		for _, address := range addresses {
			status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: address.String()})
		}
	}
}

func (a *agent) podAddresses(state *podState) []netip.Addr {
	if state.pod.Spec.HostNetwork {
		return a.Addresses
	}
	return state.addresses
}

func (a *agent) podAddress(state *podState) netip.Addr {
	if addresses := a.podAddresses(state); len(addresses) > 0 {
		return addresses[0]
	}
	return netip.Addr{}
}

func (a *agent) statusOf(state *podState, now time.Time) corev1.PodStatus {
	status, refused := state.refusedStatus()
	if refused {
		return status
	}
	pod, members := state.pod, state.members()
	status.ObservedGeneration = pod.Generation
	status.StartTime = state.startTime()
	a.place(&status, state)
	status.Phase = phaseOf(state, members)

	if state.doom != nil && finished(status.Phase) {
		status.Reason, status.Message = state.doom.reason, state.doom.message
	}
	if pod.Spec.Resources != nil {
		status.Resources = cmp.Or(state.resize.from, pod).Spec.Resources
		status.AllocatedResources = podresource.PodRequests(pod, podresource.PodResourcesOptions{ExcludeOverhead: true})
	}

	over, reached := !state.active(), len(unblocked(members))
	status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses = nil, nil, nil
	lists := [...]*[]corev1.ContainerStatus{
		mainRole: &status.ContainerStatuses, ephemeralRole: &status.EphemeralContainerStatuses,
		initRole: &status.InitContainerStatuses, sidecarRole: &status.InitContainerStatuses,
	}
	for i, m := range append(members, state.visitors()...) {
		reported := a.containerStatus(m, over)
		if m.current == nil && finished(status.Phase) && i < reached {
			reported.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 137, Reason: "ContainerStatusUnknown", Message: "The container could not be located when the pod was terminated",
			}}
		}
		for _, ended := range []*corev1.ContainerStateTerminated{reported.State.Terminated, reported.LastTerminationState.Terminated} {
			if share := podMessageBytes / (len(members) + len(pod.Spec.EphemeralContainers)); ended != nil && len(ended.Message) > share {
				ended.Message = strings.ToValidUTF8(ended.Message[:share], "")
			}
		}
		*lists[m.role] = append(*lists[m.role], reported)
	}
	slices.SortFunc(status.ContainerStatuses, func(a, b corev1.ContainerStatus) int { return strings.Compare(a.Name, b.Name) })
	status.Conditions = conditionsOf(state, members, status.Phase, now)
	return status
}

// phaseOf calls a Pod finished only when it holds nothing on the node any more.
func phaseOf(state *podState, members []member) corev1.PodPhase {
	outcome := state.outcome(members)
	switch {
	case finished(state.pod.Status.Phase), outcome != "" && !state.anyRunning() && !state.sandboxUp && !state.devices.held:
		return outcome
	case slices.ContainsFunc(members, func(m member) bool {
		return m.role == mainRole && (m.current == nil || m.running() && !m.up() && m.current.Attempt == 0)
	}):
		return corev1.PodPending
	default:
		return corev1.PodRunning
	}
}

// containerStatus is told whether the Pod is over, in which case nothing waits to run again.
func (a *agent) containerStatus(m member, over bool) corev1.ContainerStatus {
	pod := m.of.pod
	status := corev1.ContainerStatus{Name: m.name, Image: m.spec.Image, Ready: m.ready(), VolumeMounts: a.mountStatuses(m), AllocatedResourcesStatus: a.deviceHealth(m)}
	if m.role != ephemeralRole {
		status.Started = new(m.started())
	}
	if m.current == nil {
		status.State.Waiting = new(m.blocked)
		if m.blocked.Reason == "" {
			if status.State.Waiting.Reason = "ContainerCreating"; len(pod.Spec.InitContainers) > 0 && m.role != ephemeralRole {
				status.State.Waiting.Reason = "PodInitializing"
			}
		}
		return status
	}
	run := m.current
	status.ContainerID, status.Image, status.ImageID, status.RestartCount = run.ID, run.Image, run.ImageID, run.Attempt
	status.LastTerminationState.Terminated = termination(m.previous)
	if status.Resources = &m.spec.Resources; m.running() && m.enacted != nil {
		status.Resources = m.enacted
	}
	if status.AllocatedResources = m.spec.Resources.Requests; run.User != nil {
		status.User = &corev1.ContainerUser{Linux: run.User}
	}
	switch {
	case m.running() && m.hooks[postStart].result == failed:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "PostStartHookError", Message: "PostStartHook failed"}
	case m.running() && !m.up():
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	case m.running():
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: stamp(run.StartedAt)}
	case m.behind() && !over && m.blocked.Reason == "":
		status.State.Waiting, status.LastTerminationState.Terminated = &corev1.ContainerStateWaiting{Reason: "RestartingAllContainers"}, termination(run)
	case m.blocked.Reason != "" && !over:
		status.State.Waiting, status.LastTerminationState.Terminated = new(m.blocked), termination(run)
	case !over && (m.stop.replaces || m.stop.unhealthy && m.succeeded() && m.policy() == corev1.RestartPolicyOnFailure):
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

package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// verdict is a condition without its type and times. The zero verdict is true.
type verdict struct {
	unmet           bool
	reason, message string
}

func (v verdict) status() corev1.ConditionStatus {
	if v.unmet {
		return corev1.ConditionFalse
	}
	return corev1.ConditionTrue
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
	type named struct {
		name corev1.PodConditionType
		verdict
	}
	own := []named{
		{corev1.PodReadyToStartContainers, verdict{unmet: !state.sandboxUp}},
		{corev1.PodInitialized, initialized},
		{corev1.PodReady, cmp.Or(containersReady, gatesVerdict(pod))},
		{corev1.ContainersReady, containersReady},
		{corev1.PodScheduled, verdict{}},
	}
	if state.round > 0 {
		own = append(own, named{corev1.AllContainersRestarting, verdict{unmet: !state.startingOver(), reason: "RestartAllContainersStarted"}})
	}

	conditions := passingConditions(state, phase, now)
	for _, each := range own {
		condition := corev1.PodCondition{
			Type: each.name, Status: each.status(), Reason: each.reason, Message: each.message,
			ObservedGeneration: pod.Generation, LastTransitionTime: stamp(now),
		}
		if before := findCondition(pod, each.name); before != nil && before.Status == condition.Status {
			condition.LastTransitionTime = before.LastTransitionTime
		}
		conditions = append(slices.DeleteFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == each.name }), condition)
	}
	return conditions
}

// passingConditions returns the Pod's conditions, with those brought up to date that are there only for a time.
func passingConditions(state *podState, phase corev1.PodPhase, now time.Time) []corev1.PodCondition {
	pod, conditions := state.pod, slices.Clone(state.pod.Status.Conditions)
	set := func(name corev1.PodConditionType, holds bool, reason, message string, generation int64) {
		conditions = slices.DeleteFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == name })
		condition := corev1.PodCondition{
			Type: name, Status: corev1.ConditionTrue, Reason: reason, Message: message, ObservedGeneration: generation, LastTransitionTime: stamp(now),
		}
		if before := findCondition(pod, name); before != nil && before.Status == condition.Status {
			condition.LastTransitionTime = before.LastTransitionTime
		}
		if holds {
			conditions = append(conditions, condition)
		}
	}
	r, enacting := &state.resize, verdict{}
	if r.failure != nil {
		enacting = verdict{true, corev1.PodReasonError, r.failure.Error()}
	}
	set(corev1.PodResizePending, r.held.unmet && !finished(phase), r.held.reason, r.held.message, pod.Generation)
	set(corev1.PodResizeInProgress, r.from != nil && !finished(phase), enacting.reason, enacting.message, r.generation)
	if d := state.doom; d != nil && d.disruption && finished(phase) {
		set(corev1.DisruptionTarget, true, corev1.PodReasonTerminationByKubelet, d.message, pod.Generation)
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

package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/object"
)

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func statusesOf(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// stateOf is near to what kubectl shows.
func stateOf(pod *corev1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "Terminating"
	case pod.Status.Reason != "":
		return pod.Status.Reason
	}
	for _, status := range statusesOf(pod) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Reason != "PodInitializing" {
			return waiting.Reason
		}
	}
	if pod.Status.Phase == corev1.PodRunning && !podstate.Ready(pod) {
		return "Running, not ready"
	}
	return string(pod.Status.Phase)
}

func (q *inquiry) pod(pod *corev1.Pod) []Problem {
	var problems []Problem
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
	case pod.Status.Phase == corev1.PodFailed:
		problems = q.failed(pod)
	case pod.Spec.NodeName == "":
		problems = q.unscheduled(pod)
	case podstate.Ready(pod):
		problems = q.containers(pod)
	default:
		problems = q.notReady(pod)
	}
	return via(pod, stateOf(pod), problems)
}

// lostNode returns the problem of a Pod's node, if that cannot run it.
func (q *inquiry) lostNode(pod *corev1.Pod) []Problem {
	key := object.Key{Name: pod.Spec.NodeName}
	if q.lacks(corev1.Resource("nodes"), key) {
		return []Problem{{
			Cause: NodeNotReady, Chain: absent("", "Node", key), Summary: fmt.Sprintf("The Pod is bound to the node %s, which does not exist.", key.Name),
			Fixes: []Fix{fix("Delete the Pod, so that it can be made anew.", on(pod, "delete", "--grace-period=0", "--force"))},
		}}
	}
	if node := client.Get[*corev1.Node](q, key); node != nil {
		return q.unready(node)
	}
	return nil
}

func (q *inquiry) notReady(pod *corev1.Pod) []Problem {
	if problems := q.lostNode(pod); problems != nil {
		return problems
	}
	if problems := q.containers(pod); problems != nil {
		return problems
	}
	if !slices.ContainsFunc(statusesOf(pod), func(s corev1.ContainerStatus) bool { return s.State.Waiting == nil || s.RestartCount > 0 }) {
		return q.notStarted(pod)
	}
	since := conditionOf(pod, corev1.ContainersReady)
	for _, gate := range pod.Spec.ReadinessGates {
		if state := conditionOf(pod, gate.ConditionType); state.Status != corev1.ConditionTrue && since.Status == corev1.ConditionTrue && q.longSince(since.LastTransitionTime.Time) {
			return []Problem{{
				Cause: ReadinessGate, Summary: fmt.Sprintf("The containers are ready, but nothing has set the readiness gate %s to True.", gate.ConditionType),
				Evidence: nonEmpty(state.Message),
				Fixes: []Fix{q.change(pod, "Start the controller that sets it, or do without the gate.", func(spec *corev1.PodSpec) {
					spec.ReadinessGates = slices.DeleteFunc(spec.ReadinessGates, func(other corev1.PodReadinessGate) bool { return other == gate })
				})},
			}}
		}
	}
	q.note("%v is starting.", refTo(pod))
	return nil
}

func nonEmpty(texts ...string) []string {
	return slices.DeleteFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" })
}

// notStarted is for a Pod that has a node, and no container yet.
func (q *inquiry) notStarted(pod *corev1.Pod) []Problem {
	if problems := q.missingMounts(pod); problems != nil {
		return problems
	}
	bound := cmp.Or(conditionOf(pod, corev1.PodScheduled).LastTransitionTime.Time, pod.CreationTimestamp.Time)
	if !q.longSince(bound) {
		q.note("%v is starting.", refTo(pod))
		return nil
	}
	// Of a step that failed and then worked, the event stays.
	if pulling := q.event(pod, "", "Pulling", "Pulled"); pulling != nil && pulling.Reason == "Pulling" {
		q.note("%v has been pulling an image for %s.", refTo(pod), q.since(lastSeen(pulling)))
		return nil
	}
	if event := q.event(pod, "", "FailedMount", "FailedAttachVolume", "FailedMapVolume"); event != nil {
		return []Problem{{
			Cause: VolumeMount, Summary: "A volume cannot be attached or mounted on the node " + pod.Spec.NodeName + ".", Evidence: q.quote(event),
			Fixes: []Fix{fix("Mend what the event names. The node tries again by itself.")},
		}}
	}
	problem := Problem{Cause: NotStarting, Summary: fmt.Sprintf("The node %s has had the Pod for %s and started no container.", pod.Spec.NodeName, q.since(bound))}
	if problem.Evidence = q.quote(q.event(pod, "", "FailedCreatePodSandBox", "NetworkNotReady", "FailedPrepareDynamicResources", "Failed")); problem.Evidence == nil {
		problem.Evidence = []string{"It has given no reason in an event."}
	}
	problem.Fixes = []Fix{fix("Read the log of that node's agent, its runtime and its network plugin.")}
	return []Problem{problem}
}

func (q *inquiry) failed(pod *corev1.Pod) []Problem {
	disruption := conditionOf(pod, corev1.DisruptionTarget)
	again := q.startAgain(pod)
	switch {
	case disruption.Reason == corev1.PodReasonPreemptionByScheduler:
		return []Problem{q.preempted(refTo(pod), q.event(pod, "", "Preempted"))}
	case pod.Status.Reason == "Evicted":
		return []Problem{{
			Cause: Evicted, Summary: fmt.Sprintf("The agent of the node %s evicted the Pod.", pod.Spec.NodeName), Evidence: nonEmpty(pod.Status.Message),
			Fixes: []Fix{fix("Have it request, and be limited to, what it really uses of the resource that is named. Then start it again.", again...)},
		}}
	case disruption.Status == corev1.ConditionTrue:
		return []Problem{{Cause: Evicted, Summary: "The Pod was " + disrupter(disruption.Reason) + ".", Evidence: nonEmpty(disruption.Message), Fixes: []Fix{fix("Start it again.", again...)}}}
	case pod.Status.Reason == "DeadlineExceeded":
		return []Problem{{
			Cause: JobDeadline, Summary: "The Pod ran for longer than its activeDeadlineSeconds.",
			Fixes: []Fix{q.change(pod, "Lift the deadline.", func(spec *corev1.PodSpec) { spec.ActiveDeadlineSeconds = nil })},
		}}
	}
	if problems := q.containers(pod); problems != nil && pod.Status.Reason == "" {
		return problems
	}
	return []Problem{{
		Cause: Rejected, Summary: fmt.Sprintf("The node %s would not run the Pod.", pod.Spec.NodeName), Evidence: nonEmpty(pod.Status.Message),
		Fixes: []Fix{q.change(pod, "Let the scheduler choose a node.", func(spec *corev1.PodSpec) { spec.NodeName = "" })},
	}}
}

// startAgain returns what makes a new Pod of one that has ended. An owner has made one already.
func (*inquiry) startAgain(pod *corev1.Pod) []Command {
	if len(pod.OwnerReferences) > 0 {
		return []Command{on(pod, "delete")}
	}
	return remakePod(pod, tree{})
}

func disrupter(reason string) string {
	known := map[string]string{
		"EvictionByEvictionAPI":              "evicted through the API, as by a drain or an autoscaler; only the audit log has the caller's name",
		"DeletionByTaintManager":             "evicted by the taint manager, since it does not tolerate a NoExecute taint of its node",
		"DeletionByPodGC":                    "deleted by the garbage collector, since its node is gone",
		corev1.PodReasonTerminationByKubelet: "stopped by the agent of its node",
	}
	return cmp.Or(known[reason], "disrupted ("+reason+")")
}

func (q *inquiry) preempted(victim Ref, event *corev1.Event) Problem {
	problem := Problem{
		Cause: Preempted, Summary: "The scheduler preempted the Pod for one of higher priority.", Evidence: q.quote(event),
		Fixes: []Fix{fix("Give it a priorityClassName that is at least as high, or add room for both.")},
	}
	if event == nil {
		return problem
	}
	uid := regexp.MustCompile(`[0-9a-f-]{36}`).FindString(event.Message)
	for _, namespace := range []string{victim.Namespace, ""} {
		for _, other := range client.List[*corev1.Pod](q, object.Query{Namespace: namespace}) {
			if string(other.UID) == uid {
				problem.Summary = fmt.Sprintf("The scheduler preempted the Pod to make room for %v.", object.KeyOf(other))
				problem.Chain = []Link{{refTo(other), fmt.Sprint("has priority ", ptr.Deref(other.Spec.Priority, 0))}}
				return problem
			}
		}
	}
	return problem
}

// vanished returns what the events of a Pod that no longer exists tell of its end, if another ended it.
func (q *inquiry) vanished(key object.Key) []Problem {
	ref := Ref{Kind: "Pod", Namespace: key.Namespace, Name: key.Name}
	events := q.eventsAbout(ref)
	for _, event := range events {
		problem := Problem{Cause: Evicted, Evidence: q.quote(event), Fixes: []Fix{fix("Run it under a Deployment or a Job, which makes a new one.")}}
		switch {
		case event.InvolvedObject.UID != "" && event.InvolvedObject.UID != events[0].InvolvedObject.UID:
			continue
		case event.Reason == "Preempted":
			problem = q.preempted(ref, event)
		case event.Reason == "TaintManagerEviction" && strings.HasPrefix(event.Message, "Marking"):
			problem.Summary = "The Pod was " + disrupter("DeletionByTaintManager") + "."
		case slices.Contains([]string{"Evicted", "EvictedByVPA", "ScaleDown", "DeviceTaintManagerEviction"}, event.Reason):
			problem.Summary = fmt.Sprintf("The Pod was evicted by %s.", cmp.Or(event.Source.Component, event.ReportingController))
		default:
			continue
		}
		problem.Chain = append([]Link{{ref, "is gone"}}, problem.Chain...)
		return []Problem{problem}
	}
	return nil
}

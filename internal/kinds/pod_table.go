package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

var podColumns = columns{
	nameColumn, column("Ready", "How many containers are ready."), column("Status", "The state of the containers, in a word."),
	column("Restarts", "How often containers restarted, and when one last did."), ageColumn,
	wideColumn("IP", "The Pod's address."), wideColumn("Node", "The node that the Pod is bound to."),
	wideColumn("Nominated Node", "The node that is being cleared for the Pod."), wideColumn("Readiness Gates", "How many readiness gates are open."),
}

// podSummary is what kubectl shows of a Pod's containers.
type podSummary struct {
	status      string
	ready       int
	restarts    int32
	lastRestart metav1.Time
}

func (s *podSummary) countRestarts(c *corev1.ContainerStatus) {
	s.restarts += c.RestartCount
	if ended := c.LastTerminationState.Terminated; ended != nil && s.lastRestart.Before(&ended.FinishedAt) {
		s.lastRestart = ended.FinishedAt
	}
}

func podConditionHolds(pod *corev1.Pod, sort corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == sort && c.Status == corev1.ConditionTrue })
}

func exitReason(ended *corev1.ContainerStateTerminated) string {
	if ended.Signal != 0 {
		return cmp.Or(ended.Reason, fmt.Sprintf("Signal:%d", ended.Signal))
	}
	return cmp.Or(ended.Reason, fmt.Sprintf("ExitCode:%d", ended.ExitCode))
}

// summarizeInit returns a summary of the init containers up to the first that holds the Pod
// back, whose state is the status, and a summary of the sidecars among them.
func summarizeInit(pod *corev1.Pod) (all, sidecars podSummary) {
	for i := range pod.Status.InitContainerStatuses {
		c := &pod.Status.InitContainerStatuses[i]
		sidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(spec corev1.Container) bool { return spec.Name == c.Name && podspec.IsSidecar(&spec) })
		all.countRestarts(c)
		if sidecar {
			sidecars.countRestarts(c)
		}
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case ended != nil && ended.ExitCode == 0:
			continue
		case sidecar && ptr.Deref(c.Started, false):
			sidecars.ready += check.Count(c.Ready)
			continue
		case ended != nil:
			all.status = "Init:" + exitReason(ended)
		case waiting != nil && waiting.Reason != "" && waiting.Reason != "PodInitializing":
			all.status = "Init:" + waiting.Reason
		default:
			all.status = fmt.Sprintf("Init:%d/%d", i, len(pod.Spec.InitContainers))
		}
		break
	}
	all.ready = sidecars.ready
	return all, sidecars
}

func summarizePod(pod *corev1.Pod) podSummary {
	initial, s := summarizeInit(pod)
	if initial.status != "" && !podConditionHolds(pod, corev1.PodInitialized) {
		return initial
	}
	s.status = cmp.Or(initial.status, pod.Status.Reason, string(pod.Status.Phase))
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonSchedulingGated {
			s.status = c.Reason
		}
	}
	running, failure := false, ""
	// Going backwards gives the first container the last word.
	for _, c := range slices.Backward(pod.Status.ContainerStatuses) {
		s.countRestarts(&c)
		switch ended, waiting := c.State.Terminated, c.State.Waiting; {
		case waiting != nil && waiting.Reason != "":
			s.status = waiting.Reason
		case ended != nil:
			if s.status = exitReason(ended); ended.ExitCode != 0 {
				failure = s.status
			}
		case c.Ready && c.State.Running != nil:
			running = true
			s.ready++
		}
	}
	switch {
	case s.status != "Completed":
	case running && podConditionHolds(pod, corev1.PodReady):
		s.status = "Running"
	case failure != "":
		s.status = failure
	case running:
		s.status = "NotReady"
	}
	return s
}

func podRow(pod *corev1.Pod, now time.Time) metav1.TableRow {
	s := summarizePod(pod)
	switch {
	case pod.DeletionTimestamp == nil:
	case pod.Status.Reason == "NodeLost":
		s.status = "Unknown"
	case !podFinished(pod):
		s.status = "Terminating"
	}
	total := len(pod.Spec.Containers)
	for i := range pod.Spec.InitContainers {
		total += check.Count(podspec.IsSidecar(&pod.Spec.InitContainers[i]))
	}
	restarts := strconv.Itoa(int(s.restarts))
	if s.restarts != 0 && !s.lastRestart.IsZero() {
		restarts += " (" + age(s.lastRestart, now) + " ago)"
	}
	gates, open := none, 0
	for _, gate := range pod.Spec.ReadinessGates {
		open += check.Count(podConditionHolds(pod, gate.ConditionType))
		gates = fmt.Sprintf("%d/%d", open, len(pod.Spec.ReadinessGates))
	}
	r := row(pod.Name, fmt.Sprintf("%d/%d", s.ready, total), s.status, restarts, age(pod.CreationTimestamp, now),
		cmp.Or(pod.Status.PodIP, none), cmp.Or(pod.Spec.NodeName, none), cmp.Or(pod.Status.NominatedNodeName, none), gates)
	if podFinished(pod) {
		message := "The pod has completed successfully."
		if pod.Status.Phase == corev1.PodFailed {
			message = "The pod failed."
		}
		r.Conditions = []metav1.TableRowCondition{{Type: metav1.RowCompleted, Status: metav1.ConditionTrue, Reason: string(pod.Status.Phase), Message: message}}
	}
	return r
}

package rehearse

import (
	"slices"
	"strings"

	v2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// narrate puts a change in the journal, if a person who watched the cluster would remark on it.
func (c *census) narrate(each change) {
	switch obj := each.obj.(type) {
	case nil:
		if node, is := each.old.(*corev1.Node); is {
			c.ofNode(node, "is removed", "are removed")
		}
	case *corev1.Node:
		old, _ := each.old.(*corev1.Node)
		c.narrateNode(old, obj)
	case *corev1.Pod:
		if old, is := each.old.(*corev1.Pod); is {
			c.narratePod(old, obj)
		}
	case *batchv1.Job:
		if old, is := each.old.(*batchv1.Job); is && !hasFailed(old) && hasFailed(obj) {
			c.journal.say("%v has failed", scenario.RefTo(obj))
		}
	case *v2.HorizontalPodAutoscaler:
		if old, is := each.old.(*v2.HorizontalPodAutoscaler); is && !obj.Status.LastScaleTime.Equal(old.Status.LastScaleTime) {
			c.journal.say("The autoscaler takes %s/%s from %d to %d replicas",
				strings.ToLower(obj.Spec.ScaleTargetRef.Kind), obj.Spec.ScaleTargetRef.Name, obj.Status.CurrentReplicas, obj.Status.DesiredReplicas)
		}
	}
}

func hasFailed(job *batchv1.Job) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == batchv1.JobFailed && c.Status == corev1.ConditionTrue
	})
}

func (c *census) ofNode(node *corev1.Node, one, many string) {
	c.journal.gather(news{"%[2]s " + one, "%[2]s " + many}, scenario.RefTo(node).String())
}

func (c *census) narrateNode(old, node *corev1.Node) {
	pressed := func(n *corev1.Node) bool {
		return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeMemoryPressure && c.Status == corev1.ConditionTrue
		})
	}
	switch {
	case old == nil:
		c.ofNode(node, "joins", "join")
	case podstate.NodeReady(old) && !podstate.NodeReady(node):
		c.ofNode(node, "turns NotReady", "turn NotReady")
	case !podstate.NodeReady(old) && podstate.NodeReady(node) && len(old.Status.Conditions) > 0:
		c.ofNode(node, "is Ready again", "are Ready again")
	case !pressed(old) && pressed(node):
		c.ofNode(node, "reports MemoryPressure", "report MemoryPressure")
	case pressed(old) && !pressed(node):
		c.ofNode(node, "is clear of MemoryPressure", "are clear of MemoryPressure")
	}
}

// reasonOf returns that of a condition that has some status, or "".
func reasonOf(pod *corev1.Pod, name corev1.PodConditionType, status corev1.ConditionStatus) string {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == name && c.Status == status }); i >= 0 {
		return pod.Status.Conditions[i].Reason
	}
	return ""
}

func restarted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(status corev1.ContainerStatus) bool {
		return status.RestartCount > 1
	})
}

func (c *census) narratePod(old, pod *corev1.Pod) {
	tell := func(one, many string) {
		if owner := c.pods[pod.UID].owner(); owner.Kind == kinds.Pod {
			c.journal.gather(news{"%[2]s " + one, "%[2]s " + many}, owner.String())
		} else {
			c.journal.gather(news{"%d Pod of %s " + one, "%d Pods of %s " + many}, owner.String())
		}
	}
	if reason := reasonOf(pod, corev1.DisruptionTarget, corev1.ConditionTrue); reason != reasonOf(old, corev1.DisruptionTarget, corev1.ConditionTrue) {
		switch reason {
		case corev1.PodReasonPreemptionByScheduler:
			tell("is preempted", "are preempted")
		case corev1.PodReasonTerminationByKubelet:
			tell("is evicted by its node", "are evicted by their node")
		case "DeletionByTaintManager":
			tell("is evicted from a lost node", "are evicted from lost nodes")
		case "EvictionByEvictionAPI":
			tell("is evicted", "are evicted")
		}
	}
	switch wasStuck := reasonOf(old, corev1.PodScheduled, corev1.ConditionFalse) == corev1.PodReasonUnschedulable; {
	case !wasStuck && reasonOf(pod, corev1.PodScheduled, corev1.ConditionFalse) == corev1.PodReasonUnschedulable:
		tell("fits on no node", "fit on no node")
	case wasStuck && old.Spec.NodeName == "" && pod.Spec.NodeName != "":
		tell("finds a node", "find a node")
	case !restarted(old) && restarted(pod):
		tell("keeps crashing", "keep crashing")
	case old.Status.Phase != corev1.PodSucceeded && pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil:
		tell("succeeds", "succeed")
	}
}

package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
)

func revisionOf(set *appsv1.ReplicaSet) int {
	revision, _ := strconv.Atoi(set.Annotations["deployment.kubernetes.io/revision"]) // one without is the oldest
	return revision
}

// setsOf returns a Deployment's, the newest first.
func (q *inquiry) setsOf(deployment *appsv1.Deployment) []*appsv1.ReplicaSet {
	sets := client.List[*appsv1.ReplicaSet](q, client.Owned(deployment))
	slices.SortStableFunc(sets, func(a, b *appsv1.ReplicaSet) int { return cmp.Compare(revisionOf(b), revisionOf(a)) })
	return sets
}

func (q *inquiry) deployment(d *appsv1.Deployment) []Problem {
	var problems []Problem
	var sets []*appsv1.ReplicaSet
	seen := q.sees(func() { sets = q.setsOf(d) })
	for i, set := range sets {
		// What is wrong with the Pods that are being replaced no longer matters, unless they will not go.
		if found := q.explain(set); i == 0 || *set.Spec.Replicas == 0 || problems == nil && d.Status.UpdatedReplicas >= *d.Spec.Replicas && sets[0].Status.ReadyReplicas >= *d.Spec.Replicas {
			problems = append(problems, found...)
		}
	}
	status, wanted := d.Status, *d.Spec.Replicas
	state, rolling := fmt.Sprintf("%d of %d available", status.AvailableReplicas, wanted), status.UpdatedReplicas < wanted || status.Replicas > status.UpdatedReplicas
	if rolling && len(sets) > 1 {
		state += fmt.Sprintf(", %d updated", status.UpdatedReplicas)
	}
	var progress appsv1.DeploymentCondition
	if i := slices.IndexFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentProgressing }); i >= 0 {
		progress = status.Conditions[i]
	}
	if status.Replicas > status.UpdatedReplicas && len(sets) > 0 && q.advancing(sets[0]) {
		// The surge waits for the room that the next old Pod will leave.
		problems = slices.DeleteFunc(problems, func(p Problem) bool { return slices.Contains(wantsOfRoom, p.Cause) })
	}
	switch {
	case len(problems) > 0:
	case status.ObservedGeneration < d.Generation && q.longSince(lastChange(d)):
		problems = unattended(d)
	case d.Spec.Paused:
		problems = q.stopped(d, fmt.Sprintf("The rollout of %v is paused.", refTo(d)), on(d, "rollout resume"))
	case progress.Reason == "ReplicaSetCreateError":
		problems = q.refused(d, progress.Message, 1)
	case !seen && status.AvailableReplicas < wanted:
		problems = []Problem{{Cause: Unknown, Summary: "Not all of its Pods are available, and its ReplicaSets cannot be read.", Evidence: nonEmpty(progress.Message)}}
	case progress.Reason == "ProgressDeadlineExceeded" && (rolling || status.AvailableReplicas < wanted):
		for _, set := range sets {
			problems = append(problems, q.explain(set)...)
		}
		if len(problems) == 0 {
			problems = []Problem{{
				Cause: ProgressDeadline, Summary: "The rollout has passed its deadline, though none of its Pods has a fault now.", Evidence: []string{progress.Message},
				Fixes: []Fix{fix("Wait, or allow it more time.", patch(d, 2*int64(*d.Spec.ProgressDeadlineSeconds), "spec", "progressDeadlineSeconds"))},
			}}
		}
	case rolling:
		q.note("%v is rolling out: %s.", refTo(d), state)
	}
	return via(d, state, problems)
}

// wantsOfRoom are the causes that pass when other Pods leave.
var wantsOfRoom = []Cause{InsufficientResources, HostPortTaken, PodAffinity, SpreadConstraint, NoFreeDevice, Quota}

// advancing reports whether a Pod of a set has a node and no fault, and has yet to count as available.
func (q *inquiry) advancing(set *appsv1.ReplicaSet) bool {
	return set.Status.ReadyReplicas > set.Status.AvailableReplicas || slices.ContainsFunc(q.ownedPods(set.UID, set.Namespace), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && podstate.Active(pod) && !podstate.Ready(pod) && len(q.explain(pod)) == 0
	})
}

// rollBack returns a fix if a Pod is of a Deployment's newest revision, and an earlier one still works.
func (q *inquiry) rollBack(pod *corev1.Pod) []Fix {
	if d, is := q.workloadOf(pod).(*appsv1.Deployment); is && !d.Spec.Paused {
		sets := q.setsOf(d)
		for i, set := range sets {
			if i > 0 && set.Status.AvailableReplicas > 0 && metav1.IsControlledBy(pod, sets[0]) {
				return []Fix{fix(fmt.Sprintf("Go back to revision %d, which works.", revisionOf(set)), on(d, "rollout undo", fmt.Sprint("--to-revision=", revisionOf(set))))}
			}
		}
	}
	return nil
}

func (q *inquiry) statefulSet(set *appsv1.StatefulSet) []Problem {
	strategy, state := set.Spec.UpdateStrategy, fmt.Sprintf("%d of %d ready", set.Status.ReadyReplicas, *set.Spec.Replicas)
	var partition int32
	if strategy.RollingUpdate != nil {
		partition = ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	for _, pod := range q.ownedPods(set.UID, set.Namespace) {
		ordinal, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
		revision := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
		if revision == set.Status.UpdateRevision || podstate.Ready(pod) || pod.DeletionTimestamp != nil || ordinal < int(partition) {
			continue
		}
		if problems := q.explain(pod); problems != nil && problems[0].Cause != NodeNotReady && q.longSince(lastChange(set)) {
			return via(set, state, at(pod, stateOf(pod), Problem{
				Cause: StuckOnOldRevision, Evidence: []string{"Its own problem: " + problems[0].Summary},
				Summary: "The template has changed, but a StatefulSet waits for a broken Pod to be ready before it replaces it.",
				Fixes:   []Fix{fix("Delete the Pod. The next is made from the new template.", on(pod, "delete", "--wait=false"))},
			}))
		}
	}
	if set.Status.ObservedGeneration < set.Generation && q.longSince(lastChange(set)) {
		return via(set, state, unattended(set))
	}
	problems := q.replicas(set, *set.Spec.Replicas, set.Status.Replicas, set.Status.ReadyReplicas)
	if problems == nil && set.Status.UpdatedReplicas < set.Status.Replicas {
		switch {
		case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
			q.note("%v updates a Pod only when that is deleted.", refTo(set))
		case partition > 0 && set.Status.UpdatedReplicas >= *set.Spec.Replicas-partition:
			return via(set, state, q.stopped(set, fmt.Sprintf("The rollout of %v stops at its partition, %d.", refTo(set), partition), patch(set, 0, "spec", "updateStrategy", "rollingUpdate", "partition")))
		default:
			q.note("%v is rolling out: %d of %d updated.", refTo(set), set.Status.UpdatedReplicas, *set.Spec.Replicas)
		}
	}
	return problems
}

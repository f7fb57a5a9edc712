package explain

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/object"
)

// pods explains some that belong together. Of those that look alike it explains the oldest.
func (q *inquiry) pods(all []*corev1.Pod) (problems []Problem) {
	// Those of a StatefulSet or a DaemonSet each have a claim or a node of their own, but not without end.
	const mostApart = 10
	slices.SortStableFunc(all, byAge)
	var order []string
	alike := map[string][]*corev1.Pod{}
	for _, pod := range all {
		restarted := slices.ContainsFunc(statusesOf(pod), func(s corev1.ContainerStatus) bool {
			return s.LastTerminationState.Terminated != nil && q.now.Sub(s.LastTerminationState.Terminated.FinishedAt.Time) < recent
		})
		if podstate.Ready(pod) && !restarted && pod.DeletionTimestamp == nil || pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil {
			continue
		}
		owner := ptr.Deref(metav1.GetControllerOf(pod), metav1.OwnerReference{UID: pod.UID})
		looks := fmt.Sprint(owner.UID, pod.Labels[appsv1.ControllerRevisionHashLabelKey], stateOf(pod), restarted, pod.Spec.NodeName == "")
		if pod.Spec.NodeName != "" && q.lostNode(pod) != nil {
			looks = "on " + pod.Spec.NodeName
		} else if (owner.Kind == "StatefulSet" || owner.Kind == "DaemonSet") && pod.Spec.NodeName == "" && len(order) < mostApart {
			looks = pod.Name
		}
		if alike[looks] == nil {
			order = append(order, looks)
		}
		alike[looks] = append(alike[looks], pod)
	}
	for _, looks := range order {
		found := slices.Clone(q.explain(alike[looks][0]))
		for i := range found {
			if others := len(alike[looks]) - 1; others > 0 {
				found[i].Chain = slices.Clone(found[i].Chain)
				found[i].Chain[0].State += fmt.Sprintf(", like %d more", others)
			}
		}
		problems = append(problems, found...)
	}
	return problems
}

// members explains a workload's Pods, but for those that have failed and been replaced.
func (q *inquiry) members(owner object.Object) []Problem {
	return q.pods(slices.DeleteFunc(q.ownedPods(owner.GetUID(), owner.GetNamespace()), func(pod *corev1.Pod) bool {
		replaced := pod.Status.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil
		if replaced && pod.Status.Reason != "" && q.workloadOf(owner).GetUID() == q.subject {
			q.note("%v ended as %s: %s", refTo(pod), pod.Status.Reason, pod.Status.Message)
		}
		return replaced
	}))
}

func (q *inquiry) replicas(owner object.Object, wanted, made, ready int32) []Problem {
	var problems []Problem
	seen := q.sees(func() { q.ownedPods(owner.GetUID(), owner.GetNamespace()) })
	if problems = q.members(owner); made < wanted {
		problems = append(problems, q.uncreated(owner, wanted-made)...)
	}
	if problems == nil && wanted > 0 {
		problems = q.evictedAgain(owner, wanted)
	}
	switch {
	case problems != nil || ready >= wanted:
	case !seen:
		problems = []Problem{{Cause: Unknown, Summary: "Not all of its Pods are ready, and they cannot be read."}}
	case made < wanted:
		problems = q.rejected(owner)
	}
	return via(owner, fmt.Sprintf("%d of %d ready", ready, wanted), problems)
}

// evictedAgain explains the latest eviction, if the Pods that took the place of evicted ones have been evicted too.
func (q *inquiry) evictedAgain(owner object.Object, wanted int32) []Problem {
	evicted := slices.DeleteFunc(q.ownedPods(owner.GetUID(), owner.GetNamespace()), func(pod *corev1.Pod) bool {
		return pod.Status.Reason != "Evicted" || q.now.Sub(pod.CreationTimestamp.Time) > recent
	})
	if len(evicted) <= int(wanted) {
		return nil
	}
	problems := slices.Clone(q.explain(slices.MaxFunc(evicted, byAge)))
	for i := range problems {
		problems[i].Evidence = append(slices.Clone(problems[i].Evidence), fmt.Sprintf("%d of its Pods have been evicted lately.", len(evicted)))
		problems[i].Fixes = append([]Fix{fix("Have its template request, and be limited to, what it really uses of the resource that is named.")}, q.rollBack(evicted[0])...)
	}
	return problems
}

func byAge(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }

// nowhere explains a DaemonSet that wants no Pod by one that it might have made.
func (q *inquiry) nowhere(set *appsv1.DaemonSet) []Problem {
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Name, pod.Namespace, pod.OwnerReferences = "", set.Namespace, []metav1.OwnerReference{*metav1.NewControllerRef(set, set.GroupVersionKind())}
	if q.picture() == nil {
		return nil
	}
	all := q.assess(pod, nil)
	if len(all) == 0 || slices.ContainsFunc(all, fits) {
		return nil
	}
	return via(set, "is meant for no node", q.unfit(pod, nil, all))
}

// rejected returns why a workload's Pods fail as fast as they are made, or that nothing makes any.
func (q *inquiry) rejected(owner object.Object) []Problem {
	all := q.ownedPods(owner.GetUID(), owner.GetNamespace())
	if failed := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return !podstate.Rejected(pod) }); len(failed) > 0 {
		return q.pods(failed)
	}
	if len(all) == 0 && q.longSince(lastChange(owner)) && q.sees(func() { q.eventsAbout(refTo(owner)) }) && q.event(owner, "", "FailedCreate") == nil {
		return unattended(owner)
	}
	return nil
}

// lastChange is when somebody last wrote to an object, other than to its status.
func lastChange(obj object.Object) time.Time {
	last := obj.GetCreationTimestamp().Time
	for _, entry := range obj.GetManagedFields() {
		if entry.Subresource != "status" && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

func unattended(obj object.Object) []Problem {
	return []Problem{{
		Cause: NoController, Summary: fmt.Sprintf("No controller has acted on the latest change of %v.", refTo(obj)),
		Fixes: []Fix{fix("Check that the controller manager runs, and has the controller for a " + refTo(obj).Kind + " switched on.")},
	}}
}

// stopped returns a problem if the object that was stopped on purpose is the one that was asked about.
func (q *inquiry) stopped(obj object.Object, summary string, resume Command) []Problem {
	if obj.GetUID() != q.subject {
		q.note("%s", summary)
		return nil
	}
	return []Problem{{Cause: Paused, Summary: summary, Fixes: []Fix{fix("Let it go on.", resume)}}}
}

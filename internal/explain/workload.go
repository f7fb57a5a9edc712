package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/object"
)

// pods explains some that belong together. Of those that look alike it explains the oldest.
func (q *inquiry) pods(all []*corev1.Pod) (problems []Problem) {
	// Those of a StatefulSet or a DaemonSet each have a claim or a node of their own, but not without end.
	const mostApart = 10
	slices.SortStableFunc(all, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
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
	switch {
	case problems != nil || ready >= wanted:
	case !seen:
		problems = []Problem{{Cause: Unknown, Summary: "Not all of its Pods are ready, and they cannot be read."}}
	case made < wanted:
		problems = q.rejected(owner)
	}
	return via(owner, fmt.Sprintf("%d of %d ready", ready, wanted), problems)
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
	case d.Spec.Paused && rolling:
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

func (q *inquiry) job(job *batchv1.Job) []Problem {
	all := q.ownedPods(job.UID, job.Namespace)
	failed := slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodFailed })
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobSuccessCriteriaMet:
			return nil
		case condition.Type == batchv1.JobSuspended:
			return via(job, "suspended", q.stopped(job, fmt.Sprintf("%v is suspended.", refTo(job)), patch(job, false, "spec", "suspend")))
		case condition.Type == batchv1.JobFailed && condition.Reason == batchv1.JobReasonDeadlineExceeded:
			more := tree{"activeDeadlineSeconds": 2 * ptr.Deref(job.Spec.ActiveDeadlineSeconds, 0)}
			return at(job, "failed", Problem{
				Cause: JobDeadline, Summary: fmt.Sprintf("The Job was stopped after its activeDeadlineSeconds of %d.", ptr.Deref(job.Spec.ActiveDeadlineSeconds, 0)),
				Fixes: []Fix{fix("Run it again with twice the time.", remakeJob(job, more)...)},
			})
		case condition.Type == batchv1.JobFailed:
			if problems := q.pods(failed); problems != nil {
				return via(job, "failed: "+condition.Reason, alsoFixed(problems, fix("If the fault has passed, run the Job again.", remakeJob(job, tree{})...)))
			}
			return at(job, "failed", Problem{
				Cause: JobFailed, Summary: "The Job has failed, and the Pods that could tell why are gone.", Evidence: nonEmpty(condition.Reason + ": " + condition.Message),
				Fixes: []Fix{fix("Run it again, with restartPolicy Never, so that failed Pods stay.", remakeJob(job, nested(corev1.RestartPolicyNever, "template", "spec", "restartPolicy"))...)},
			})
		}
	}
	problems := q.members(job)
	switch {
	case problems != nil || job.Status.Active > 0:
	case len(failed) > 1 && job.Status.Succeeded == 0:
		problems = q.pods(failed)
	default:
		if problems = q.uncreated(job, 1); problems == nil && job.Status.StartTime == nil && q.longSince(lastChange(job)) {
			problems = unattended(job)
		}
	}
	return via(job, fmt.Sprintf("%d succeeded, %d failed", job.Status.Succeeded, job.Status.Failed), problems)
}

func (q *inquiry) cronJob(cronJob *batchv1.CronJob) []Problem {
	if ptr.Deref(cronJob.Spec.Suspend, false) {
		return via(cronJob, "suspended", q.stopped(cronJob, fmt.Sprintf("%v is suspended.", refTo(cronJob)), patch(cronJob, false, "spec", "suspend")))
	}
	var problems []Problem
	jobs := client.List[*batchv1.Job](q, client.Owned(cronJob))
	slices.SortStableFunc(jobs, func(a, b *batchv1.Job) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for i, job := range jobs {
		if i == 0 || job.Status.Active > 0 {
			problems = append(problems, q.explain(job)...)
		}
	}
	last := ptr.Deref(cronJob.Status.LastScheduleTime, cronJob.CreationTimestamp).Time
	if event := q.event(cronJob, "", "FailedCreate"); event != nil && !lastSeen(event).Before(last) && problems == nil {
		problems = q.refused(cronJob, event.Message, 1)
	}
	if len(cronJob.Status.Active) > 0 && cronJob.Spec.ConcurrencyPolicy == batchv1.ForbidConcurrent {
		q.note("%v starts no Job while %s runs.", refTo(cronJob), cronJob.Status.Active[0].Name)
	}
	return via(cronJob, "last started "+q.since(last)+" ago", problems)
}

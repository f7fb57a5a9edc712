package job

import (
	"cmp"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/jobspec"
)

// burst is the most Pods that one plan creates, deletes or releases.
const burst = 500

// review is one decision about a Job that has not finished.
//
// A Pod is counted once because its UID is stored in uncountedTerminatedPods before its
// finalizer goes, and moves from there to a counter only afterwards.
type review struct {
	job  *batchv1.Job
	spec *batchv1.JobSpec
	pods *census
	now  time.Time

	// status must be stored before anything below it is acted on.
	status batchv1.JobStatus
	// release are the Pods to lose the finalizer, and track those to get it back.
	release, track, remove []*corev1.Pod
	// create has the index of each new Pod, or noIndex.
	create []int
	wakeAt time.Time

	indexed     bool
	completions int
	// succeeded and failed include the Pods that status does not show yet.
	succeeded, failed  int
	completed, givenUp indexes
	ended              []*corev1.Pod
	listed             sets.Set[types.UID]
	// fatal says why a Pod's failure ends the Job.
	fatal string
	// retried holds the last failure of each index that awaits another Pod. It keeps its
	// finalizer until then, since nothing else records how often the index has failed.
	retried map[int]*corev1.Pod
}

func decide(job *batchv1.Job, pods *census, now time.Time) *review {
	r := &review{
		job: job, spec: &job.Spec, pods: pods, now: now, status: *job.Status.DeepCopy(),
		indexed: jobspec.IsIndexed(&job.Spec), completions: int(ptr.Deref(job.Spec.Completions, 0)),
	}
	r.status.Active, r.status.Ready, r.status.Terminating = int32(len(pods.active)), new(int32(pods.ready)), new(int32(len(pods.terminating)))
	r.countReleased()
	r.weighEnded()
	if !r.concluded() {
		r.followSuspension()
		r.conclude()
	}
	r.listEnded()
	r.resize()
	r.finish()
	return r
}

// countReleased moves to the counters the listed Pods that have lost their finalizer.
func (r *review) countReleased() {
	lists := cmp.Or(r.status.UncountedTerminatedPods, &batchv1.UncountedTerminatedPods{})
	move := func(list *[]types.UID, counter *int32) int {
		total := int(*counter) + len(*list)
		*list = slices.DeleteFunc(*list, func(uid types.UID) bool { return !r.pods.holds(uid) })
		*counter = int32(total - len(*list))
		return total
	}
	r.succeeded, r.failed = move(&lists.Succeeded, &r.status.Succeeded), move(&lists.Failed, &r.status.Failed)
	r.status.UncountedTerminatedPods, r.listed = lists, sets.New(lists.Succeeded...).Insert(lists.Failed...)
}

// awaitsTheEnd reports whether a deleted Pod keeps its place until it stops. Otherwise it
// has failed the moment that it is deleted.
func (r *review) awaitsTheEnd() bool {
	return ptr.Deref(r.spec.PodReplacementPolicy, "") == batchv1.Failed
}

// weighEnded adds up the Pods that have ended and are not yet listed.
func (r *review) weighEnded() {
	if r.awaitsTheEnd() {
		r.ended = byName(r.pods.finished)
	} else {
		r.ended = byName(r.pods.finished, r.pods.leaving)
	}
	if r.indexed {
		r.completed = parseIndexes(r.status.CompletedIndexes, r.completions)
		r.givenUp = parseIndexes(ptr.Deref(r.status.FailedIndexes, ""), r.completions)
	}
	var failures []*corev1.Pod
	for _, pod := range r.ended {
		if !r.inRange(pod) {
			continue
		}
		r.pods.streak.note(pod)
		switch {
		case r.listed.Has(pod.UID):
		case pod.Status.Phase != corev1.PodSucceeded:
			failures = append(failures, pod)
		case !r.indexed:
			r.succeeded++
		case !r.givenUp.has(indexOf(pod)):
			r.completed.add(indexOf(pod))
		}
	}
	for _, pod := range failures {
		r.weighFailure(pod)
	}
	if !r.indexed {
		return
	}
	r.succeeded, r.status.CompletedIndexes = r.completed.count(), r.completed.String()
	// The API lets the counter fall only while the Job has the shape of an elastic one.
	if r.succeeded > int(r.status.Succeeded) || r.completions == int(*r.spec.Parallelism) {
		r.status.Succeeded = int32(r.succeeded)
	}
	if r.spec.BackoffLimitPerIndex != nil {
		r.status.FailedIndexes = new(r.givenUp.String())
		r.findRetried(failures)
	}
}

func (r *review) inRange(pod *corev1.Pod) bool {
	return !r.indexed || indexOf(pod) != noIndex && indexOf(pod) < r.completions
}

func (r *review) weighFailure(pod *corev1.Pod) {
	action, why := judge(r.spec.PodFailurePolicy, pod)
	if action == batchv1.PodFailurePolicyActionIgnore {
		return
	}
	if r.failed++; action == batchv1.PodFailurePolicyActionFailJob {
		r.fatal = cmp.Or(r.fatal, why)
	}
	if limit := r.spec.BackoffLimitPerIndex; limit != nil && !r.completed.has(indexOf(pod)) {
		if action == batchv1.PodFailurePolicyActionFailIndex || attemptsUpTo(pod, r.spec.PodFailurePolicy).counted > int(*limit) {
			r.givenUp.add(indexOf(pod))
		}
	}
}

func (r *review) findRetried(failures []*corev1.Pod) {
	r.retried = map[int]*corev1.Pod{}
	for _, pod := range failures {
		index, policy := indexOf(pod), r.spec.PodFailurePolicy
		if r.completed.has(index) || r.givenUp.has(index) || r.pods.occupied.has(index) {
			continue
		}
		if rival := r.retried[index]; rival == nil || attemptsUpTo(pod, policy).all() > attemptsUpTo(rival, policy).all() {
			r.retried[index] = pod
		}
	}
}

// listEnded lists the Pods that are to be counted, and picks those to release. Once the
// outcome is known that is all of them: those that still run share a failure, but no success.
func (r *review) listEnded() {
	pods, lists := r.ended, r.status.UncountedTerminatedPods
	if r.concluded() {
		pods, r.retried = r.pods.allTracked(), nil
	}
	for _, pod := range pods {
		if len(r.release) == burst {
			return
		}
		if r.retried[indexOf(pod)] == pod {
			continue
		}
		r.release = append(r.release, pod)
		switch phase := pod.Status.Phase; {
		case r.listed.Has(pod.UID) || !r.inRange(pod):
		case phase == corev1.PodSucceeded:
			if !r.indexed {
				lists.Succeeded = append(lists.Succeeded, pod.UID)
			}
		case phase == corev1.PodFailed || r.holds(batchv1.JobFailureTarget) || pod.DeletionTimestamp != nil && !r.awaitsTheEnd():
			if action, _ := judge(r.spec.PodFailurePolicy, pod); action != batchv1.PodFailurePolicyActionIgnore {
				lists.Failed = append(lists.Failed, pod.UID)
			}
		}
	}
}

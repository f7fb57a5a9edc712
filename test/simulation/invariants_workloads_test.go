package simulation

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
)

// replicas has a ReplicaSet create no Pod beyond its size. Until its status shows that it has seen
// a smaller one, the larger still counts.
func replicas() func(verdict, change) {
	sizes := map[types.UID][]int32{} // by generation, from 1 on
	return func(v verdict, c change) {
		if _, rs := sides[*appsv1.ReplicaSet](c); rs != nil && int(rs.Generation) > len(sizes[rs.UID]) {
			sizes[rs.UID] = append(sizes[rs.UID], *rs.Spec.Replicas)
		}
		pod := created[*corev1.Pod](c)
		if pod == nil {
			return
		}
		if rs := controllerOf[*appsv1.ReplicaSet](v.run, pod); rs != nil {
			most := slices.Max(sizes[rs.UID][max(rs.Status.ObservedGeneration, 1)-1:])
			v.require(len(where(owned[*corev1.Pod](v.run, rs), active)) <= int(most), "%s is one too many for the size %d of %s", pod, most, rs)
		}
	}
}

// bounds returns how many of a Deployment's Pods must be available in a rollout, and how many may exist.
func bounds(d *appsv1.Deployment) (least, most int) {
	wanted, rolling := int(*d.Spec.Replicas), d.Spec.Strategy.RollingUpdate
	if rolling == nil {
		return 0, wanted
	}
	return wanted - must(intstr.GetScaledValueFromIntOrPercent(rolling.MaxUnavailable, wanted, false)),
		wanted + must(intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, wanted, true))
}

// deploymentOf returns the Deployment that a commit is about, through its ReplicaSets and their Pods.
func (r *run) deploymentOf(c change) *appsv1.Deployment {
	switch obj := c.latest().(type) {
	case *appsv1.Deployment:
		return obj
	case *appsv1.ReplicaSet:
		return controllerOf[*appsv1.Deployment](r, obj)
	case *corev1.Pod:
		if rs := controllerOf[*appsv1.ReplicaSet](r, obj); rs != nil {
			return controllerOf[*appsv1.Deployment](r, rs)
		}
	}
	return nil
}

func (r *run) podsOf(d *appsv1.Deployment) (pods []*corev1.Pod) {
	for _, rs := range owned[*appsv1.ReplicaSet](r, d) {
		pods = append(pods, owned[*corev1.Pod](r, rs)...)
	}
	return pods
}

// caughtUp reports whether the controllers have acted on the present specs of a Deployment and its
// ReplicaSets, and say what is so.
func (r *run) caughtUp(d *appsv1.Deployment) bool {
	return d.Status.ObservedGeneration == d.Generation && !slices.ContainsFunc(owned[*appsv1.ReplicaSet](r, d), func(rs *appsv1.ReplicaSet) bool {
		pods := owned[*corev1.Pod](r, rs)
		return rs.DeletionTimestamp != nil || rs.Status.ObservedGeneration != rs.Generation || rs.Status.Replicas > *rs.Spec.Replicas ||
			int(rs.Status.Replicas) != len(where(pods, active)) || int(rs.Status.ReadyReplicas) != len(where(pods, serving))
	})
}

// meddles reports whether a commit moves the bounds of a rollout, or takes a part of it out of the
// controller's hands or into them.
func meddles(c change) bool {
	if old, d := sides[*appsv1.Deployment](c); old != nil || d != nil {
		return old == nil || d == nil || *old.Spec.Replicas != *d.Spec.Replicas || c.deletes()
	}
	_, isSet := c.latest().(*appsv1.ReplicaSet)
	return isSet && c.byUser() || c.old != nil && c.obj != nil && len(c.old.GetOwnerReferences()) != len(c.obj.GetOwnerReferences())
}

// surge keeps the sizes of a Deployment's ReplicaSets, and its Pods that are not terminating, within
// replicas and maxSurge. After meddling it resumes once the controllers have caught up.
func surge() func(verdict, change) {
	binding := sets.New[types.UID]()
	return func(v verdict, c change) {
		d := v.deploymentOf(c)
		if d == nil {
			return
		}
		_, most := bounds(d)
		sizes := 0
		for _, rs := range owned[*appsv1.ReplicaSet](v.run, d) {
			sizes += int(*rs.Spec.Replicas)
		}
		pods := len(where(v.podsOf(d), active))
		switch kept := max(sizes, pods) <= most; {
		case meddles(c) && c.old != nil:
			binding.Delete(d.UID)
		case binding.Has(d.UID):
			v.require(kept, "%s may have %d Pods, but has %d and asks for %d", d, most, pods, sizes)
		case kept && (c.old == nil && c.obj == object.Object(d) || v.caughtUp(d)):
			binding.Insert(d.UID)
		}
	}
}

// availability keeps a rollout from taking more ready Pods than maxUnavailable allows. It holds
// from each time that enough are available, until a Pod is lost for some other reason.
func availability() func(verdict, change) {
	binding := sets.New[types.UID]()
	return func(v verdict, c change) {
		d := v.deploymentOf(c)
		if d == nil || d.Spec.Strategy.RollingUpdate == nil {
			return
		}
		least, _ := bounds(d)
		ready := len(where(v.podsOf(d), serving))
		old, pod := sides[*corev1.Pod](c)
		lost := serving(old) && !serving(pod)
		switch {
		case meddles(c), lost && !v.scalesDown(c):
			binding.Delete(d.UID)
		case lost && binding.Has(d.UID):
			v.require(ready >= least, "%s needs %d ready Pods, and has %d without %s", d, least, ready, old)
		case c.obj == object.Object(d) && !c.byUser() && d.DeletionTimestamp == nil && int(d.Status.ReadyReplicas) == ready && int(d.Status.AvailableReplicas) >= least && v.caughtUp(d):
			binding.Insert(d.UID)
		}
	}
}

// scalesDown reports whether it is a Pod's ReplicaSet that deletes it. Others say why they do.
func (r *run) scalesDown(c change) bool {
	old, _ := sides[*corev1.Pod](c)
	return c.deletes() && !c.byUser() && conditionOf(old, corev1.DisruptionTarget).Status == "" &&
		get[*corev1.Namespace](r, "", old.Namespace).DeletionTimestamp == nil
}

// recreate has a Deployment of that strategy create no Pod while one of another template is left.
func recreate(v verdict, c change) {
	pod := created[*corev1.Pod](c)
	if pod == nil {
		return
	}
	if d := v.deploymentOf(c); d != nil && d.Spec.Strategy.RollingUpdate == nil {
		others := where(v.podsOf(d), func(other *corev1.Pod) bool {
			return unfinished(other) && other.Annotations[versionAnnotation] != pod.Annotations[versionAnnotation]
		})
		v.require(len(others) == 0, "%s was created beside %d Pods of another template", pod, len(others))
	}
}

// nodeOfDaemon returns the node that a DaemonSet's Pod is for, and "" for any other Pod.
func nodeOfDaemon(pod *corev1.Pod) string {
	if pod.Spec.Affinity == nil {
		return ""
	}
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
}

func surges(set *appsv1.DaemonSet) bool {
	return set.Spec.UpdateStrategy.RollingUpdate.MaxSurge.IntValue() > 0
}

// daemon gives a node one Pod of a DaemonSet, or with maxSurge two.
func daemon(v verdict, c change) {
	pod := created[*corev1.Pod](c)
	if pod == nil {
		return
	}
	if set := controllerOf[*appsv1.DaemonSet](v.run, pod); set != nil {
		pods := where(owned[*corev1.Pod](v.run, set), func(other *corev1.Pod) bool { return active(other) && nodeOfDaemon(other) == nodeOfDaemon(pod) })
		v.require(len(pods) == 1 || len(pods) == 2 && surges(set), "%s has %d Pods for %s", set, len(pods), nodeOfDaemon(pod))
	}
}

// statefulIdentity has the API, where a name is unique, give up a StatefulSet's Pod only when it runs
// nowhere. The exceptions are a user's: deleting it by force, or vouching that its node is off.
func statefulIdentity() func(verdict, change) {
	forced, vouched := sets.New[types.UID](), sets.New[types.UID]()
	last := map[object.Key]*corev1.Pod{}
	return func(v verdict, c change) {
		if old, node := sides[*corev1.Node](c); old != nil && (node == nil || len(withoutVerdict(node)) < len(node.Spec.Taints)) {
			for _, pod := range v.occupants(old.Name) {
				vouched.Insert(pod.UID)
			}
		}
		pod, is := c.latest().(*corev1.Pod)
		if !is || pod.Labels[appsv1.StatefulSetPodNameLabel] == "" {
			return
		}
		if c.byUser() && c.request.Delete.GracePeriodSeconds != nil {
			forced.Insert(pod.UID)
		}
		before := last[object.KeyOf(pod)]
		if last[object.KeyOf(pod)] = pod; c.old == nil && before != nil && !forced.Has(before.UID) && !vouched.Has(before.UID) {
			v.require(!v.runs(before), "%s was created while its forerunner still runs on %s", pod, before.Spec.NodeName)
		}
	}
}

// ending returns Complete, Failed or nothing.
func ending(job *batchv1.Job) batchv1.JobConditionType {
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return c.Type
		}
	}
	return ""
}

// jobRerun has no work done twice: a finished Job stays so and gets no Pod, nor does an index that
// has succeeded or is being worked on, and no more Pods are at work than completions are missing.
func jobRerun() func(verdict, change) {
	done := map[types.UID][]string{} // the indexes of the Pods that succeeded
	indexOf := func(pod *corev1.Pod) string { return pod.Annotations[batchv1.JobCompletionIndexAnnotation] }
	return func(v verdict, c change) {
		if old, job := sides[*batchv1.Job](c); old != nil && job != nil && ending(old) != "" {
			v.require(ending(job) == ending(old), "%s is no longer %s", job, ending(old))
		}
		old, pod := sides[*corev1.Pod](c)
		if pod == nil {
			return
		}
		job := controllerOf[*batchv1.Job](v.run, pod)
		if job == nil {
			return
		}
		// A Pod that was deleted first has failed, and one that was let go of counts for nothing.
		if active(old) && pod.Status.Phase == corev1.PodSucceeded && slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) {
			done[job.UID] = append(done[job.UID], indexOf(pod))
		}
		if old != nil {
			return
		}
		working := where(owned[*corev1.Pod](v.run, job), active)
		v.require(ending(job) == "", "%s was created for a finished Job", pod)
		v.require(len(working) <= min(int(*job.Spec.Parallelism), int(*job.Spec.Completions)-len(done[job.UID])),
			"%s has %d Pods at work after %d succeeded", job, len(working), len(done[job.UID]))
		if index := indexOf(pod); index != "" {
			rivals := where(working, func(other *corev1.Pod) bool { return indexOf(other) == index })
			v.require(len(rivals) == 1 && !slices.Contains(done[job.UID], index), "%s repeats the index %s", pod, index)
		}
	}
}

// cronRerun has a CronJob start no Job for a time that it has recorded, nor two at once if it forbids that.
func cronRerun(v verdict, c change) {
	job := created[*batchv1.Job](c)
	if job == nil {
		return
	}
	if cronJob := controllerOf[*batchv1.CronJob](v.run, job); cronJob != nil {
		due := must(time.Parse(time.RFC3339, job.Annotations[batchv1.CronJobScheduledTimestampAnnotation]))
		v.require(due.After(ptr.Deref(cronJob.Status.LastScheduleTime, metav1.Time{}).Time) && !due.After(v.clock.Now()), "%s is not due", job)
		open := where(owned[*batchv1.Job](v.run, cronJob), func(other *batchv1.Job) bool { return ending(other) == "" && other.DeletionTimestamp == nil })
		v.require(len(open) == 1 || cronJob.Spec.ConcurrencyPolicy == batchv1.AllowConcurrent, "%s has %d Jobs under way", cronJob, len(open))
	}
}

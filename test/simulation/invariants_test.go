package simulation

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

// change is a commit. The state includes it already.
type change struct {
	path string
	// old is nil for a creation, and obj for a removal.
	old, obj object.Object
	server   *server
	author
	// view is the revision that the server had seen when it sent the commit.
	view int64
}

func (c change) byUser() bool { return c.request != nil }

func (c change) latest() object.Object {
	if c.obj == nil {
		return c.old
	}
	return c.obj
}

// deletes reports whether this is the commit that removes the object or marks it for that.
func (c change) deletes() bool {
	return c.old != nil && c.old.GetDeletionTimestamp() == nil && (c.obj == nil || c.obj.GetDeletionTimestamp() != nil)
}

// sides returns nil for a side that is absent or of another type.
func sides[T object.Object](c change) (old, obj T) {
	old, _ = c.old.(T)
	obj, _ = c.obj.(T)
	return old, obj
}

// created returns nil unless the commit creates an object of that type.
func created[T object.Object](c change) (obj T) {
	if c.old == nil {
		obj, _ = c.obj.(T)
	}
	return obj
}

// check is a promise of the product's.
type check struct {
	name string
	test func(verdict, change)
}

// verdict is how a check reports.
type verdict struct {
	*run
	check string
	// broken gets the reason why the check does not hold.
	broken func(string)
}

// require counts as something that the check had to judge.
func (v verdict) require(holds bool, format string, args ...any) {
	if v.count("check " + v.check); holds {
		return
	}
	for i, arg := range args {
		if obj, is := arg.(object.Object); is {
			args[i] = nameOf(obj)
		}
	}
	v.broken(fmt.Sprintf(format, args...))
}

// invariants returns the checks that hold after every commit, with their memories empty.
func invariants() []check {
	return []check{
		{"node-capacity", nodeCapacity}, {"host-port", hostPort}, {"pod-phase", podPhase}, {"preemption", preemption()},
		{"cluster-ip", unique(clusterIPs)}, {"node-port", unique(nodePorts)}, {"balancer-address", unique(balancerAddresses)}, {"pod-range", unique(podRanges)},
		{"volume-claim", unique(claimedVolumes)}, {"volume-attachment", unique(attachedVolumes)}, {"volume-single-pod", singlePod}, {"volume-kept", volumeKept},
		{"device", unique(allocatedDevices)}, {"device-reserved", deviceReserved},
		{"replicas", replicas()}, {"surge", surge()}, {"availability", availability()}, {"recreate", recreate}, {"daemon", daemon},
		{"stateful-identity", statefulIdentity()}, {"job-rerun", jobRerun()}, {"cron-rerun", cronRerun},
		{"budget", budget()}, {"quota", quota()}, {"namespace", namespaced}, {"acknowledged", stillAcknowledged}, {"lease", leased},
	}
}

func (r *run) judge(c change) {
	if r.transcript != nil {
		r.tell("%5d %s %s %.1500s", r.log.revision(), c.server.name, c.path, difference(c.old, c.obj))
	}
	for _, each := range r.invariants {
		each.test(verdict{r, each.name, func(why string) { r.fail(each.name, "%s", why) }}, c)
	}
	r.notice(c)
}

// stillAcknowledged has only users undo what users wrote.
func stillAcknowledged(v verdict, c change) {
	if c.old == nil || c.byUser() || !slices.ContainsFunc(c.old.GetManagedFields(), byUser) {
		return
	}
	if c.obj != nil {
		v.require(writeNumber(c.obj) == writeNumber(c.old), "a component undid write %d to %s", writeNumber(c.old), c.old)
		v.require(c.old.GetDeletionTimestamp() == nil || c.obj.GetDeletionTimestamp() != nil, "the deletion of %s was undone", c.old)
		v.require(c.obj.GetGeneration() == c.old.GetGeneration() || c.deletes(), "a component changed the spec of %s", c.old)
	}
	if c.deletes() {
		job, _ := c.old.(*batchv1.Job)
		expired := job != nil && job.Spec.TTLSecondsAfterFinished != nil && ending(job) != ""
		namespace := get[*corev1.Namespace](v.run, "", c.old.GetNamespace())
		v.require(expired || namespace != nil && namespace.DeletionTimestamp != nil, "a component deleted %s", c.old)
	}
}

func byUser(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "user" }

// namespaced has nothing appear in a namespace that is going, and none go before its objects.
func namespaced(v verdict, c change) {
	if c.old == nil && c.obj.GetNamespace() != "" {
		namespace := get[*corev1.Namespace](v.run, "", c.obj.GetNamespace())
		v.require(namespace != nil && namespace.DeletionTimestamp == nil, "%s was created in a namespace that is going or gone", c.obj)
	}
	if old, _ := sides[*corev1.Namespace](c); old != nil && c.obj == nil {
		v.saw("namespace removed")
		left := where(v.everything(), func(obj object.Object) bool { return obj.GetNamespace() == old.Name })
		v.require(len(left) == 0, "%s was removed with %d objects in it", old, len(left))
	}
}

// notice counts occasions, and notes the Pods that go.
func (r *run) notice(c change) {
	switch obj := c.obj.(type) {
	case *batchv1.Job:
		if old, _ := sides[*batchv1.Job](c); old != nil && ending(old) != ending(obj) {
			r.saw(map[batchv1.JobConditionType]string{batchv1.JobComplete: "Job completed", batchv1.JobFailed: "Job failed"}[ending(obj)])
		}
	case *corev1.PersistentVolume:
		if old, _ := sides[*corev1.PersistentVolume](c); old != nil && old.Spec.ClaimRef == nil && obj.Spec.ClaimRef != nil {
			r.saw("static volume bound")
		}
	case *corev1.Pod:
		if c.deletes() && conditionOf(obj, corev1.DisruptionTarget).Reason == "DeletionByTaintManager" {
			r.saw("Pod evicted from a lost node")
		}
	case nil:
		if _, is := c.old.(*storagev1.VolumeAttachment); is {
			r.saw("volume detached")
		} else if pod, is := c.old.(*corev1.Pod); is && pod.Spec.NodeName != "" {
			r.departed = append(r.departed, pod)
		}
	}
}

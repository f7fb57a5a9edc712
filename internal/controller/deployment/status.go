package deployment

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
)

// The reasons of the Progressing condition.
const (
	reasonCreated     = "NewReplicaSetCreated"
	reasonCreateError = "ReplicaSetCreateError"
	reasonFound       = "FoundNewReplicaSet"
	reasonUpdated     = "ReplicaSetUpdated"
	reasonComplete    = "NewReplicaSetAvailable"
	reasonTimedOut    = "ProgressDeadlineExceeded"
	reasonPaused      = "DeploymentPaused"
	reasonResumed     = "DeploymentResumed"
)

// count fills in the numbers of the drafted status.
func (r *rollout) count() *appsv1.DeploymentStatus {
	s := &r.next.Status
	*s = appsv1.DeploymentStatus{
		ObservedGeneration: r.stored.Generation, Conditions: s.Conditions, CollisionCount: s.CollisionCount, TerminatingReplicas: new(int32),
	}
	var wanted int32
	for _, m := range r.members {
		wanted += *m.next.Spec.Replicas
		s.Replicas += m.next.Status.Replicas
		s.ReadyReplicas += m.next.Status.ReadyReplicas
		s.AvailableReplicas += m.next.Status.AvailableReplicas
		*s.TerminatingReplicas += terminating(m.next)
	}
	if r.current != nil {
		s.UpdatedReplicas = r.current.next.Status.Replicas
	}
	s.UnavailableReplicas = max(wanted-s.AvailableReplicas, 0)
	return s
}

func (r *rollout) complete() bool {
	s, replicas := r.count(), *r.stored.Spec.Replicas
	return s.UpdatedReplicas == replicas && s.Replicas == replicas && s.AvailableReplicas == replicas
}

// save returns the write of the drafted status, brought up to date, if that changes anything.
func (r *rollout) save() []loop.Step {
	if int(r.count().AvailableReplicas) >= r.limits.least() {
		r.set(appsv1.DeploymentAvailable, corev1.ConditionTrue, "MinimumReplicasAvailable", "Deployment has minimum availability.")
	} else {
		r.set(appsv1.DeploymentAvailable, corev1.ConditionFalse, "MinimumReplicasUnavailable", "Deployment does not have minimum availability.")
	}
	r.noteReplicaFailure()
	return r.saveAsIs()
}

// saveAsIs carries the revision annotation too: only at this endpoint does a change of
// annotations leave the generation alone.
func (r *rollout) saveAsIs() []loop.Step {
	if len(r.next.Status.Conditions) == 0 {
		r.next.Status.Conditions = nil
	}
	if reflect.DeepEqual(&r.next.Status, &r.stored.Status) && maps.Equal(r.next.Annotations, r.stored.Annotations) {
		return nil
	}
	return []loop.Step{loop.Write(client.UpdateStatus(r.next))}
}

// condition returns the drafted condition of a type, or a zero one.
func (r *rollout) condition(of appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	for _, c := range r.next.Status.Conditions {
		if c.Type == of {
			return c
		}
	}
	return appsv1.DeploymentCondition{}
}

func (r *rollout) unset(of appsv1.DeploymentConditionType) {
	r.next.Status.Conditions = slices.DeleteFunc(r.next.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == of })
}

// set renews a condition if its status or reason is news.
func (r *rollout) set(of appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	if old := r.condition(of); old.Status != status || old.Reason != reason {
		r.renew(of, status, reason, message)
	}
}

func (r *rollout) renew(of appsv1.DeploymentConditionType, status corev1.ConditionStatus, reason, message string) {
	now := metav1.NewTime(r.now)
	c := appsv1.DeploymentCondition{Type: of, Status: status, Reason: reason, Message: message, LastUpdateTime: now, LastTransitionTime: now}
	if old := r.condition(of); old.Status == status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	r.unset(of)
	r.next.Status.Conditions = append(r.next.Status.Conditions, c)
}

func (r *rollout) hasDeadline() bool {
	seconds := r.stored.Spec.ProgressDeadlineSeconds
	return seconds != nil && *seconds != math.MaxInt32
}

func (r *rollout) progressing(status corev1.ConditionStatus, reason, message string) {
	if r.hasDeadline() {
		r.set(appsv1.DeploymentProgressing, status, reason, message)
	}
}

// notePause stops the progress deadline for a pause, and starts it afresh afterwards.
func (r *rollout) notePause() {
	switch reason := r.condition(appsv1.DeploymentProgressing).Reason; {
	case reason == reasonTimedOut:
	case r.stored.Spec.Paused:
		r.progressing(corev1.ConditionUnknown, reasonPaused, "Deployment is paused")
	case reason == reasonPaused:
		r.progressing(corev1.ConditionUnknown, reasonResumed, "Deployment is resumed")
	}
}

// noteProgress drafts the Progressing condition, and returns when to check its deadline.
func (r *rollout) noteProgress() (check time.Time) {
	if !r.hasDeadline() {
		r.unset(appsv1.DeploymentProgressing)
		return time.Time{}
	}
	if r.held {
		return time.Time{}
	}
	subject := fmt.Sprintf("Deployment %q", r.stored.Name)
	if r.current != nil {
		subject = fmt.Sprintf("ReplicaSet %q", r.current.next.Name)
		if reason := r.condition(appsv1.DeploymentProgressing).Reason; reason == "" || reason == reasonCreateError {
			r.progressing(corev1.ConditionTrue, reasonFound, fmt.Sprintf("Found new replica set %q", r.current.next.Name))
		}
	}
	revised := r.next.Annotations[revisionAnnotation] != r.stored.Annotations[revisionAnnotation]
	last, status := r.condition(appsv1.DeploymentProgressing), r.count()
	switch {
	case last.Reason == reasonComplete && status.Replicas == status.UpdatedReplicas && !revised:
		// Pods that fail after a rollout do not reopen it.
	case r.complete():
		r.renew(appsv1.DeploymentProgressing, corev1.ConditionTrue, reasonComplete, subject+" has successfully progressed.")
	case revised || progressed(&r.stored.Status, status):
		r.renew(appsv1.DeploymentProgressing, corev1.ConditionTrue, reasonUpdated, subject+" is progressing.")
	case !r.deadline().IsZero() && !r.now.Before(r.deadline()):
		r.progressing(corev1.ConditionFalse, reasonTimedOut, subject+" has timed out progressing.")
	}
	return r.deadline()
}

// deadline is the first whole second at which the rollout is overdue, if one is under way.
func (r *rollout) deadline() time.Time {
	last := r.condition(appsv1.DeploymentProgressing)
	if last.Reason == "" || last.Reason == reasonComplete || last.Reason == reasonTimedOut {
		return time.Time{}
	}
	return last.LastUpdateTime.Add(time.Duration(*r.stored.Spec.ProgressDeadlineSeconds+1) * time.Second)
}

func progressed(before, after *appsv1.DeploymentStatus) bool {
	return after.UpdatedReplicas > before.UpdatedReplicas ||
		after.Replicas-after.UpdatedReplicas < before.Replicas-before.UpdatedReplicas ||
		after.ReadyReplicas > before.ReadyReplicas || after.AvailableReplicas > before.AvailableReplicas
}

// noteReplicaFailure repeats the failure of a ReplicaSet, the current one's before any other.
func (r *rollout) noteReplicaFailure() {
	for _, m := range append([]*member{r.current}, r.members...) {
		if m == nil {
			continue
		}
		for _, c := range m.next.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure {
				r.set(appsv1.DeploymentReplicaFailure, c.Status, c.Reason, c.Message)
				return
			}
		}
	}
	r.unset(appsv1.DeploymentReplicaFailure)
}

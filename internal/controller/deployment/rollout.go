package deployment

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// rollout is one decision about a Deployment: what is stored, and drafts of what should be.
type rollout struct {
	stored, next *appsv1.Deployment
	limits       limits
	now          time.Time

	// members run from oldest to newest. current is the one with the template, if any.
	members []*member
	current *member
	// held says that this decision only follows replicas, and does not advance the rollout.
	held bool
}

// member is one of the Deployment's ReplicaSets. stored is nil if it is yet to be created.
type member struct{ stored, next *appsv1.ReplicaSet }

func (m *member) changed() bool {
	return *m.next.Spec.Replicas != *m.stored.Spec.Replicas || m.next.Spec.MinReadySeconds != m.stored.Spec.MinReadySeconds ||
		!maps.Equal(m.next.Annotations, m.stored.Annotations)
}

func newRollout(d *appsv1.Deployment, owned []*appsv1.ReplicaSet, now time.Time) *rollout {
	r := &rollout{stored: d, next: object.Shallow(d), limits: limitsOf(&d.Spec), now: now}
	r.next.Status.Conditions = slices.Clone(d.Status.Conditions)
	// Creation times have whole seconds, so the revision tells apart those made in one.
	slices.SortStableFunc(owned, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(revisionOf(a), revisionOf(b)))
	})
	for _, rs := range owned {
		m := &member{rs, object.Shallow(rs)}
		r.members = append(r.members, m)
		if r.current == nil && hasTemplate(rs, d) {
			r.current = m
		}
	}
	return r
}

func (r *rollout) sets() []set {
	sets := make([]set, len(r.members))
	for i, m := range r.members {
		rs := m.next
		sets[i] = set{
			current: m == r.current, size: int(*rs.Spec.Replicas),
			pods: int(rs.Status.Replicas), terminating: int(terminating(rs)), available: int(rs.Status.AvailableReplicas),
			stale:    rs.Status.ObservedGeneration < rs.Generation,
			sizedFor: annotatedNumber(rs, desiredAnnotation, -1), sizedWithin: annotatedNumber(rs, maxAnnotation, 0),
		}
	}
	return sets
}

func terminating(rs *appsv1.ReplicaSet) int32 {
	if n := rs.Status.TerminatingReplicas; n != nil {
		return *n
	}
	return 0
}

// advance drafts the next step.
func (r *rollout) advance() {
	sets := r.sets()
	r.held = r.stored.Spec.Paused || rescaled(r.limits, sets)
	switch {
	case r.held:
		r.resize(scale(r.limits, sets))
	case r.limits.recreate:
		step, cleared := recreate(r.limits, sets)
		if cleared && r.addCurrent() {
			step, _ = recreate(r.limits, r.sets())
		}
		r.resize(step)
	default:
		r.addCurrent()
		r.resize(roll(r.limits, r.sets()))
	}
	r.stampRevision()
}

// addCurrent drafts a ReplicaSet for the template, and reports whether there was none.
func (r *rollout) addCurrent() bool {
	if r.current != nil {
		return false
	}
	r.current = &member{next: newReplicaSet(r.stored)}
	r.members = append(r.members, r.current)
	return true
}

func (r *rollout) resize(step move) {
	for i, m := range r.members {
		size := int32(step.sizes[i])
		if size != *m.next.Spec.Replicas || m.stored == nil || r.held && size > 0 {
			m.next.Spec.Replicas = &size
			m.next.Annotations = with(m.next.Annotations, desiredAnnotation, strconv.Itoa(r.limits.replicas))
			m.next.Annotations[maxAnnotation] = strconv.Itoa(r.limits.most())
		}
	}
}

// stampRevision makes the current ReplicaSet the latest revision, even if it is an old one.
func (r *rollout) stampRevision() {
	if r.current == nil {
		return
	}
	latest := 0
	for _, m := range r.members {
		if m != r.current {
			latest = max(latest, revisionOf(m.next))
		}
	}
	rs := r.current.next
	rs.Annotations = currentAnnotations(rs, r.stored, latest+1)
	rs.Spec.MinReadySeconds = r.stored.Spec.MinReadySeconds
	r.next.Annotations = with(r.stored.Annotations, revisionAnnotation, rs.Annotations[revisionAnnotation])
}

// prune deletes the oldest empty revisions beyond the history limit, once the rollout rests.
func (r *rollout) prune() (deletes []loop.Step) {
	limit := r.stored.Spec.RevisionHistoryLimit
	if limit == nil || !r.stored.Spec.Paused && !r.complete() {
		return nil
	}
	var old []*member
	for _, m := range r.members {
		if m != r.current && m.stored.DeletionTimestamp == nil {
			old = append(old, m)
		}
	}
	slices.SortStableFunc(old, func(a, b *member) int { return cmp.Compare(revisionOf(a.stored), revisionOf(b.stored)) })
	for _, m := range old[:max(len(old)-int(*limit), 0)] {
		if rs := m.stored; !m.changed() && *rs.Spec.Replicas == 0 && rs.Status.Replicas == 0 && rs.Status.ObservedGeneration >= rs.Generation {
			unchanged := &metav1.Preconditions{UID: &rs.UID, ResourceVersion: &rs.ResourceVersion}
			deletes = append(deletes, loop.Write(client.DeleteWith(rs, metav1.DeleteOptions{Preconditions: unchanged})))
		}
	}
	return deletes
}

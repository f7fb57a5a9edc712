// Package revision keeps a workload's templates, past and present, as ControllerRevisions.
package revision

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Subject is a workload, as far as its history goes.
type Subject struct {
	Owner      object.Object
	Template   *corev1.PodTemplateSpec
	Collisions *int32
	// HashLabel is the label in which its kind's revisions show their hash.
	HashLabel string
	// SetCollisions returns the write that puts a count of collisions in the owner's status.
	SetCollisions func(*int32) client.Write
}

// History is a workload's revisions.
type History struct {
	// Latest holds the present template. If the owner is being deleted, it may not be stored.
	Latest *appsv1.ControllerRevision
	// Older runs from the oldest to the newest.
	Older []*appsv1.ControllerRevision
}

// Record returns the history that a subject's revisions make, or else the write that must
// come first, so that the present template is the revision with the highest number.
func Record(reader client.Reader, s Subject, owned []*appsv1.ControllerRevision) (History, []loop.Step) {
	owned = slices.SortedStableFunc(slices.Values(owned), func(a, b *appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(a.Revision, b.Revision), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	encoded, next := encode(s.Template), int64(1)
	if len(owned) > 0 {
		next += owned[len(owned)-1].Revision
	}
	ending := s.Owner.GetDeletionTimestamp() != nil
	for i, r := range slices.Backward(owned) {
		if !holds(r, s.Template, encoded) {
			continue
		}
		if i == len(owned)-1 || ending {
			return History{Latest: r, Older: slices.Delete(owned, i, i+1)}, nil
		}
		again := object.Shallow(r)
		again.Revision = next
		return first(client.Update(again))
	}

	draft := s.draft(encoded, next)
	switch taken := client.Get[*appsv1.ControllerRevision](reader, object.KeyOf(draft)); {
	case ending:
		return History{Latest: draft, Older: owned}, nil
	case taken == nil:
		return first(client.Create(draft))
	case holds(taken, s.Template, encoded):
		// It is usually that of a predecessor, about to be collected. Then it is made again.
		return History{Latest: taken, Older: owned}, nil
	case s.Collisions == nil:
		return first(s.SetCollisions(new(int32(1))))
	default:
		return first(s.SetCollisions(new(*s.Collisions + 1)))
	}
}

func first(write client.Write) (History, []loop.Step) {
	return History{}, []loop.Step{loop.Write(write)}
}

func (s Subject) draft(encoded []byte, number int64) *appsv1.ControllerRevision {
	hash := Hash(s.Template, s.Collisions)
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Owner.GetNamespace(), Name: Name(s.Owner.GetName(), hash),
			Labels: labels.Merge(s.Template.Labels, labels.Set{s.HashLabel: hash}), Annotations: s.Owner.GetAnnotations(),
			OwnerReferences: []metav1.OwnerReference{adoption.Reference(s.Owner)},
		},
		Data: runtime.RawExtension{Raw: encoded}, Revision: number,
	}
}

// Unused returns the older revisions that are not in use, oldest first.
func (h History) Unused(inUse func(*appsv1.ControllerRevision) bool) []*appsv1.ControllerRevision {
	return slices.DeleteFunc(slices.Clone(h.Older), inUse)
}

// Prune returns the steps that delete up to excess revisions, from the front.
func Prune(unused []*appsv1.ControllerRevision, excess int) (deletes []loop.Step) {
	for _, r := range unused[:min(max(excess, 0), len(unused))] {
		if r.DeletionTimestamp == nil {
			deletes = append(deletes, loop.Write(client.Delete(r)))
		}
	}
	return deletes
}

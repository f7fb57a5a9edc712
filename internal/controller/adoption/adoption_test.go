package adoption

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

// moment is the store just after the owner was read: a race that no script can stage.
type moment struct {
	client.Reader
	owner, orphan object.Object
}

func (m moment) Get(object.Resource, object.Key) object.Object { return m.owner }

func (m moment) List(_ object.Resource, q object.Query) []object.Object {
	if q.Matches(m.orphan) {
		return []object.Object{m.orphan}
	}
	return nil
}

func TestAnOwnerThatHasJustGoneTakesNoOrphanBack(t *testing.T) {
	labels := map[string]string{"app": "web"}
	relation := NewRelation[*appsv1.ReplicaSet, *corev1.Pod](func(*appsv1.ReplicaSet) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: labels}
	})
	owner, orphan := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: "1"}}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	for i, now := range []object.Object{
		owner, nil,
		&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: "2"}},
		&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{UID: "1", DeletionTimestamp: &metav1.Time{}}},
	} {
		// Without any step, the caller would go on to replace the orphan.
		if _, claims := relation.Claim(moment{owner: now, orphan: orphan}, owner); len(claims) != 1 || (claims[0].Write != nil) != (i == 0) {
			t.Errorf("case %d: got %+v", i, claims)
		}
	}
}

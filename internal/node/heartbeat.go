package node

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Upstream's heartbeat.
const (
	leaseInterval = 10 * time.Second
	leaseSeconds  = 40
)

func (a *agent) decideLease() loop.Plan {
	node := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
	if node == nil {
		return loop.Plan{}
	}
	now, key := a.env.Now(), object.Key{Namespace: corev1.NamespaceNodeLease, Name: a.Name}
	lease, write := client.Get[*coordinationv1.Lease](a.env, key), client.Update
	if lease == nil {
		lease, write = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, client.Create
	} else if renewed := lease.Spec.RenewTime; renewed != nil && !now.Before(renewed.Time) && now.Sub(renewed.Time) < leaseInterval {
		return loop.Plan{WakeAt: renewed.Add(leaseInterval), Routine: true}
	}
	lease = object.Shallow(lease)
	lease.OwnerReferences = ownedBy(node)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NewMicroTime(now)),
	}
	return loop.Do(loop.Write(write(lease)))
}

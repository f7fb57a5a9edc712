package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/quota"
)

// billQuotas has the funnel charge each write that a quota counts.
func billQuotas(ledger *quota.Ledger) Step {
	return func(_ context.Context, r *Request) error {
		if r.Key.Namespace == "" || r.Kind.Transient || !mayUseMore(r) {
			return nil
		}
		for _, q := range list[*corev1.ResourceQuota](r, r.Key.Namespace) {
			if bill := (&quota.Bill{Collection: r.Kind.Collection(), Object: r.Object, Old: r.Old}); bill.Counted(q) {
				r.Cluster.Charge(ledger, bill)
				break
			}
		}
		return nil
	}
}

func mayUseMore(r *Request) bool {
	whole := r.Subresource == ""
	switch old := r.Old.(type) {
	case nil:
		return whole && r.Operation == Create
	case *corev1.Pod: // a deadline moves it to another scope
		pod, updated := r.Object.(*corev1.Pod)
		return updated && (r.Subresource == "resize" || old.Spec.ActiveDeadlineSeconds == nil && pod.Spec.ActiveDeadlineSeconds != nil)
	case *corev1.Service, *corev1.PersistentVolumeClaim:
		return whole && r.Operation == Update
	default:
		return false
	}
}

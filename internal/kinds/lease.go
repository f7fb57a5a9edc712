package kinds

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// Lease records who holds a lock, or that a node is alive.
var Lease = define(Info{
	Group: "coordination.k8s.io", Version: "v1", Kind: "Lease", Plural: "leases", Namespaced: true,
	CreateOnUpdate: true, NeedsResourceVersion: true,
}, Rules[*coordinationv1.Lease]{
	PrepareCreate:  func(lease *coordinationv1.Lease, _ time.Time) { dropCoordinatedElection(lease) },
	PrepareUpdate:  func(lease, _ *coordinationv1.Lease) { dropCoordinatedElection(lease) },
	ValidateCreate: validateLease,
	ValidateUpdate: revalidate(validateLease, nil),
	Columns:        columns{nameColumn, column("Holder", "Who holds the lease."), ageColumn},
	Row: func(lease *coordinationv1.Lease, now time.Time) metav1.TableRow {
		return row(lease.Name, ptr.Deref(lease.Spec.HolderIdentity, ""), age(lease.CreationTimestamp, now))
	},
})

// dropCoordinatedElection clears the fields of a feature that is off by default.
func dropCoordinatedElection(lease *coordinationv1.Lease) {
	lease.Spec.Strategy, lease.Spec.PreferredHolder = nil, nil
}

func validateLease(lease *coordinationv1.Lease) field.ErrorList {
	errs := checkMeta(&lease.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	check.Positive(&errs, specPath.Child("leaseDurationSeconds"), ptr.Deref(lease.Spec.LeaseDurationSeconds, 1))
	check.NotNegative(&errs, specPath.Child("leaseTransitions"), ptr.Deref(lease.Spec.LeaseTransitions, 0))
	return errs.List
}

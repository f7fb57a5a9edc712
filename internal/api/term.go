package api

import (
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// Term lasts for as long as a Lease names one holder.
type Term struct {
	Lease  object.Key
	Holder string
}

// prepareInTerm relies on the Lease last of all, so that a renewal voids only the commits under
// way, and not those that wait for a webhook.
func (w *attempt) prepareInTerm() error {
	err := w.prepare()
	if w.Term == nil || err != nil {
		return err
	}
	lease, _ := w.Rely(kinds.Lease.Resource(), w.Term.Lease).(*coordinationv1.Lease)
	if lease == nil || lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity != w.Term.Holder {
		w.bill = nil
		return apierrors.NewForbidden(w.Kind.Resource(), w.Key.Name, fmt.Errorf("this server no longer holds the Lease %s", w.Term.Lease))
	}
	return nil
}

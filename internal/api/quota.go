package api

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/quota"
	"github.com/proa-project/proa/internal/store"
)

// refundAttempts ends the tries at a refund. The controller repairs what is left over.
const refundAttempts = 8

// Charge implements admission.Cluster.
func (w *attempt) Charge(ledger *quota.Ledger, bill *quota.Bill) { w.ledger, w.bill = ledger, bill }

// billed is an attempt that quotas have yet to allow, and how it has fared so far.
type billed struct {
	*attempt
	err error
}

// commitBilled stores the attempts that their quotas have room for, and returns those that lost a race.
func (a *API) commitBilled(ctx context.Context, all []*billed) (lost []*attempt) {
	for rest := all; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Key.Namespace == rest[0].Key.Namespace {
			n++
		}
		a.chargeAndCommit(ctx, rest[:n])
		rest = rest[n:]
	}
	for _, w := range all {
		if w.conclude(w.err) {
			lost = append(lost, w.attempt)
		}
	}
	return lost
}

// chargeAndCommit takes attempts in one namespace. quota.Ledger says why it is safe.
func (a *API) chargeAndCommit(ctx context.Context, batch []*billed) {
	book := batch[0].ledger.Open(a.reader, batch[0].Key.Namespace, a.now())
	defer book.Close()
	var paying, refused []*billed
	for _, w := range batch {
		// As upstream, a quota's refusal comes before the news that a name is taken.
		stores, ask := w.err == nil && w.commit != nil && !w.DryRun, book.Check
		if stores {
			ask = book.Charge
		}
		if err := ask(w.bill); err != nil {
			w.err, refused = apierrors.NewForbidden(w.Kind.Resource(), w.bill.Object.GetName(), err), append(refused, w)
		} else if stores {
			paying = append(paying, w)
		}
	}

	charged, receipts, err := a.storeCharges(ctx, book)
	if err == nil {
		a.commitPaid(ctx, paying, receipts)
	}
	var failed []*quota.Bill
	for _, w := range paying {
		if err != nil {
			w.err = err
		}
		if w.err != nil {
			failed = append(failed, w.bill)
		}
	}
	if len(failed) == 0 {
		return
	}
	for _, account := range charged {
		a.refund(context.WithoutCancel(ctx), account, failed)
	}
	for _, w := range refused { // there may be room after all
		w.err = store.ErrConflict
	}
}

// storeCharges returns the accounts that it stored, even if it failed on others.
func (a *API) storeCharges(ctx context.Context, book *quota.Book) (stored []*quota.Account, receipts []store.Requirement, err error) {
	accounts := book.Charged()
	writes := make([]Request, len(accounts))
	for i, account := range accounts {
		writes[i] = quotaStatus(account.Quota)
	}
	for i, result := range a.Write(ctx, writes...) {
		expected := accounts[i].Quota.ResourceVersion
		if result.Err == nil {
			stored, expected = append(stored, accounts[i]), result.Object.GetResourceVersion()
			book.Vouch(result.Object)
		}
		resource, key := kinds.ResourceQuota.Resource(), writes[i].Key
		switch record := a.store.Table(resource).Get(key); {
		case record == nil || record.Object().GetResourceVersion() != expected:
			err = store.ErrConflict
		case result.Err == nil:
			receipts = append(receipts, store.Requirement{Resource: resource, Key: key, Record: record})
		case !errors.Is(err, store.ErrConflict):
			err = result.Err
		}
	}
	return stored, receipts, err
}

func (a *API) commitPaid(ctx context.Context, paid []*billed, receipts []store.Requirement) {
	commits := make([]store.Commit, len(paid))
	for i, w := range paid {
		w.relied = append(w.relied, receipts...)
		commits[i] = w.guarded()
	}
	for i, outcome := range a.store.Commit(ctx, commits...) {
		paid[i].err = paid[i].committed(outcome)
	}
}

func (a *API) refund(ctx context.Context, account *quota.Account, bills []*quota.Bill) {
	for range refundAttempts {
		current, _ := a.reader.Get(kinds.ResourceQuota.Resource(), object.KeyOf(account.Quota)).(*corev1.ResourceQuota)
		if current == nil || !apierrors.IsConflict(a.Write(ctx, quotaStatus(account.Refund(current, bills)))[0].Err) {
			return
		}
	}
}

func quotaStatus(q *corev1.ResourceQuota) Request {
	write := own(Update, q)
	write.Subresource = "status"
	return write
}

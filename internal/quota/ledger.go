package quota

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/keymutex"
	"k8s.io/utils/lru"

	"github.com/proa-project/proa/internal/object"
)

// Ledger is what one server keeps in order to charge quotas quickly. No limit rests on it.
//
// A charge is a commit to the quota's status, and the object is stored only while that very
// version of the quota stands. So once a version has been read, no object that was charged
// earlier can still appear. The controller may have missed such an object and written too
// little, so a version that this server did not write is checked against the objects first.
type Ledger struct {
	// turns saves the writers of a namespace from voiding each other's charges.
	turns keymutex.KeyMutex
	// sound maps a quota's UID to a resourceVersion that is known not to count too little.
	sound *lru.Cache
}

// NewLedger returns an empty one.
func NewLedger() *Ledger { return &Ledger{turns: keymutex.NewHashed(256), sound: lru.New(4096)} }

// Book holds a namespace's quotas, with the charges of one batch of writes.
type Book struct {
	ledger    *Ledger
	cluster   object.Reader
	namespace string
	now       time.Time
	accounts  []*Account
}

// Account is one quota in a Book.
type Account struct {
	// Quota is a copy, whose status includes the charges.
	Quota   *corev1.ResourceQuota
	charges map[*Bill]charge
	audited bool
}

// Open waits until no other Book of the namespace is open.
func (l *Ledger) Open(cluster object.Reader, namespace string, now time.Time) *Book {
	l.turns.LockKey(namespace)
	b := &Book{ledger: l, cluster: cluster, namespace: namespace, now: now}
	for _, obj := range cluster.List(corev1.Resource("resourcequotas"), object.Query{Namespace: namespace}) {
		q := object.Shallow(obj.(*corev1.ResourceQuota))
		q.Status.Used = maps.Clone(q.Status.Used)
		b.accounts = append(b.accounts, &Account{Quota: q, charges: map[*Bill]charge{}})
	}
	return b
}

// Close lets the next writer in.
func (b *Book) Close() { _ = b.ledger.turns.UnlockKey(b.namespace) } // it cannot fail

// Check returns why a quota refuses the bill, if one does.
func (b *Book) Check(bill *Bill) error {
	_, err := b.quote(bill)
	return err
}

// Charge adds the bill to every quota that counts it, unless one refuses.
func (b *Book) Charge(bill *Bill) error {
	charges, err := b.quote(bill)
	for i, c := range charges {
		if account := b.accounts[i]; len(c.names) > 0 {
			account.charges[bill] = c
			Add(account.Quota.Status.Used, c.amounts, c.names)
		}
	}
	return err
}

// quote returns a charge for each account.
func (b *Book) quote(bill *Bill) (_ []charge, err error) {
	charges := make([]charge, len(b.accounts))
	for i, account := range b.accounts {
		if bill.Counted(account.Quota) {
			if charges[i], err = bill.price(account.Quota, b.now); err != nil {
				return nil, err
			}
		}
	}
	for i, account := range b.accounts {
		if len(charges[i].names) > 0 {
			b.audit(account)
			if err := charges[i].fits(account.Quota); err != nil {
				return nil, err
			}
		}
	}
	return charges, nil
}

// audit raises what a quota says is used to what its objects do use.
func (b *Book) audit(account *Account) {
	q := account.Quota
	if version, _ := b.ledger.sound.Get(q.UID); account.audited || version == q.ResourceVersion {
		return
	}
	account.audited = true
	counted, sound := corev1.ResourceList{}, true
	for collection, names := range Names(q.Status.Hard) {
		names = slices.DeleteFunc(names, func(name corev1.ResourceName) bool { _, known := q.Status.Used[name]; return !known })
		if len(names) == 0 { // there may be no such collection
			continue
		}
		for _, obj := range b.cluster.List(collection, object.Query{Namespace: q.Namespace}) {
			if InScope(&q.Spec, obj) {
				Add(counted, Usage(collection, obj, b.now), names)
			}
		}
	}
	for name, amount := range counted {
		if Exceeds(amount, q.Status.Used[name]) {
			q.Status.Used[name], sound = amount, false
		}
	}
	if sound {
		b.Vouch(q)
	}
}

// Vouch notes that a stored version of a quota counts every object, as one does that was
// written from this Book.
func (b *Book) Vouch(stored object.Object) {
	b.ledger.sound.Add(stored.GetUID(), stored.GetResourceVersion())
}

// Charged lists the accounts that have something to store.
func (b *Book) Charged() []*Account {
	return slices.DeleteFunc(slices.Clone(b.accounts), func(a *Account) bool { return len(a.charges) == 0 })
}

// Refund returns the current version of the quota without the charges for some bills. It
// leaves an amount that has been recounted since.
func (a *Account) Refund(current *corev1.ResourceQuota, bills []*Bill) *corev1.ResourceQuota {
	refunded := object.Copy(current)
	for _, bill := range bills {
		c := a.charges[bill]
		standing := slices.DeleteFunc(slices.Clone(c.names), func(name corev1.ResourceName) bool {
			return !current.Status.Used[name].Equal(a.Quota.Status.Used[name])
		})
		Subtract(refunded.Status.Used, c.amounts, standing)
	}
	return refunded
}

// Package eventttl deletes each Event some time after its last write.
package eventttl

import (
	"cmp"
	"time"

	"github.com/google/btree"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const deletesPerPlan = 500

// expiry is all that is remembered of an Event.
type expiry struct {
	due     int64 // in Unix seconds
	key     object.Key
	version string
}

func sooner(a, b expiry) bool {
	if a.due != b.due {
		return a.due < b.due
	}
	return cmp.Or(cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name)) < 0
}

// expiryOf takes the last write from the field owners' times, which outlast a restart.
func expiryOf(event *corev1.Event, ttl time.Duration) expiry {
	written := event.CreationTimestamp.Time
	for _, owner := range event.ManagedFields {
		if owner.Time != nil && owner.Time.After(written) {
			written = owner.Time.Time
		}
	}
	return expiry{written.Add(ttl).Unix(), object.KeyOf(event), event.ResourceVersion}
}

// Component returns the controller.
func Component(ttl time.Duration) loop.Component {
	return func(env *loop.Env) { run(env, ttl) }
}

func run(env *loop.Env, ttl time.Duration) {
	expiries := btree.NewG(32, sooner)
	queue := loop.NewQueue(env, func(struct{}) loop.Plan { return decide(expiries, env.Now()) })
	loop.Watch(env, client.Scope{}, func(old, event *corev1.Event) {
		before, _ := expiries.Min()
		if old != nil {
			expiries.Delete(expiryOf(old, ttl))
		}
		// One that a finalizer holds needs no second delete.
		if event != nil && event.DeletionTimestamp == nil {
			expiries.ReplaceOrInsert(expiryOf(event, ttl))
		}
		if first, _ := expiries.Min(); first != before {
			queue.Add(struct{}{})
		}
	})
}

func decide(expiries *btree.BTreeG[expiry], now time.Time) loop.Plan {
	var deletes []loop.Step
	var next time.Time
	expiries.Ascend(func(e expiry) bool {
		if e.due > now.Unix() {
			next = time.Unix(e.due, 0)
			return false
		}
		event := &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: e.key.Namespace, Name: e.key.Name}}
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &e.version}}
		deletes = append(deletes, loop.Write(client.DeleteWith(event, unchanged)))
		return len(deletes) < deletesPerPlan // the watch asks for the next plan
	})
	return loop.Do(deletes...).WakeBy(next)
}

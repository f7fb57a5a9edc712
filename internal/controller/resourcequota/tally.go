package resourcequota

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/quota"
)

var pods = corev1.Resource("pods")

// tally is a running total of what one quota counts. It watches only those kinds, in its namespace.
type tally struct {
	quota   *corev1.ResourceQuota
	names   map[object.Resource][]corev1.ResourceName
	watches []*loop.Subscription
	sum     corev1.ResourceList
	// leaving holds when each Pod that is being deleted stops counting, until it has.
	leaving map[object.Key]departure

	// fell says that the stored status may hold more than is used, for a known reason.
	fell bool
	// excessSince is when the status was first seen to hold more.
	excessSince time.Time
}

type departure struct {
	pod object.Object
	at  time.Time
}

func startTally(env *loop.Env, q *corev1.ResourceQuota, changed func()) *tally {
	t := &tally{quota: q, names: quota.Names(q.Spec.Hard), sum: corev1.ResourceList{}, leaving: map[object.Key]departure{}, fell: true}
	for _, kind := range env.Kinds() {
		collection := kind.Resource()
		if !kind.Namespaced || t.names[collection] == nil {
			continue
		}
		quota.Add(t.sum, nil, t.names[collection])
		watch := env.Watch(collection, client.Scope{Namespace: q.Namespace}, func(old, obj object.Object) {
			if t.replace(collection, old, obj) {
				changed()
			}
		})
		watch.OnSynced(changed)
		t.watches = append(t.watches, watch)
	}
	return t
}

func (t *tally) stop() {
	for _, watch := range t.watches {
		watch.Cancel()
	}
}

func (t *tally) isFor(q *corev1.ResourceQuota) bool {
	return object.Equal(&t.quota.Spec, &q.Spec)
}

func (t *tally) synced() bool {
	return !slices.ContainsFunc(t.watches, func(watch *loop.Subscription) bool { return !watch.Synced() })
}

// replace reports whether the total may have changed, now or for later.
func (t *tally) replace(collection object.Resource, old, obj object.Object) bool {
	before, after := corev1.ResourceList{}, corev1.ResourceList{}
	names := t.names[collection]
	if old != nil && quota.InScope(&t.quota.Spec, old) {
		asOf := quota.Overdue(old)
		if _, counts := t.leaving[object.KeyOf(old)]; counts {
			asOf = time.Time{}
		}
		delete(t.leaving, object.KeyOf(old))
		quota.Add(before, quota.Usage(collection, old, asOf), names)
	}
	leaving := false
	if obj != nil && quota.InScope(&t.quota.Spec, obj) {
		if at := quota.Overdue(obj); !at.IsZero() {
			t.leaving[object.KeyOf(obj)], leaving = departure{obj, at}, true
		}
		quota.Add(after, quota.Usage(collection, obj, time.Time{}), names)
	}
	quota.Add(t.sum, after, names)
	quota.Subtract(t.sum, before, names)
	quota.Add(after, nil, names)
	t.fell = t.fell || exceedsAny(before, after)
	return leaving || !object.Equal(before, after)
}

// total releases the Pods that are overdue, and says when the next will be.
func (t *tally) total(now time.Time) (used corev1.ResourceList, next time.Time) {
	for key, d := range t.leaving {
		if now.Before(d.at) {
			next = loop.Plan{WakeAt: next}.WakeBy(d.at).WakeAt
			continue
		}
		quota.Add(t.sum, quota.Usage(pods, d.pod, now), t.names[pods])
		quota.Subtract(t.sum, quota.Usage(pods, d.pod, time.Time{}), t.names[pods])
		delete(t.leaving, key)
		t.fell = true
	}
	return maps.Clone(t.sum), next
}

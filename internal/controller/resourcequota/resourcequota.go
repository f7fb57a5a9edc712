// Package resourcequota keeps each ResourceQuota's status: its limits, and how much is used.
package resourcequota

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/quota"
)

// abandonedAfter is how long a charge may wait for its object before it is taken back.
const abandonedAfter = 5 * time.Second

type controller struct {
	env     *loop.Env
	queue   *loop.Queue[object.Key]
	tallies map[object.Key]*tally
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, tallies: map[object.Key]*tally{}}
	c.queue = loop.NewQueue(env, c.decide)
	loop.Watch(env, client.Scope{}, func(old, q *corev1.ResourceQuota) { c.queue.Add(object.KeyOf(loop.Latest(old, q))) })
	loop.Watch(env, client.Scope{}, func(old, definition *apiextensionsv1.CustomResourceDefinition) {
		counted := corev1.ResourceName("count/" + loop.Latest(old, definition).Name)
		for _, q := range client.List[*corev1.ResourceQuota](env, object.Query{Index: byLimit, Value: string(counted)}) {
			c.forget(object.KeyOf(q))
			c.queue.Add(object.KeyOf(q))
		}
	})
}

var byLimit = &object.Index{Values: func(obj object.Object) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(obj.(*corev1.ResourceQuota).Spec.Hard)) {
		names = append(names, string(name))
	}
	return names
}}

func (c *controller) forget(key object.Key) {
	if t := c.tallies[key]; t != nil {
		t.stop()
		delete(c.tallies, key)
	}
}

func (c *controller) decide(key object.Key) loop.Plan {
	q := client.Get[*corev1.ResourceQuota](c.env, key)
	if q == nil {
		c.forget(key)
		return loop.Plan{}
	}
	t := c.tallies[key]
	if t == nil || !t.isFor(q) {
		c.forget(key)
		t = startTally(c.env, q, func() { c.queue.Add(key) })
		c.tallies[key] = t
	}
	if !t.synced() {
		return loop.Plan{}
	}

	now := c.env.Now()
	used, nextOverdue := t.total(now)
	plan := loop.Plan{WakeAt: nextOverdue}
	if !exceedsAny(q.Status.Used, used) {
		t.excessSince, t.fell = time.Time{}, false
	} else if t.excessSince.IsZero() {
		t.excessSince = now
	}
	// Unless something was given back, an excess is most likely a write under way.
	if due := t.excessSince.Add(abandonedAfter); !t.fell && now.Before(due) {
		for name, amount := range used {
			if quota.Exceeds(q.Status.Used[name], amount) {
				used[name] = q.Status.Used[name]
			}
		}
		plan = plan.WakeBy(due)
	}
	updated := object.Shallow(q)
	if updated.Status = (corev1.ResourceQuotaStatus{Hard: q.Spec.Hard, Used: used}); object.Equal(updated.Status, q.Status) {
		return plan
	}
	return plan.Then(loop.Write(client.UpdateStatus(updated)))
}

// exceedsAny looks only at the names in b.
func exceedsAny(a, b corev1.ResourceList) bool {
	for name, amount := range b {
		if quota.Exceeds(a[name], amount) {
			return true
		}
	}
	return false
}

package proatest

import (
	"fmt"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// NewQueue returns what controller-runtime takes as controller.Options.NewQueue. Settle waits
// for such a queue to be worked off, and its delays, RequeueAfter and back-off among them, run
// on the cluster's clock. Its controller's informers must come from [Cluster.NewInformer].
// Package operator sets up both for a whole manager.
func NewQueue[Item comparable](c *Cluster) func(string, workqueue.TypedRateLimiter[Item]) workqueue.TypedRateLimitingInterface[Item] {
	return func(name string, limiter workqueue.TypedRateLimiter[Item]) workqueue.TypedRateLimitingInterface[Item] {
		q := &queue[Item]{cluster: c, name: name, TypedRateLimiter: limiter, delayed: map[Item]*delay{}}
		q.Typed = workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[Item]{Queue: counting[Item]{workqueue.DefaultQueue[Item](), q}})
		c.outside.add(q)
		return q
	}
}

type queue[Item comparable] struct {
	*workqueue.Typed[Item]
	workqueue.TypedRateLimiter[Item]
	cluster *Cluster
	name    string

	// These belong to the cluster's outside.
	open    int // items waiting or being worked on
	manned  bool
	delayed map[Item]*delay
}

type delay struct {
	due    time.Time
	cancel func()
}

// counting sees each item that really joins the line, and not those that are in it already.
type counting[Item comparable] struct {
	workqueue.Queue[Item]
	of *queue[Item]
}

func (c counting[Item]) Push(item Item) {
	c.of.cluster.outside.update(func() { c.of.open++ })
	c.Queue.Push(item)
}

func (q *queue[Item]) lagging(int64) string {
	switch {
	case !q.manned:
		return fmt.Sprintf("the controller %q has not started its workers", q.name)
	case q.open > 0:
		return fmt.Sprintf("the controller %q is still reconciling", q.name)
	}
	return ""
}

// Get drops the item's wake-up, as controller-runtime's own queue does: the reconcile that
// follows says when the next one is.
func (q *queue[Item]) Get() (item Item, shutdown bool) {
	q.cluster.outside.update(func() { q.manned = true })
	if item, shutdown = q.Typed.Get(); !shutdown {
		q.cluster.outside.update(func() { q.forgetDelay(item) })
	}
	return item, shutdown
}

func (q *queue[Item]) Done(item Item) {
	q.Typed.Done(item)
	q.cluster.outside.update(func() { q.open-- })
}

func (q *queue[Item]) AddRateLimited(item Item) { q.AddAfter(item, q.When(item)) }

func (q *queue[Item]) AddAfter(item Item, d time.Duration) {
	if d <= 0 {
		q.Add(item)
		return
	}
	clock, outside := q.cluster.time, &q.cluster.outside
	outside.update(func() {
		next := &delay{due: clock.Now().Add(d)}
		if earlier := q.delayed[item]; earlier != nil && !earlier.due.After(next.due) {
			return
		}
		q.forgetDelay(item)
		q.delayed[item], next.cancel = next, clock.AfterFunc(d, func() {
			outside.update(func() { q.forgetDelay(item) })
			q.Add(item)
		})
	})
}

func (q *queue[Item]) forgetDelay(item Item) {
	if pending := q.delayed[item]; pending != nil {
		pending.cancel()
		delete(q.delayed, item)
	}
}

func (q *queue[Item]) ShutDown() {
	q.cluster.outside.remove(q)
	q.Typed.ShutDown()
}

func (q *queue[Item]) ShutDownWithDrain() {
	q.Typed.ShutDownWithDrain()
	q.cluster.outside.remove(q)
}

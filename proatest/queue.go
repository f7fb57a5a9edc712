package proatest

import (
	"fmt"
	"time"

	"k8s.io/client-go/util/workqueue"
)

// NewQueue returns a queue like client-go's, whose delays run on the cluster's clock. Settle
// waits for its first worker, and then for it to be worked off. Its controller's informers must
// come from [Cluster.NewInformer]. For controller-runtime, see package operator.
func NewQueue[Item comparable](c *Cluster, name string, limiter workqueue.TypedRateLimiter[Item]) workqueue.TypedRateLimitingInterface[Item] {
	q := &queue[Item]{cluster: c, name: name, TypedRateLimiter: limiter, delayed: map[Item]*delay{}}
	q.Typed = workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[Item]{Queue: counting[Item]{workqueue.DefaultQueue[Item](), q}})
	c.outside.add(q)
	return q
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
		return fmt.Sprintf("the controller %q has not started its workers: are the definitions of all the kinds that it watches applied?", q.name)
	case q.open > 0:
		return fmt.Sprintf("the controller %q is still reconciling: does it block, or write at every turn?", q.name)
	}
	return ""
}

func (q *queue[Item]) Get() (item Item, shutdown bool) {
	q.cluster.outside.update(func() { q.manned = true })
	return q.Typed.Get()
}

// CancelDelay is for package operator.
func (q *queue[Item]) CancelDelay(item Item) {
	q.cluster.outside.update(func() { q.forgetDelay(item) })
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

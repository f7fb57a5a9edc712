package operator

import (
	"k8s.io/client-go/util/workqueue"

	"github.com/proa-project/proa/proatest"
)

// NewQueue returns a value for controller.TypedOptions.NewQueue. [Start] sets that itself,
// except for a controller that reconciles another type than reconcile.Request.
func NewQueue[Item comparable](cluster *proatest.Cluster) func(string, workqueue.TypedRateLimiter[Item]) workqueue.TypedRateLimitingInterface[Item] {
	return func(name string, limiter workqueue.TypedRateLimiter[Item]) workqueue.TypedRateLimitingInterface[Item] {
		return queue[Item]{proatest.NewQueue(cluster, name, limiter).(delaying[Item])}
	}
}

type delaying[Item comparable] interface {
	workqueue.TypedRateLimitingInterface[Item]
	CancelDelay(Item)
}

type queue[Item comparable] struct{ delaying[Item] }

// Get drops the item's wake-up, as controller-runtime's queue does and client-go's does not:
// the reconcile that follows says when the next one is.
func (q queue[Item]) Get() (item Item, shutdown bool) {
	if item, shutdown = q.delaying.Get(); !shutdown {
		q.CancelDelay(item)
	}
	return item, shutdown
}

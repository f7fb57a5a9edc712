package operator

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	firstConflictWait = 5 * time.Millisecond
	lastConflictWait  = time.Second
)

// persistent retries conflicts on the wall's clock. They come of a cache that lags, by chance
// and on wall time. Left to the cluster's clock, they would change what Settle leads to.
type persistent struct{ reconcile.Reconciler }

func (p persistent) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	for wait := firstConflictWait; ; wait *= 2 {
		result, err := p.Reconciler.Reconcile(ctx, request)
		if !apierrors.IsConflict(err) || errors.Is(err, reconcile.TerminalError(nil)) || wait > lastConflictWait {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(wait):
		}
	}
}

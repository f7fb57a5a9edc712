package operator_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/proa-project/proa/proatest"
	"github.com/proa-project/proa/proatest/operator"
)

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s%d, labels: {count: '0'}}}"

// Each write comes back through the watch before the next is made, and Settle must wait for all.
func TestSettleWaitsForChainsOfWrites(t *testing.T) {
	t.Parallel()
	const steps = 20
	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	manager := operator.Start(t, cluster, ctrl.Options{}, func(m ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(m).For(&corev1.Secret{}).WithOptions(controller.Options{MaxConcurrentReconciles: 4}).Complete(
			reconcile.AsReconciler(m.GetClient(), countUp{m.GetClient(), steps}))
	})
	for i := range 10 {
		cluster.Apply(fmt.Sprintf(secret, i))
		got := &corev1.Secret{}
		if err := manager.GetClient().Get(t.Context(), client.ObjectKey{Namespace: "default", Name: fmt.Sprint("s", i)}, got); err != nil || got.Labels["count"] != strconv.Itoa(steps) {
			t.Fatalf("got %v, %v", got.Labels, err)
		}
	}
}

type countUp struct {
	client.Client
	to int
}

func (c countUp) Reconcile(ctx context.Context, secret *corev1.Secret) (ctrl.Result, error) {
	count, err := strconv.Atoi(secret.Labels["count"])
	if err != nil || count == c.to {
		return ctrl.Result{}, err
	}
	secret.Labels["count"] = strconv.Itoa(count + 1)
	return ctrl.Result{}, c.Update(ctx, secret)
}

func TestDelaysRunOnTheClustersClock(t *testing.T) {
	t.Parallel()
	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	var hourly, failing atomic.Int32
	operator.Start(t, cluster, ctrl.Options{}, func(m ctrl.Manager) error {
		ordinary := ctrl.NewControllerManagedBy(m).For(&corev1.Secret{}).Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
			hourly.Add(1)
			return ctrl.Result{RequeueAfter: time.Hour}, nil
		}))
		byName := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []string { return []string{obj.GetName()} })
		typed := builder.TypedControllerManagedBy[string](m).Named("typed").WatchesMetadata(&corev1.Secret{}, byName).
			WithOptions(controller.TypedOptions[string]{NewQueue: operator.NewQueue[string](cluster)}).
			Complete(reconcile.TypedFunc[string](func(context.Context, string) (ctrl.Result, error) {
				failing.Add(1)
				return ctrl.Result{}, errors.New("broken")
			}))
		return errors.Join(ordinary, typed)
	})
	cluster.Apply(fmt.Sprintf(secret, 0))
	cluster.Advance((5 + 10 + 20) * time.Millisecond)
	if got := failing.Load(); got != 4 {
		t.Errorf("it failed %d times, want 4", got)
	}
	cluster.Advance(24 * time.Hour)
	if got := hourly.Load(); got != 25 {
		t.Errorf("it ran %d times, want 25", got)
	}
}

func TestAReconcileReplacesTheWakeUp(t *testing.T) {
	t.Parallel()
	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	var turns atomic.Int32
	// Settle needs bookmarks, whatever the options say.
	options := ctrl.Options{Cache: cache.Options{DefaultEnableWatchBookmarks: new(false)}}
	operator.Start(t, cluster, options, func(m ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(m).For(&corev1.Secret{}).Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
			if turns.Add(1) == 1 {
				return ctrl.Result{RequeueAfter: time.Hour}, nil
			}
			return ctrl.Result{}, nil
		}))
	})
	cluster.Apply(fmt.Sprintf(secret, 0))
	cluster.Apply("{apiVersion: v1, kind: Secret, metadata: {name: s0}}")
	cluster.Advance(2 * time.Hour)
	if got := turns.Load(); got != 2 {
		t.Errorf("it ran %d times, want 2", got)
	}
}

func TestSettleWaitsForALateController(t *testing.T) {
	t.Parallel()
	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	manager := operator.Start(t, cluster, ctrl.Options{}, func(ctrl.Manager) error { return nil })
	cluster.Apply(fmt.Sprintf(secret, 0))
	var ran atomic.Bool
	late, err := controller.NewUnmanaged("late", controller.Options{
		SkipNameValidation: new(true),
		Reconciler: reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
			ran.Store(true)
			return ctrl.Result{}, nil
		}),
	})
	if err == nil {
		err = errors.Join(late.Watch(source.Kind[client.Object](manager.GetCache(), &corev1.Secret{}, &handler.EnqueueRequestForObject{})), manager.Add(late))
	}
	if cluster.Settle(); err != nil || !ran.Load() {
		t.Errorf("got %v, %v", ran.Load(), err)
	}
}

func TestSettleWaitsOutAConflict(t *testing.T) {
	t.Parallel()
	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	var turns atomic.Int32
	operator.Start(t, cluster, ctrl.Options{}, func(m ctrl.Manager) error {
		return ctrl.NewControllerManagedBy(m).For(&corev1.Secret{}).Complete(reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) {
			if turns.Add(1) < 3 {
				return ctrl.Result{}, fmt.Errorf("updating: %w", apierrors.NewConflict(corev1.Resource("secrets"), "s0", errors.New("stale")))
			}
			return ctrl.Result{}, nil
		}))
	})
	if cluster.Apply(fmt.Sprintf(secret, 0)); turns.Load() != 3 {
		t.Errorf("it ran %d times, want 3", turns.Load())
	}
}

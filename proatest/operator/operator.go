// Package operator runs a controller-runtime manager in step with a proatest cluster, so that
// Settle waits for its controllers and Advance brings on their RequeueAfter.
package operator

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"sync"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/proa-project/proa/proatest"
)

// Start makes a manager from options, passes it to setup, starts it and settles. It runs until
// the test ends. The manager opens no port and elects no leader; give its WebhookMux to
// [proatest.Cluster.Serve] to have its webhooks called. Start replaces the options' WebhookServer
// and Cache.NewInformer.
//
// A reconcile that returns a conflict is retried for about a second of wall time, which Settle
// waits for, before the controller is told of it.
//
// The controllers need no change, unless they reconcile another type than reconcile.Request:
// those must be given [NewQueue]. Build them within setup: a watch that is added to a running
// controller, as a builder's is once the manager runs, begins in the background, and Settle may
// return before it has.
func Start(t proatest.T, cluster *proatest.Cluster, options manager.Options, setup func(manager.Manager) error) manager.Manager {
	t.Helper()
	options.Cache.NewInformer = cluster.NewInformer
	// Settle asks each watch for a bookmark.
	options.Cache.DefaultEnableWatchBookmarks, options.Cache.ByObject = new(true), maps.Clone(options.Cache.ByObject)
	for kind, its := range options.Cache.ByObject {
		its.EnableWatchBookmarks = new(true)
		options.Cache.ByObject[kind] = its
	}
	options.LeaderElection, options.Controller.SkipNameValidation = false, new(true)
	options.Metrics.BindAddress, options.HealthProbeBindAddress, options.PprofBindAddress = "0", "", ""
	options.WebhookServer = portless{webhook.NewServer(webhook.Options{WebhookMux: http.NewServeMux()})}
	inner, err := manager.New(cluster.RESTConfig(), options)
	m := &inStep{Manager: inner, cluster: cluster}
	if err == nil {
		err = setup(m)
	}
	if err != nil {
		t.Fatalf("proatest: setting up the manager: %v", err)
	}

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		err = inner.Start(ctx)
	}()
	t.Cleanup(func() {
		cancel()
		if <-stopped; err != nil {
			t.Fatalf("proatest: the manager failed: %v", err)
		}
	})
	m.mu.Lock()
	awaited := append([]<-chan struct{}{inner.Elected()}, m.queued...)
	m.started = true
	m.mu.Unlock()
	for _, ready := range awaited {
		select {
		case <-ready:
		case <-stopped:
			t.Fatalf("proatest: the manager stopped at its start")
		}
	}
	cluster.Settle()
	return m
}

type newQueue = func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request]

// inStep gives each controller that is added to it the cluster's queue.
type inStep struct {
	manager.Manager
	cluster *proatest.Cluster

	mu sync.Mutex
	// queued are closed as the controllers make their queues, which Settle knows of from then on.
	queued  []<-chan struct{}
	started bool
}

// Add sets the controller's NewQueue. A manager has no option for that, and the field, though
// exported, is of an internal type.
func (m *inStep) Add(runnable manager.Runnable) error {
	value := reflect.Indirect(reflect.ValueOf(runnable))
	if value.Kind() != reflect.Struct || !value.FieldByName("NewQueue").CanSet() {
		if _, reconciles := runnable.(controller.Controller); reconciles {
			return fmt.Errorf("%T has no field NewQueue, so it cannot be kept in step with the cluster", runnable)
		}
		return m.Manager.Add(runnable)
	}
	field, made := value.FieldByName("NewQueue"), make(chan struct{})
	create := reflect.ValueOf(field.Interface())
	if _, ordinary := field.Interface().(newQueue); ordinary {
		create = reflect.ValueOf(NewQueue[reconcile.Request](m.cluster))
		if do := value.FieldByName("Do"); do.CanSet() && do.Type() == reflect.TypeFor[reconcile.Reconciler]() {
			do.Set(reflect.ValueOf(persistent{do.Interface().(reconcile.Reconciler)}))
		}
	} else if create.IsNil() {
		return fmt.Errorf("%T has no queue", runnable)
	}
	m.mu.Lock()
	release := func() {}
	if m.started {
		// A queue without workers holds Settle up until the controller has made its own.
		release = proatest.NewQueue[int](m.cluster, fmt.Sprint(value.FieldByName("Name")), nil).ShutDown
	}
	m.queued = append(m.queued, made)
	m.mu.Unlock()
	field.Set(reflect.MakeFunc(field.Type(), func(args []reflect.Value) []reflect.Value {
		defer close(made)
		defer release()
		return create.Call(args)
	}))
	err := m.Manager.Add(runnable)
	if err != nil {
		release()
	}
	return err
}

// portless holds webhooks, and leaves serving them to the cluster.
type portless struct{ webhook.Server }

func (portless) Start(ctx context.Context) error {
	<-ctx.Done()
	return nil
}

func (portless) StartedChecker() healthz.Checker { return healthz.Ping }

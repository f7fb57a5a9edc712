package proatest_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/proa-project/proa/proatest"
)

const (
	widgetKind = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com}, spec: {
  group: example.com, scope: Cluster, names: {kind: Widget, plural: widgets},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: %s}}"
)

func resourceIn(c *proatest.Cluster, group, name string) dynamic.NamespaceableResourceInterface {
	return dynamic.NewForConfigOrDie(c.RESTConfig()).Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: name})
}

// inform runs an informer of Widgets, whose watches are begun by through.
func inform(t *testing.T, c *proatest.Cluster, through func(metav1.ListOptions, func() (watch.Interface, error)) (watch.Interface, error)) cache.SharedIndexInformer {
	widgets := resourceIn(c, "example.com", "widgets")
	informer := c.NewInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return widgets.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return through(options, func() (watch.Interface, error) { return widgets.Watch(ctx, options) })
		},
	}, &unstructured.Unstructured{}, 0, nil)
	var running sync.WaitGroup
	running.Go(func() { informer.RunWithContext(t.Context()) })
	t.Cleanup(running.Wait)
	<-informer.HasSyncedChecker().Done()
	return informer
}

func TestSettleWaitsForARelist(t *testing.T) {
	for _, streamed := range []bool{true, false} {
		t.Run(fmt.Sprint("streamed=", streamed), func(t *testing.T) {
			c, _ := start(t)
			c.Apply(widgetKind)
			c.Apply(fmt.Sprintf(widget, "w"))
			watches, deleted := make(chan watch.Interface, 2), make(chan struct{})
			var cut, told atomic.Bool
			informer := inform(t, c, func(options metav1.ListOptions, begin func() (watch.Interface, error)) (watch.Interface, error) {
				if options.SendInitialEvents != nil && !streamed {
					return nil, apierrors.NewBadRequest("list instead")
				}
				if cut.Swap(false) {
					<-deleted
					return nil, apierrors.NewResourceExpired("too old")
				}
				w, err := begin()
				watches <- w
				return w, err
			})
			must(informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(any) {
				time.Sleep(50 * time.Millisecond) // long enough for a Settle that does not wait to show it
				told.Store(true)
			}}))
			c.Settle()
			first := <-watches
			cut.Store(true)
			first.Stop()
			must(0, resourceIn(c, "example.com", "widgets").Delete(t.Context(), "w", metav1.DeleteOptions{}))
			close(deleted)
			c.Settle()
			expect(t, "told of the deletion", told.Load(), true)
		})
	}
}

func TestSettleOutlastsAKind(t *testing.T) {
	c, _ := start(t)
	c.Apply(widgetKind)
	informer := inform(t, c, func(_ metav1.ListOptions, begin func() (watch.Interface, error)) (watch.Interface, error) {
		return begin()
	})
	c.Apply(fmt.Sprintf(widget, "old"))
	must(0, resourceIn(c, "apiextensions.k8s.io", "customresourcedefinitions").Delete(t.Context(), "widgets.example.com", metav1.DeleteOptions{}))
	c.Advance(time.Minute)
	expect(t, "without the kind", fmt.Sprint(informer.GetStore().ListKeys()), "[]")
	c.Apply(widgetKind)
	c.Apply(fmt.Sprintf(widget, "new"))
	expect(t, "with it again", fmt.Sprint(informer.GetStore().ListKeys()), "[new]")
}

func work(t proatest.T, c *proatest.Cluster, do func(workqueue.TypedRateLimitingInterface[string])) workqueue.TypedRateLimitingInterface[string] {
	queue := proatest.NewQueue(c, "mine", workqueue.DefaultTypedItemBasedRateLimiter[string]())
	var running sync.WaitGroup
	running.Go(func() {
		for item, shutdown := queue.Get(); !shutdown; item, shutdown = queue.Get() {
			do(queue)
			queue.Done(item)
		}
	})
	t.Cleanup(running.Wait)
	t.Cleanup(queue.ShutDown)
	return queue
}

func TestADelayOutlastsATurnAsInClientGo(t *testing.T) {
	c, _ := start(t)
	var turns atomic.Int32
	queue := work(t, c, func(workqueue.TypedRateLimitingInterface[string]) { turns.Add(1) })
	queue.AddAfter("k", time.Hour)
	queue.Add("k")
	c.Advance(time.Hour)
	expect(t, "turns", turns.Load(), 2)
}

func TestAControllerThatNeverRestsFailsTheTest(t *testing.T) {
	t.Parallel()
	got := record(func(t proatest.T) {
		c := proatest.New(t)
		c.Apply(web)
		c.SetPatience(200 * time.Millisecond)
		deployments, turn := resourceIn(c, "apps", "deployments").Namespace("default"), 0
		work(t, c, func(queue workqueue.TypedRateLimitingInterface[string]) {
			turn++
			patch := fmt.Appendf(nil, `{"metadata": {"labels": {"turn": "%d"}}}`, turn)
			must(deployments.Patch(context.Background(), "web", types.MergePatchType, patch, metav1.PatchOptions{}))
			queue.Add("k")
		}).Add("k")
		c.Settle()
	}).failure
	expect(t, got, strings.Contains(got, `"mine" is still reconciling`), true)
}

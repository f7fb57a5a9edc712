package proatest

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// NewInformer is what controller-runtime takes as cache.Options.NewInformer, and otherwise
// the same as cache.NewSharedIndexInformer. While such an informer runs, Settle waits until
// its cache and its handlers have seen every change.
func (c *Cluster) NewInformer(source cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	i := &informer{outside: &c.outside, kind: fmt.Sprintf("%T", example), source: cache.ToListerWatcherWithContext(source), handlers: map[cache.ResourceEventHandlerRegistration]*handler{}}
	i.SharedIndexInformer = cache.NewSharedIndexInformer(&cache.ListWatch{ListWithContextFunc: i.source.ListWithContext, WatchFuncWithContext: i.watch}, example, resync, indexers)
	// Once any handler has been told of a change, the cache has it.
	_, _ = i.AddEventHandler(cache.ResourceEventHandlerFuncs{}) // only a stopped informer refuses
	return i
}

type informer struct {
	cache.SharedIndexInformer
	outside *outside
	kind    string
	source  cache.ListerWatcherWithContext

	// These belong to outside. The watch has passed on all up to the revision reached, and
	// the last change among that was at latest.
	reached, latest int64
	handlers        map[cache.ResourceEventHandlerRegistration]*handler
}

func (i *informer) lagging(revision int64) string {
	if i.reached < revision {
		return "the informer of " + i.kind + " has not caught up: may it list and watch, and does its kind exist?"
	}
	for registration, h := range i.handlers {
		if h.handled < i.latest || !cache.IsDone(registration.HasSyncedChecker()) {
			return "a handler of the informer of " + i.kind + " has not returned"
		}
	}
	return ""
}

func (i *informer) Run(stop <-chan struct{}) {
	i.outside.add(i)
	defer i.outside.remove(i)
	i.SharedIndexInformer.Run(stop)
}

func (i *informer) RunWithContext(ctx context.Context) {
	i.outside.add(i)
	defer i.outside.remove(i)
	i.SharedIndexInformer.RunWithContext(ctx)
}

func (i *informer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	inner, err := i.source.WatchWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	i.outside.update(func() { i.outside.prompted = 0 }) // this watch has missed any earlier prompt
	passed, stopped := make(chan watch.Event), make(chan struct{})
	go func() {
		defer close(passed)
		for event := range inner.ResultChan() {
			i.outside.update(func() { i.note(event) })
			select {
			case passed <- event:
			case <-stopped:
				return
			}
		}
	}()
	return relay{passed, sync.OnceFunc(func() {
		close(stopped)
		inner.Stop()
	})}, nil
}

// note trusts only bookmarks for how far the watch has come, since the objects that it
// begins with are in no order of revision.
func (i *informer) note(event watch.Event) {
	switch revision := revisionOf(event.Object); event.Type {
	case watch.Bookmark:
		i.reached = max(i.reached, revision)
	case watch.Added, watch.Modified, watch.Deleted:
		i.latest = max(i.latest, revision)
	}
}

type relay struct {
	events <-chan watch.Event
	stop   func()
}

func (r relay) ResultChan() <-chan watch.Event { return r.events }
func (r relay) Stop()                          { r.stop() }

func revisionOf(obj any) int64 {
	accessor, err := meta.Accessor(obj)
	if err != nil {
		return 0
	}
	revision, _ := strconv.ParseInt(accessor.GetResourceVersion(), 10, 64) // Proa's are numbers
	return revision
}

func (i *informer) AddEventHandler(h cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, cache.HandlerOptions{})
}

func (i *informer) AddEventHandlerWithResyncPeriod(h cache.ResourceEventHandler, period time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	return i.AddEventHandlerWithOptions(h, cache.HandlerOptions{ResyncPeriod: &period})
}

func (i *informer) AddEventHandlerWithOptions(h cache.ResourceEventHandler, options cache.HandlerOptions) (cache.ResourceEventHandlerRegistration, error) {
	wrapped := &handler{ResourceEventHandler: h, outside: i.outside}
	registration, err := i.SharedIndexInformer.AddEventHandlerWithOptions(wrapped, options)
	if err == nil {
		// What came before reaches it as its first list, in which a deleted object is not.
		i.outside.update(func() { i.handlers[registration], wrapped.handled = wrapped, max(wrapped.handled, i.latest) })
	}
	return registration, err
}

func (i *informer) RemoveEventHandler(registration cache.ResourceEventHandlerRegistration) error {
	i.outside.update(func() { delete(i.handlers, registration) })
	return i.SharedIndexInformer.RemoveEventHandler(registration)
}

type handler struct {
	cache.ResourceEventHandler
	outside *outside
	handled int64
}

func (h *handler) done(revision int64) {
	h.outside.update(func() { h.handled = max(h.handled, revision) })
}

func (h *handler) OnAdd(obj any, inFirstList bool) {
	defer h.done(revisionOf(obj))
	h.ResourceEventHandler.OnAdd(obj, inFirstList)
}

func (h *handler) OnUpdate(old, obj any) {
	defer h.done(revisionOf(obj))
	h.ResourceEventHandler.OnUpdate(old, obj)
}

func (h *handler) OnDelete(obj any) {
	defer h.done(revisionOf(obj))
	h.ResourceEventHandler.OnDelete(obj)
}

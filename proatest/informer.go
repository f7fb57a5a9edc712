package proatest

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds"
)

// NewInformer is what controller-runtime takes as cache.Options.NewInformer, and otherwise
// the same as cache.NewSharedIndexInformer. From when such an informer has synced until it
// stops, Settle waits until its cache and its handlers have seen every change.
func (c *Cluster) NewInformer(source cache.ListerWatcher, example runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	i := &informer{
		outside: &c.outside, kind: fmt.Sprintf("%T", example), source: cache.ToListerWatcherWithContext(source),
		passed: contents{}, handlers: map[cache.ResourceEventHandlerRegistration]*handler{},
	}
	i.SharedIndexInformer = cache.NewSharedIndexInformer(&cache.ListWatch{ListWithContextFunc: i.list, WatchFuncWithContext: i.watch}, example, resync, indexers)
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
	passed          contents
	handlers        map[cache.ResourceEventHandlerRegistration]*handler
	// refusal is the error of the last list or watch, made while the cluster's kinds were catalog.
	refusal error
	catalog *kinds.Catalog
}

// contents has the revision of each object, by its key.
type contents map[string]int64

func keyIn(obj any) string {
	key, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(obj) // the informer has taken the same key
	return key
}

func (i *informer) lagging(revision int64) string {
	switch {
	case apierrors.IsNotFound(i.refusal) && i.catalog == i.outside.api.Catalog():
		// Its kind has gone, and nothing can change until that is back.
	case i.refusal != nil:
		return fmt.Sprintf("the informer of %s cannot list and watch: %v", i.kind, i.refusal)
	case i.reached < revision:
		return "the informer of " + i.kind + " has not caught up: does it watch this cluster, and allow bookmarks?"
	}
	for registration, h := range i.handlers {
		h.listing = h.listing && !maps.Equal(h.seen, i.passed)
		if h.listing || h.handled < i.latest || i.refusal == nil && !cache.IsDone(registration.HasSyncedChecker()) {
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

// answered notes how a list or watch began. If it is afresh, what follows is all that there is.
func (i *informer) answered(catalog *kinds.Catalog, err error, afresh bool) {
	if i.catalog, i.refusal = catalog, err; err == nil && afresh {
		clear(i.passed)
		for _, h := range i.handlers {
			h.listing = true
		}
		i.reached = 0 // or the handlers might be compared with half a list
	}
}

func (i *informer) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	catalog := i.outside.api.Catalog()
	list, err := i.source.ListWithContext(ctx, options)
	i.outside.update(func() {
		if i.answered(catalog, err, options.Continue == ""); err == nil {
			err = meta.EachListItem(list, func(obj runtime.Object) error {
				i.passed[keyIn(obj)] = revisionOf(obj)
				return nil
			})
		}
	})
	return list, err
}

func (i *informer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	catalog := i.outside.api.Catalog()
	inner, err := i.source.WatchWithContext(ctx, options)
	i.outside.update(func() {
		i.answered(catalog, err, ptr.Deref(options.SendInitialEvents, false))
		i.outside.prompted = 0 // this watch has missed any earlier prompt
	})
	if err != nil {
		return nil, err
	}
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
	case watch.Added, watch.Modified:
		i.latest, i.passed[keyIn(event.Object)] = max(i.latest, revision), revision
	case watch.Deleted:
		i.latest = max(i.latest, revision)
		delete(i.passed, keyIn(event.Object))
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
	wrapped := &handler{ResourceEventHandler: h, outside: i.outside, seen: contents{}, listing: true}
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

	// These belong to outside. Changes come in order, so the last revision handled tells how
	// far the handler is. A list does not, so listing holds until it has seen all that was passed on.
	handled int64
	seen    contents
	listing bool
}

// keep reads obj at once, and returns what to call when the handler has returned.
func (h *handler) keep(obj any, exists bool) (done func()) {
	key, revision := keyIn(obj), revisionOf(obj)
	return func() {
		h.outside.update(func() {
			if h.handled, h.seen[key] = max(h.handled, revision), revision; !exists {
				delete(h.seen, key)
			}
		})
	}
}

func (h *handler) OnAdd(obj any, inFirstList bool) {
	defer h.keep(obj, true)()
	h.ResourceEventHandler.OnAdd(obj, inFirstList)
}

func (h *handler) OnUpdate(old, obj any) {
	defer h.keep(obj, true)()
	h.ResourceEventHandler.OnUpdate(old, obj)
}

func (h *handler) OnDelete(obj any) {
	defer h.keep(obj, false)()
	h.ResourceEventHandler.OnDelete(obj)
}

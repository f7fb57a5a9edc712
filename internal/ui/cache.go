package ui

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/pause"
)

const (
	firstRetry, slowestRetry = 250 * time.Millisecond, 5 * time.Second
	// refusedRetry is how soon a right that has been granted is noticed.
	refusedRetry = 30 * time.Second
)

// cache keeps the objects of one resource by list and watch.
type cache struct {
	inspect.Type
	cluster *inspect.Cluster
	home    string
	// changed hears of each object, and with nil of a change in reach. One goroutine calls it.
	changed func(obj object.Object, gone bool)
	// tried is closed when the first list has ended, well or badly.
	tried chan struct{}

	mu      sync.Mutex
	objects map[object.Key]object.Object
	reach   reach
}

// reach says how far a cache can be believed.
type reach struct {
	// namespace is set if it holds only that, and narrowed is then the refusal of the rest.
	namespace string
	narrowed  error
	// failed is why the last list did. unwatched is why lists are all there is.
	failed, unwatched error
}

func (c *cache) run(ctx context.Context) {
	markTried := sync.OnceFunc(func() { close(c.tried); c.changed(nil, false) })
	for retry := firstRetry; ; retry = min(2*retry, slowestRetry) {
		version, err := c.list(ctx)
		markTried()
		if began := time.Now(); err == nil {
			if err = c.watch(ctx, version); time.Since(began) > slowestRetry {
				retry = firstRetry
			}
		}
		wait := retry
		if isRefusal(err) {
			wait = refusedRetry
		}
		if !pause.For(ctx, wait) {
			return
		}
	}
}

// list keeps what it has if the cluster does not answer, and drops it if the cluster refuses.
func (c *cache) list(ctx context.Context) (string, error) {
	found := reach{unwatched: c.reached().unwatched}
	listed, version, err := c.cluster.List(ctx, c.Type, "")
	if apierrors.IsForbidden(err) && c.Namespaced {
		found.namespace, found.narrowed = c.home, err
		listed, version, err = c.cluster.List(ctx, c.Type, c.home)
	}
	if found.failed = err; err == nil || isRefusal(err) {
		c.replace(listed)
	} else {
		found = c.reached()
		found.failed = err
	}
	c.setReach(found)
	return version, err
}

func (c *cache) replace(listed []object.Object) {
	objects := make(map[object.Key]object.Object, len(listed))
	for _, obj := range listed {
		objects[object.KeyOf(obj)] = slim(obj)
	}
	c.mu.Lock()
	before := c.objects
	c.objects = objects
	c.mu.Unlock()
	for key, old := range before {
		if obj := objects[key]; obj == nil || obj.GetUID() != old.GetUID() {
			c.changed(old, true)
		}
	}
	for _, obj := range listed {
		c.changed(obj, false)
	}
}

// watch returns when a list is due: after an error, such as 410 Gone, or to try for all namespaces again.
func (c *cache) watch(ctx context.Context, version string) (err error) {
	now := c.reached()
	ctx, widened := context.WithCancel(ctx)
	defer widened()
	if now.narrowed != nil {
		go func() {
			for pause.For(ctx, refusedRetry) {
				if c.listsAll(ctx) {
					widened()
				}
			}
		}()
	}
	for {
		if version, err = c.cluster.Watch(ctx, c.Type, now.namespace, version, c.apply); isRefusal(err) {
			now.unwatched = err
			c.setReach(now)
		}
		if err != nil || !pause.For(ctx, firstRetry) {
			return err
		}
	}
}

// listsAll reports whether every namespace may be listed now.
func (c *cache) listsAll(ctx context.Context) bool {
	first := c.Read(object.Key{})
	first.Query.Set("limit", "1")
	return c.cluster.Do(ctx, first, new(struct{})) == nil
}

func (c *cache) apply(obj object.Object, gone bool) {
	c.mu.Lock()
	if c.reach.unwatched = nil; gone {
		delete(c.objects, object.KeyOf(obj))
	} else {
		c.objects[object.KeyOf(obj)] = slim(obj)
	}
	c.mu.Unlock()
	c.changed(obj, gone)
}

// slim drops what is large in the most numerous objects. Of a Pod's managers, only those of its finalizers are asked about.
func slim(obj object.Object) object.Object {
	switch obj.(type) {
	case *corev1.Pod, *corev1.Event:
		if len(obj.GetFinalizers()) == 0 {
			obj.SetManagedFields(nil)
		}
	}
	return obj
}

func (c *cache) setReach(r reach) {
	c.mu.Lock()
	c.reach = r
	c.mu.Unlock()
	c.changed(nil, false)
}

func (c *cache) reached() reach {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reach
}

func (c *cache) isTried() bool {
	select {
	case <-c.tried:
		return true
	default:
		return false
	}
}

// await returns the reach once there is one.
func (c *cache) await(ctx context.Context) reach {
	select {
	case <-c.tried:
		return c.reached()
	case <-ctx.Done():
		return reach{failed: ctx.Err()}
	}
}

func (c *cache) get(key object.Key) object.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects[key]
}

// in returns the objects of a namespace, or of all, in no order.
func (c *cache) in(namespace string) []object.Object {
	c.mu.Lock()
	all := slices.Collect(maps.Values(c.objects))
	c.mu.Unlock()
	return slices.DeleteFunc(all, func(obj object.Object) bool { return namespace != "" && obj.GetNamespace() != namespace })
}

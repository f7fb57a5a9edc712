// Package remote is the client of a component in another process than the server's. It
// reads from a cache that watches keep current, and writes over HTTP.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

const (
	defaultTimeout = time.Minute
	// maxInFlight bounds the requests that one batch or barrier has open.
	maxInFlight = 64
)

// Client implements client.Client for the built-in kinds. Asking it to read any other
// resource is a bug, and panics.
type Client struct {
	rest    *rest.RESTClient
	http    *http.Client
	manager string
	timeout time.Duration

	kinds  []*kinds.Kind
	caches map[object.Resource]*cache

	ctx    context.Context
	cancel context.CancelFunc
	// closing keeps a feed from starting while Close waits for them.
	closing sync.Mutex
	feeds   sync.WaitGroup
}

// New returns a client that owns the fields it sets as manager. It connects when first
// used. The config's Timeout, a minute by default, holds for each list and write, and there
// is no rate limit unless the config sets one.
func New(config *rest.Config, manager string) (*Client, error) {
	c := &Client{manager: manager, timeout: cmp.Or(config.Timeout, defaultTimeout), caches: map[object.Resource]*cache{}}

	// The rest package decodes only refusals, so its scheme needs only Status.
	statuses := runtime.NewScheme()
	metav1.AddToGroupVersion(statuses, corev1.SchemeGroupVersion)
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(statuses).WithoutConversion()
	config.ContentType, config.AcceptContentTypes = string(wire.Protobuf), string(wire.Protobuf)
	config.Timeout, config.QPS = 0, cmp.Or(config.QPS, -1)
	config.WarningHandlerWithContext = rest.NoWarnings{}
	var err error
	if c.http, err = rest.HTTPClientFor(config); err != nil {
		return nil, err
	}
	if c.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, c.http); err != nil {
		return nil, err
	}

	for _, kind := range kinds.Builtin {
		if !kind.Internal && !kind.Transient && kind.Stored == nil {
			c.kinds = append(c.kinds, kind)
			c.caches[kind.Resource()] = newCache(kind)
		}
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// Close ends every watch, and fails the writes that are under way.
func (c *Client) Close() {
	c.closing.Lock()
	defer c.closing.Unlock()
	c.cancel()
	c.feeds.Wait()
	utilnet.CloseIdleConnectionsFor(c.http.Transport)
}

// Kinds implements client.Reader.
func (c *Client) Kinds() []*kinds.Kind { return c.kinds }

func (c *Client) cacheOf(resource object.Resource) *cache {
	found := c.caches[resource]
	if found == nil {
		panic(fmt.Sprintf("%s is not a built-in resource", resource))
	}
	return found
}

// Get implements client.Reader.
func (c *Client) Get(resource object.Resource, key object.Key) object.Object {
	return c.cacheOf(resource).table.Get(key).Object()
}

// List implements client.Reader.
func (c *Client) List(resource object.Resource, q object.Query) []object.Object {
	records := c.cacheOf(resource).table.List(q)
	objects := make([]object.Object, len(records))
	for i, record := range records {
		objects[i] = record.Object()
	}
	return objects
}

// Subscribe implements client.Client. It does not wait for the server: Synced comes later,
// unless the same scope is being followed already.
func (c *Client) Subscribe(resource object.Resource, scope client.Scope, subscriber client.Subscriber) (cancel func()) {
	cache := c.cacheOf(resource)
	c.closing.Lock()
	defer c.closing.Unlock()
	return cache.subscribe(scope, subscriber, func() *feed {
		ctx, stop := context.WithCancel(c.ctx)
		f := &feed{client: c, cache: cache, scope: scope, query: scope.Query(), stop: stop, listing: make(chan struct{}, 1)}
		c.feeds.Go(func() { f.run(ctx) })
		return f
	})
}

// Barrier implements client.Client. A quiet watch cannot be asked how far it has come, so
// this lists each scope again.
func (c *Client) Barrier(ctx context.Context) error {
	var feeds []*feed
	for _, kind := range c.kinds {
		feeds = append(feeds, c.caches[kind.Resource()].feedsWhere(func(object.Query) bool { return true })...)
	}
	return catchUp(ctx, feeds)
}

// CatchUp is Barrier for one scope, which may be a small part of what is subscribed to.
func (c *Client) CatchUp(ctx context.Context, resource object.Resource, scope client.Scope) error {
	defer c.Subscribe(resource, scope, client.Subscriber{Changed: func(_, _ object.Object) {}, Synced: func() {}})()
	return catchUp(ctx, c.cacheOf(resource).feedsWhere(func(q object.Query) bool { return q == scope.Query() }))
}

func catchUp(ctx context.Context, feeds []*feed) error {
	errs := make([]error, len(feeds))
	together(len(feeds), func(i int) { errs[i] = feeds[i].catchUp(ctx) })
	return errors.Join(errs...)
}

func together(n int, do func(i int)) {
	var running sync.WaitGroup
	slots := make(chan struct{}, maxInFlight)
	for i := range n {
		slots <- struct{}{}
		running.Go(func() {
			do(i)
			<-slots
		})
	}
	running.Wait()
}

// bounded returns the context of one request, which also ends with the client.
func (c *Client) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	if c.ctx.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(c.ctx, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// request addresses a collection. The rest package would send a write again after some
// answers that leave its outcome unknown, so it may retry nothing.
func (c *Client) request(method string, kind *kinds.Kind, namespace string) *rest.Request {
	root := "/apis/" + kind.Group
	if kind.Group == "" {
		root = "/api"
	}
	return c.rest.Verb(method).MaxRetries(0).AbsPath(root, kind.Version).
		NamespaceIfScoped(namespace, kind.Namespaced && namespace != "").Resource(kind.Plural)
}

func answerTo(ctx context.Context, request *rest.Request) ([]byte, error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

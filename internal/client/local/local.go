// Package local is the client of a component in the server's own process. It reads the
// store's very objects and writes through the funnel, with no encoding either way.
package local

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/audit/inprocess"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/authz"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// Client implements client.Client.
type Client struct {
	// Auditor, if set, records the writes.
	Auditor *audit.Auditor
	// Term, if set, returns the one within which a write must be stored.
	Term func() *api.Term

	api     *api.API
	user    *auth.User
	manager string
	// rights are always the built-in ones, so that a component waits for no webhook.
	rights authz.Chain

	// trespass, if set, hears of each read outside the subscriptions.
	trespass func(error)
	mu       sync.Mutex
	scopes   map[subscription]int
}

type subscription struct {
	resource object.Resource
	query    object.Query
}

// New returns a client that writes as user, and owns the fields it sets as manager.
func New(a *api.API, user *auth.User, manager string) *Client {
	return &Client{api: a, user: user, manager: manager, rights: authz.Builtin(a.Reader())}
}

// Confine makes the client report each read that no subscription covers, since a remote
// client could not answer it, and each subscription that its user may not have. It must be called before the client is used.
func (c *Client) Confine(trespass func(error)) {
	c.trespass, c.scopes = trespass, map[subscription]int{}
}

// Kinds implements client.Reader.
func (c *Client) Kinds() []*kinds.Kind { return c.api.Catalog().Stored }

// Get implements client.Reader.
func (c *Client) Get(resource object.Resource, key object.Key) object.Object {
	c.check(resource, object.Query{Namespace: key.Namespace, Name: key.Name})
	return c.api.Reader().Get(resource, key)
}

// List implements client.Reader.
func (c *Client) List(resource object.Resource, q object.Query) []object.Object {
	c.check(resource, q)
	return c.api.Reader().List(resource, q)
}

func (c *Client) check(resource object.Resource, q object.Query) {
	if c.trespass == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, wider := range q.Widenings() {
		if c.scopes[subscription{resource, wider}] > 0 {
			return
		}
	}
	c.trespass(fmt.Errorf("%s read %s (%+v) outside its subscriptions", c.user.Name, resource, q))
}

func (c *Client) checkWatch(resource object.Resource, scope client.Scope) {
	if c.trespass == nil {
		return
	}
	action := auth.Action{User: c.user, Verb: "watch", Resource: resource, Key: object.Key{Namespace: scope.Namespace, Name: scope.Name}}
	if scope.Node != "" {
		action.FieldSelector = "spec.nodeName=" + scope.Node
	}
	if c.manager == "kube-controller-manager" { // its controllers share what it reads
		action.User = auth.ControllerManager
	}
	if decision := c.rights.Authorize(context.Background(), action); !decision.Allowed {
		c.trespass(action.Refusal(decision))
	}
}

func (c *Client) count(sub subscription, change int) {
	if c.trespass != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.scopes[sub] += change
	}
}

// Subscribe implements client.Client.
func (c *Client) Subscribe(resource object.Resource, scope client.Scope, subscriber client.Subscriber) (cancel func()) {
	sub := subscription{resource, scope.Query()}
	c.count(sub, +1)
	c.checkWatch(resource, scope)
	unsubscribe := c.api.View(resource).Subscribe(sub.query, func(change store.Change) {
		subscriber.Changed(change.Old.Object(), change.New.Object())
	})
	subscriber.Synced()
	return func() {
		unsubscribe()
		c.count(sub, -1)
	}
}

// Write implements client.Client.
func (c *Client) Write(ctx context.Context, writes ...client.Write) []client.Result {
	results := make([]client.Result, len(writes))
	requests := make([]api.Request, 0, len(writes))
	positions := make([]int, 0, len(writes))
	catalog := c.api.Catalog()
	var term *api.Term
	if c.Term != nil {
		term = c.Term()
	}
	for i, w := range writes {
		kind := catalog.StoredAs(w.Resource)
		if kind == nil {
			results[i].Err = apierrors.NewNotFound(w.Resource, w.Key.Name)
			continue
		}
		if results[i].Err = c.authorize(ctx, kind, w); results[i].Err != nil {
			continue
		}
		positions = append(positions, i)
		requests = append(requests, api.Request{
			Verb: api.Verb(w.Verb), Kind: kind, Key: w.Key, Subresource: w.Subresource,
			Object: w.Object, Patch: w.Patch, PatchType: w.PatchType, Delete: w.Delete,
			User: c.user, Manager: c.manager, Term: term,
		})
	}
	for n, result := range inprocess.Write(ctx, c.Auditor, c.api, requests...) {
		results[positions[n]] = client.Result{Object: result.Object, Err: result.Err}
	}
	return results
}

func (c *Client) authorize(ctx context.Context, kind *kinds.Kind, w client.Write) error {
	action := auth.Action{User: c.user, Verb: string(w.Verb), Resource: w.Resource, Version: kind.Version, Subresource: w.Subresource, Key: w.Key}
	if decision := c.rights.Authorize(ctx, action); !decision.Allowed {
		return action.Refusal(decision)
	}
	return nil
}

// Barrier implements client.Client.
func (c *Client) Barrier(ctx context.Context) error { return c.api.Barrier(ctx) }

package remote

import (
	"maps"
	"slices"
	"sync"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// cache merges the feeds of one resource into one table, which readers and subscribers
// share. Feeds may overlap and each goes at its own pace, so the table takes from them only
// what is news: no object goes back to an older version, or comes back from its deletion.
type cache struct {
	kind  *kinds.Kind
	table *store.Table

	// mu also guards the feeds' revisions and followers.
	mu    sync.Mutex
	feeds map[client.Scope]*feed
	// deleted holds the revision of each deletion that some feed has yet to reach.
	deleted map[object.Key]int64
	// advanced is closed and replaced whenever a feed moves on.
	advanced chan struct{}
}

type follower struct {
	client.Subscriber
	// leave is nil until the follower's feed has listed.
	leave func()
}

func newCache(kind *kinds.Kind) *cache {
	return &cache{
		kind: kind, table: store.NewTable(),
		feeds: map[client.Scope]*feed{}, deleted: map[object.Key]int64{}, advanced: make(chan struct{}),
	}
}

// subscribe calls start if the scope has no feed yet.
func (c *cache) subscribe(scope client.Scope, subscriber client.Subscriber, start func() *feed) (cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.feeds[scope] == nil {
		c.feeds[scope] = start()
	}
	f, joined := c.feeds[scope], &follower{Subscriber: subscriber}
	f.followers = append(f.followers, joined)
	if f.revision > 0 {
		c.attach(f, joined)
	}
	return sync.OnceFunc(func() { c.unsubscribe(f, joined) })
}

func (c *cache) attach(f *feed, to *follower) {
	to.leave = c.table.Subscribe(f.query, func(change store.Change) { to.Changed(change.Old.Object(), change.New.Object()) })
	to.Synced()
}

func (c *cache) unsubscribe(f *feed, leaving *follower) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if leaving.leave != nil {
		leaving.leave()
	}
	if f.followers = slices.DeleteFunc(f.followers, func(other *follower) bool { return other == leaving }); len(f.followers) > 0 {
		return
	}
	f.stop()
	delete(c.feeds, f.scope)
	for _, record := range c.table.List(f.query) {
		if obj := record.Object(); !c.anyFeed(func(other *feed) bool { return other.query.Matches(obj) }) {
			c.table.Put(object.KeyOf(obj), nil, record.Revision)
		}
	}
	c.forgetDeletions()
	c.announce()
}

func (c *cache) anyFeed(test func(*feed) bool) bool {
	for _, f := range c.feeds {
		if test(f) {
			return true
		}
	}
	return false
}

func (c *cache) feedsWhere(test func(object.Query) bool) []*feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(c.feeds)), func(f *feed) bool { return !test(f.query) })
}

// advance applies what a feed has learnt of a revision, unless it is past that or has ended.
func (c *cache) advance(f *feed, revision int64, apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if revision <= f.revision || len(f.followers) == 0 {
		return
	}
	apply()
	if f.revision == 0 {
		for _, waiting := range f.followers {
			c.attach(f, waiting)
		}
	}
	f.revision = revision
	c.announce()
}

func (c *cache) announce() {
	close(c.advanced)
	c.advanced = make(chan struct{})
}

// replace makes records, which were current at a revision, all that a feed's scope holds.
func (c *cache) replace(f *feed, records []*store.Record, revision int64) {
	listed := make(map[object.Key]bool, len(records))
	for _, record := range records {
		listed[object.KeyOf(record.Object())] = true
	}
	for _, record := range c.table.List(f.query) {
		switch key := object.KeyOf(record.Object()); {
		case listed[key] || record.Revision > revision:
		case f.query.Index != nil:
			// All that is known is that this version has gone: a later one may lie out of scope.
			c.remove(f, key, record.Revision)
		default:
			c.remove(f, key, revision)
		}
	}
	for _, record := range records {
		c.put(record, revision)
	}
	c.forgetDeletions()
}

// put takes a record that was current at a revision.
func (c *cache) put(record *store.Record, revision int64) {
	obj := record.Object()
	key := object.KeyOf(obj)
	old := c.table.Get(key)
	if old != nil && old.Revision >= record.Revision || c.deleted[key] >= revision ||
		c.anyFeed(func(ahead *feed) bool { return ahead.revision >= revision && ahead.query.Matches(obj) }) {
		return
	}
	if old != nil && old.Object().GetUID() != obj.GetUID() {
		c.table.Put(key, nil, revision)
	}
	c.table.Put(key, record, revision)
}

// remove takes a feed's word that a key was gone at a revision.
func (c *cache) remove(f *feed, key object.Key, revision int64) {
	old := c.table.Get(key)
	if old != nil && old.Revision > revision {
		return
	}
	if old != nil {
		c.table.Put(key, nil, revision)
	}
	if c.anyFeed(func(other *feed) bool { return other != f && other.behind(key, revision) }) {
		c.deleted[key] = max(c.deleted[key], revision)
	}
}

func (c *cache) forgetDeletions() {
	maps.DeleteFunc(c.deleted, func(key object.Key, revision int64) bool {
		return !c.anyFeed(func(f *feed) bool { return f.behind(key, revision) })
	})
}

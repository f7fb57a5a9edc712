package remote

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// watchPatience is how long a write waits for its watch before it lists instead.
const watchPatience = 500 * time.Millisecond

// A trace is how a write that succeeded will show in the cache.
type trace struct {
	cache *cache
	key   object.Key
	// feeds are those that it concerns.
	feeds []*feed
	// shows is called under the cache's lock. It is nil if only a list can tell.
	shows  func() bool
	result func() object.Object
	seen   bool
}

// newTrace takes what the cache held before the write, and the server's answer to it.
func newTrace(c *cache, w client.Write, before object.Object, record *store.Record, status *metav1.Status) *trace {
	t := &trace{cache: c, key: w.Key}
	concerns := func(q object.Query) bool { return q.MatchesKey(t.key) }
	switch answer := record.Object(); {
	case answer != nil:
		t.key, t.result = object.KeyOf(answer), record.Object
		if w.Subresource != "scale" {
			concerns = func(q object.Query) bool { return q.Matches(answer) }
		}
		if removed(w.Verb, answer) {
			t.expectChange(before, answer.GetUID(), nil)
		} else {
			t.expectRevision(record.Revision)
		}
	case w.Verb == client.VerbDelete:
		t.result = func() object.Object { return before }
		if status.Details != nil {
			t.expectChange(before, status.Details.UID, nil)
		}
	default:
		t.result = func() object.Object { return c.table.Get(t.key).Object() }
		if binding, is := w.Object.(*corev1.Binding); is {
			concerns = func(q object.Query) bool {
				return q.MatchesKey(t.key) && (q.Index == nil || q.Value == binding.Target.Name)
			}
			t.expectChange(before, binding.UID, func(obj object.Object) bool { return obj.(*corev1.Pod).Spec.NodeName != "" })
		} else if w.Subresource == "eviction" {
			t.expectChange(before, w.Object.GetUID(), func(obj object.Object) bool { return obj.GetDeletionTimestamp() != nil })
		}
	}
	t.feeds = c.feedsWhere(concerns)
	return t
}

// removed reports whether an answer is the last state of an object that is no more. Its
// version may then be from before the write.
func removed(verb client.Verb, obj object.Object) bool {
	if obj.GetDeletionTimestamp() == nil {
		return verb == client.VerbDelete
	}
	grace := obj.GetDeletionGracePeriodSeconds()
	namespace, isNamespace := obj.(*corev1.Namespace)
	return (grace == nil || *grace == 0) && len(obj.GetFinalizers()) == 0 && (!isNamespace || len(namespace.Spec.Finalizers) == 0)
}

func (t *trace) expectRevision(revision int64) {
	t.shows = func() bool {
		current := t.cache.table.Get(t.key)
		return current != nil && current.Revision >= revision || slices.ContainsFunc(t.feeds, func(f *feed) bool { return f.revision >= revision })
	}
}

// expectChange waits for an object to go, or to pass a test if there is one. That proves
// nothing unless the cache had the object, since it could still be on its way there.
func (t *trace) expectChange(before object.Object, uid types.UID, changed func(object.Object) bool) {
	if before == nil || before.GetUID() != uid {
		return
	}
	t.shows = func() bool {
		current := t.cache.table.Get(t.key).Object()
		return current == nil || current.GetUID() != uid || changed != nil && changed(current)
	}
}

// watchFor reports whether the watches bring the write before ctx ends.
func (t *trace) watchFor(ctx context.Context) bool {
	for {
		t.cache.mu.Lock()
		t.feeds = slices.DeleteFunc(t.feeds, func(f *feed) bool { return len(f.followers) == 0 })
		synced := !slices.ContainsFunc(t.feeds, func(f *feed) bool { return f.revision == 0 })
		seen, advanced := len(t.feeds) == 0 || synced && t.shows != nil && t.shows(), t.cache.advanced
		t.cache.mu.Unlock()
		if seen || t.shows == nil {
			return seen
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return false
		}
	}
}

// await returns once the cache shows each write. It lists the scopes of those that the
// watches do not bring, each once, and leaves them unseen if that fails.
func (c *Client) await(ctx context.Context, traces []*trace) error {
	patience, cancel := context.WithTimeout(ctx, watchPatience)
	defer cancel()
	lagging := map[*feed]bool{}
	for _, t := range traces {
		if t == nil {
			continue
		}
		if t.seen = t.watchFor(patience); !t.seen {
			for _, f := range t.feeds {
				lagging[f] = true
			}
		}
	}
	return catchUp(ctx, slices.Collect(maps.Keys(lagging)))
}

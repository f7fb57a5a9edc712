package remote

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// lives returns the states of one Pod name by revision: created, bound, deleted, and again.
func lives(t *rapid.T) []*store.Record {
	history := []*store.Record{nil, nil}
	for revision := int64(2); revision < 12; revision++ {
		next := pod("a", "")
		next.UID = types.UID(fmt.Sprint(revision))
		if last := history[revision-1]; last != nil {
			if rapid.Bool().Draw(t, "delete") {
				history = append(history, nil)
				continue
			}
			next.UID, next.Spec.NodeName = last.Object().GetUID(), "here"
		}
		next.ResourceVersion = store.FormatRevision(revision)
		history = append(history, store.NewRecord(next, revision))
	}
	return history
}

func TestOverlappingFeedsNeverGoBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		history, c := lives(t), newCache(kinds.Pod)
		var feeds []*feed
		for _, scope := range []client.Scope{{}, {Namespace: "default", Name: "a"}, {Node: "here"}} {
			f := &feed{scope: scope, query: scope.Query()}
			c.subscribe(scope, client.Subscriber{Changed: func(_, _ object.Object) {}, Synced: func() {}}, func() *feed { return f })
			feeds = append(feeds, f)
		}
		var newest int64
		c.table.Subscribe(object.Query{}, func(change store.Change) {
			if change.New != nil {
				if change.New.Revision <= newest {
					t.Fatalf("revision %d came after %d", change.New.Revision, newest)
				}
				newest = change.New.Revision
			}
		})

		last := int64(len(history) - 1)
		for c.anyFeed(func(f *feed) bool { return f.revision < last }) {
			f := feeds[rapid.IntRange(0, len(feeds)-1).Draw(t, "feed")]
			holds := func(revision int64) bool {
				return history[revision] != nil && f.query.Matches(history[revision].Object())
			}
			to := min(last, f.revision+rapid.Int64Range(1, 3).Draw(t, "step"))
			c.advance(f, to, func() {
				switch listed := f.revision == 0 || to > f.revision+1; {
				case listed && holds(to):
					c.replace(f, history[to:to+1], to)
				case listed:
					c.replace(f, nil, to)
				case holds(to):
					c.put(history[to], to)
				case holds(to - 1):
					c.remove(f, key("a"), to)
				}
			})
		}
		if c.forgetDeletions(); c.table.Get(key("a")) != history[last] || len(c.deleted) > 0 {
			t.Fatalf("ended with %+v and deletions %v, want %+v", c.table.Get(key("a")), c.deleted, history[last])
		}
	})
}

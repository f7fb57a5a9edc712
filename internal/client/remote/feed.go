package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// The pause before a feed tries again doubles from the one to the other.
const (
	minBackOff = 20 * time.Millisecond
	maxBackOff = 5 * time.Second
)

// feed is the list and watch of one scope, shared by all who subscribe to it.
type feed struct {
	client *Client
	cache  *cache
	scope  client.Scope
	query  object.Query
	stop   context.CancelFunc
	// listing is held for the length of a list, so that none overtakes another.
	listing chan struct{}

	// revision is how far the feed has come, or 0 before its first list.
	revision  int64
	followers []*follower
}

// behind reports whether the feed may yet bring word of a key from before a revision.
func (f *feed) behind(key object.Key, revision int64) bool {
	return f.revision < revision && f.query.MatchesKey(key)
}

func (f *feed) reached() int64 {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	return f.revision
}

func (f *feed) run(ctx context.Context) {
	mustList := true
	for backOff := minBackOff; ; backOff = min(2*backOff, maxBackOff) {
		began := time.Now()
		var err error
		if mustList {
			err = f.list(ctx)
		}
		if err == nil {
			err = f.watch(ctx)
			mustList = apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
		}
		if time.Since(began) > maxBackOff {
			backOff = minBackOff
		}
		if backOff == maxBackOff && err != nil && ctx.Err() == nil {
			slog.Warn("cannot follow the API; trying again", "resource", f.cache.kind.Resource(), "scope", f.scope, "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(backOff/2 + rand.N(backOff/2)):
		}
	}
}

func (f *feed) request() *rest.Request {
	selected := fields.Set{}
	if f.scope.Name != "" {
		selected["metadata.name"] = f.scope.Name
	}
	if f.scope.Node != "" {
		selected["spec.nodeName"] = f.scope.Node
	}
	request := f.client.request(http.MethodGet, f.cache.kind, f.scope.Namespace)
	if len(selected) > 0 {
		request.Param("fieldSelector", selected.String())
	}
	return request
}

// list brings the scope up to date. The watch may go on meanwhile.
func (f *feed) list(ctx context.Context) error {
	ctx, cancel := f.client.bounded(ctx)
	defer cancel()
	select {
	case f.listing <- struct{}{}:
		defer func() { <-f.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	answer, err := answerTo(ctx, f.request())
	if err != nil {
		return err
	}
	records, revision, err := decodeList(f.cache.kind, answer)
	if err != nil {
		return err
	}
	f.cache.advance(f, revision, func() { f.cache.replace(f, records, revision) })
	return nil
}

// catchUp returns once the feed can tell of nothing as it was before the call.
func (f *feed) catchUp(ctx context.Context) error {
	err := f.list(ctx)
	// A scope that was never allowed has told nothing, and must not hold up the others.
	if err == nil || apierrors.IsForbidden(err) && f.reached() == 0 {
		return nil
	}
	return fmt.Errorf("list %s: %w", f.cache.kind.Resource(), err)
}

// watch returns nil when the server ends the stream in good order.
func (f *feed) watch(ctx context.Context) error {
	stream, err := f.request().Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", store.FormatRevision(f.reached())).Stream(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	for {
		eventType, record, err := readEvent(f.cache.kind, stream)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		f.cache.advance(f, record.Revision, func() {
			switch eventType {
			case watch.Bookmark:
				f.cache.forgetDeletions()
			case watch.Deleted:
				f.cache.remove(f, object.KeyOf(record.Object()), record.Revision)
			default:
				f.cache.put(record, record.Revision)
			}
		})
	}
}

package api

import (
	"context"
	"io"
	"math"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// A watcher that falls this far behind is dropped, so that it never holds up a writer or
// holds on to memory. Its client starts again from the last event that it saw.
const (
	maxUnreadChanges = 50_000
	maxUnreadBytes   = 128 << 20
)

// Event is one event of a watch.
type Event struct {
	Type watch.EventType
	// Memo, if set, is shared with the other watchers of the same change.
	Memo *store.Memo

	obj      object.Object
	revision int64
}

// Object returns the event's object. That of a deletion is its last state, at the revision
// of the deletion.
func (e Event) Object() object.Object {
	obj := e.obj
	if e.Type == watch.Deleted {
		obj = object.Shallow(obj)
		obj.SetResourceVersion(store.FormatRevision(e.revision))
	}
	return obj
}

// Watcher follows the changes of a selection. One goroutine reads it.
type Watcher struct {
	// Ready receives when there may be something to take.
	Ready <-chan struct{}
	// Stop ends the watch.
	Stop func()

	api       *API
	selection *selection
	initial   []Event
	from      int64
	// redefined is set once the kind is no longer what the watch began with.
	redefined atomic.Bool
	// prompted is set while a bookmark is owed.
	prompted atomic.Bool

	mu      sync.Mutex
	unread  []store.Change
	bytes   int
	dropped bool
}

// Watch starts a watch. If its resourceVersion is too old, the error's reason is Expired.
func (a *API) Watch(ctx context.Context, kind *kinds.Kind, namespace string, options metav1.ListOptions) (*Watcher, error) {
	selection, err := newSelection(kind, namespace, options)
	if err != nil {
		return nil, err
	}
	from, err := parseRevision(options.ResourceVersion)
	if err != nil {
		return nil, err
	}
	sendsState := from == 0
	if options.SendInitialEvents != nil {
		sendsState = *options.SendInitialEvents
	}
	if sendsState || from == 0 {
		if _, err := a.reach(options.ResourceVersion); err != nil {
			return nil, err
		}
		from = a.store.Revision()
	}

	ready := make(chan struct{}, 1)
	w := &Watcher{Ready: ready, api: a, selection: selection, from: from}
	table := a.store.Table(kind.Collection())
	if sendsState {
		rows, err := table.ListAt(selection.query, from, object.Key{}, math.MaxInt)
		if err != nil {
			return nil, apierrors.NewResourceExpired(err.Error())
		}
		objects, err := selection.show(ctx, len(rows), func(i int) *store.Record { return rows[i].Record })
		if err != nil {
			return nil, err
		}
		for _, obj := range objects {
			if selection.matches(obj) {
				w.initial = append(w.initial, Event{Type: watch.Added, obj: obj})
			}
		}
		if options.SendInitialEvents != nil && options.AllowWatchBookmarks {
			w.initial = append(w.initial, w.bookmark(from, map[string]string{metav1.InitialEventsAnnotationKey: "true"}))
		}
		ready <- struct{}{}
	}
	wake := func() {
		select {
		case ready <- struct{}{}:
		default:
		}
	}
	stop, err := table.Watch(selection.query, from, func(change store.Change) {
		w.add(change)
		wake()
	})
	if err != nil {
		return nil, apierrors.NewResourceExpired(err.Error())
	}
	cancel := func() {}
	if kind.Custom != nil {
		cancel = a.untilRedefined(kind, func() {
			w.redefined.Store(true)
			wake()
		})
	}
	if options.AllowWatchBookmarks {
		a.bookmarked.Store(w, wake)
	}
	w.Stop = func() {
		stop()
		cancel()
		a.bookmarked.Delete(w)
	}
	return w, nil
}

// PromptBookmarks has each watch that allows bookmarks send one now.
func (a *API) PromptBookmarks() {
	a.bookmarked.Range(func(w, wake any) bool {
		w.(*Watcher).prompted.Store(true)
		wake.(func())()
		return true
	})
}

func (w *Watcher) add(change store.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bytes += change.New.Size()
	if w.dropped = w.dropped || change.Interrupted || len(w.unread) == maxUnreadChanges || w.bytes > maxUnreadBytes; w.dropped {
		w.unread = nil
		return
	}
	w.unread = append(w.unread, change)
}

// Take returns the events that are waiting, followed by a bookmark if asked for one. After
// an error there are no more; it is io.EOF if the client need only watch again.
func (w *Watcher) Take(ctx context.Context, bookmark bool) ([]Event, error) {
	bookmark = w.prompted.Swap(false) || bookmark
	// Read first: every change up to this revision is then in unread.
	reached, redefined := w.api.store.Revision(), w.redefined.Load()
	w.mu.Lock()
	changes, dropped := w.unread, w.dropped
	w.unread, w.bytes = nil, 0
	w.mu.Unlock()

	events := w.initial
	w.initial = nil
	if events == nil {
		events = make([]Event, 0, len(changes))
	}
	for _, change := range changes {
		event, err := w.eventOf(ctx, change)
		if err != nil {
			return events, err
		}
		if w.from = change.Revision; event.Type != "" {
			events = append(events, event)
		}
	}
	if dropped || redefined {
		return events, io.EOF
	}
	if bookmark {
		events = append(events, w.bookmark(max(reached, w.from), nil))
	}
	return events, nil
}

// eventOf returns an event without a type if the change does not concern the watcher.
func (w *Watcher) eventOf(ctx context.Context, change store.Change) (Event, error) {
	event := Event{Memo: change.Memo, revision: change.Revision}
	now, err := shown(ctx, w.selection.kind, change.New.Object())
	if err != nil {
		return event, err
	}
	is, was := now != nil && w.selection.matches(now), change.Old != nil
	var before object.Object
	if was && (!is || w.selection.filtered()) {
		if before, err = shown(ctx, w.selection.kind, change.Old.Object()); err != nil {
			return event, err
		}
		was = w.selection.matches(before)
	}
	switch {
	case was && is:
		event.Type, event.obj = watch.Modified, now
	case is:
		event.Type, event.obj = watch.Added, now
	case was:
		event.Type, event.obj = watch.Deleted, before
	}
	return event, nil
}

func (w *Watcher) bookmark(revision int64, annotations map[string]string) Event {
	obj := w.selection.kind.New()
	obj.GetObjectKind().SetGroupVersionKind(w.selection.kind.GroupVersionKind())
	obj.SetResourceVersion(store.FormatRevision(revision))
	obj.SetAnnotations(annotations)
	return Event{Type: watch.Bookmark, obj: obj}
}

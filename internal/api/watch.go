package api

import (
	"context"
	"math"
	"sync"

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
	Memo *sync.Map

	record   *store.Record
	revision int64
}

// Object returns the event's object. That of a deletion is its last state, at the revision
// of the deletion.
func (e Event) Object() object.Object {
	obj := e.record.Object()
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
		if _, err := a.reach(ctx, options.ResourceVersion); err != nil {
			return nil, err
		}
		from = a.store.Revision()
	}

	ready := make(chan struct{}, 1)
	w := &Watcher{Ready: ready, api: a, selection: selection, from: from}
	table := a.store.Table(kind.Resource())
	if sendsState {
		rows, err := table.ListAt(selection.query, from, object.Key{}, math.MaxInt)
		if err != nil {
			return nil, apierrors.NewResourceExpired(err.Error())
		}
		for _, row := range rows {
			if w.selects(row.Record) {
				w.initial = append(w.initial, Event{Type: watch.Added, record: row.Record})
			}
		}
		if options.SendInitialEvents != nil && options.AllowWatchBookmarks {
			w.initial = append(w.initial, w.bookmark(from, map[string]string{metav1.InitialEventsAnnotationKey: "true"}))
		}
		ready <- struct{}{}
	}
	w.Stop, err = table.Watch(selection.query, from, func(change store.Change) {
		w.add(change)
		select {
		case ready <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return nil, apierrors.NewResourceExpired(err.Error())
	}
	return w, nil
}

func (w *Watcher) add(change store.Change) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bytes += change.New.Size()
	if w.dropped = w.dropped || len(w.unread) == maxUnreadChanges || w.bytes > maxUnreadBytes; w.dropped {
		w.unread = nil
		return
	}
	w.unread = append(w.unread, change)
}

// Take returns the events that are waiting, followed by a bookmark if asked for one. It
// reports false once the watcher has been dropped.
func (w *Watcher) Take(bookmark bool) ([]Event, bool) {
	// Read first: every change up to this revision is then in unread.
	reached := w.api.store.Revision()
	w.mu.Lock()
	changes, dropped := w.unread, w.dropped
	w.unread, w.bytes = nil, 0
	w.mu.Unlock()

	events := w.initial
	w.initial = nil
	for _, change := range changes {
		event := Event{Memo: change.Memo, record: change.New, revision: change.Revision}
		switch was, is := w.selects(change.Old), w.selects(change.New); {
		case was && is:
			event.Type = watch.Modified
		case is:
			event.Type = watch.Added
		case was:
			event.Type, event.record = watch.Deleted, change.Old
		default:
			continue
		}
		events, w.from = append(events, event), change.Revision
	}
	if bookmark && !dropped {
		events = append(events, w.bookmark(max(reached, w.from), nil))
	}
	return events, !dropped
}

func (w *Watcher) selects(record *store.Record) bool {
	return record != nil && (!w.selection.filtered() || w.selection.matches(record.Object()))
}

func (w *Watcher) bookmark(revision int64, annotations map[string]string) Event {
	obj := w.selection.kind.New()
	obj.GetObjectKind().SetGroupVersionKind(w.selection.kind.GroupVersionKind())
	obj.SetResourceVersion(store.FormatRevision(revision))
	obj.SetAnnotations(annotations)
	return Event{Type: watch.Bookmark, record: store.NewRecord(obj, revision)}
}

package server

import (
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

const (
	bookmarkInterval = time.Minute
	// A watch that names no timeout ends after between one and two of these.
	defaultWatchTime = 30 * time.Minute
	// stalledAfter is how long past its end a watch waits for a client that does not read.
	stalledAfter = 10 * time.Second
	// writeBytes is how much a watch gathers before it writes.
	writeBytes = 64 << 10
)

func (c *call) watch() error {
	options, err := c.listOptions()
	if err != nil {
		return err
	}
	if c.Key.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", c.Key.Name).String()
	}
	watcher, err := c.API.Watch(c.ctx, c.kind, c.Key.Namespace, options)
	if err != nil && !apierrors.IsResourceExpired(err) {
		return err
	}
	out := &eventStream{call: c, control: http.NewResponseController(c.w)}
	if c.as.format == wire.Protobuf {
		c.w.Header().Set("Content-Type", string(wire.Protobuf)+";stream=watch")
	} else {
		c.w.Header().Set("Content-Type", string(c.as.format))
	}
	if err != nil {
		out.fail(err) // clients look for 410 in the stream, not in the header
		return nil
	}
	defer watcher.Stop()

	duration := defaultWatchTime + rand.N(defaultWatchTime)
	if seconds := options.TimeoutSeconds; seconds != nil && *seconds > 0 {
		duration = time.Duration(min(*seconds, 1<<31)) * time.Second
	}
	_ = out.control.SetWriteDeadline(time.Now().Add(duration + stalledAfter)) // both protocols support it
	out.follow(watcher, duration, options.AllowWatchBookmarks)
	return nil
}

type eventStream struct {
	*call
	control     *http.ResponseController
	columnsSent bool
	// form is the last frameKey, kept boxed so that most events allocate nothing.
	form any
}

func (s *eventStream) follow(watcher *api.Watcher, duration time.Duration, bookmarks bool) {
	end, ticks := time.NewTimer(duration), time.NewTicker(bookmarkInterval)
	defer end.Stop()
	defer ticks.Stop()
	for open := s.control.Flush() == nil; open; {
		if len(watcher.Ready) == 0 {
			s.hold.standUp()
		}
		due := false
		select {
		case <-s.r.Context().Done():
			return
		case <-end.C:
			due, open = true, false
		case <-ticks.C:
			due = true
		case <-watcher.Ready:
		}
		events, err := watcher.Take(s.ctx, due && bookmarks)
		if open = s.write(events) && err == nil && open; err != nil && !errors.Is(err, io.EOF) {
			s.fail(err)
		}
		s.hold.standUp()
	}
}

// write reports whether the stream can go on.
func (s *eventStream) write(events []api.Event) bool {
	if len(events) == 0 {
		return true
	}
	buf := buffers.Get().(*[]byte)
	defer buffers.Put(buf)
	*buf = (*buf)[:0]
	for i, event := range events {
		frame, err := s.frame(event)
		if err != nil {
			s.fail(err)
			return false
		}
		if len(frame) < writeBytes { // a longer one stays shared, or each stalled watch would hold a copy
			*buf, frame = append(*buf, frame...), nil
		}
		if frame != nil || len(*buf) >= writeBytes || i == len(events)-1 {
			if !s.put(*buf) || !s.put(frame) {
				return false
			}
			*buf = (*buf)[:0]
		}
	}
	return s.control.Flush() == nil
}

func (s *eventStream) put(data []byte) bool {
	if len(data) == 0 {
		return true
	}
	_, err := s.w.Write(data)
	return err == nil
}

type frameKey struct {
	kind      *kinds.Kind
	as        representation
	eventType watch.EventType
}

// frame encodes a change once for all who watch it in one representation. Tables are the
// exception, since they depend on the request.
func (s *eventStream) frame(event api.Event) ([]byte, error) {
	if event.Memo == nil || s.as.form == asTable {
		return s.encode(event)
	}
	if s.form == nil || s.form.(frameKey).eventType != event.Type {
		s.form = frameKey{s.kind, s.as, event.Type}
	}
	return event.Memo.Encoded(s.form, func() ([]byte, error) { return s.encode(event) })
}

func (s *eventStream) encode(event api.Event) ([]byte, error) {
	present := s.present
	if event.Type == watch.Bookmark && s.as.form == asTable {
		present = s.bookmarkTable
	}
	shown, err := present(event.Object(), !s.columnsSent)
	if err != nil {
		return nil, err
	}
	s.columnsSent = true
	return s.as.format.Event(string(event.Type), shown)
}

// bookmarkTable has one row, since clients read a bookmark's annotations from it. Its cells
// are blank: a kind can only describe a valid object.
func (s *eventStream) bookmarkTable(bookmark object.Object, withColumns bool) (runtime.Object, error) {
	table, err := s.table(&api.Page{Meta: metav1.ListMeta{ResourceVersion: bookmark.GetResourceVersion()}})
	if err != nil {
		return nil, err
	}
	table.Rows = []metav1.TableRow{{Cells: make([]any, len(s.kind.Columns)), Object: runtime.RawExtension{Object: metadataOf(bookmark)}}}
	if !withColumns {
		table.ColumnDefinitions = nil
	}
	return table, nil
}

func (s *eventStream) fail(err error) {
	if frame, err := s.as.format.Event(string(watch.Error), statusOf(err)); err == nil {
		_, _ = s.w.Write(frame) // the stream ends either way
	}
}

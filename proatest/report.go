package proatest

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

const reportedEvents = 40

func (c *Cluster) latestEvents() string {
	var events []*corev1.Event
	for _, obj := range c.parts.API.Reader().List(kinds.Event.Resource(), object.Query{}) {
		events = append(events, obj.(*corev1.Event))
	}
	// A resourceVersion is a number here, so the shorter is the older.
	slices.SortFunc(events, func(a, b *corev1.Event) int {
		return strings.Compare(fmt.Sprintf("%020s", a.ResourceVersion), fmt.Sprintf("%020s", b.ResourceVersion))
	})
	var text strings.Builder
	for _, event := range events[max(0, len(events)-reportedEvents):] {
		about, at := event.InvolvedObject, event.LastTimestamp.Time
		if at.IsZero() {
			at = event.EventTime.Time
		}
		fmt.Fprintf(&text, "%8v ago  %-7s  %s  %s %s: %s\n", c.time.Now().Sub(at).Round(time.Second), event.Type, event.Reason,
			about.Kind, object.Key{Namespace: about.Namespace, Name: about.Name}, event.Message)
	}
	return text.String()
}

// logWriter falls silent at the end, since logging to a test that has ended panics.
type logWriter struct {
	mu sync.Mutex
	t  T
}

func (w *logWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.t != nil {
		w.t.Logf("proatest: %s", strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

func (w *logWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.t = nil
}

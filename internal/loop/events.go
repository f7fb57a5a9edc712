package loop

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// These are upstream's limits, so that `kubectl describe` shows what it would there.
const (
	eventBurst         = 25
	eventRefill        = 5 * time.Minute
	similarEventLimit  = 10
	similarEventWindow = 10 * time.Minute
	combinedPrefix     = "(combined from similar events): "
)

const (
	rememberedObjects = 2048
	maxUnsentEvents   = 50_000
	eventsPerWrite    = 256
)

// Event is something to tell the user about an object.
type Event struct {
	Object object.Object
	// FieldPath narrows Object, as in "spec.containers{web}".
	FieldPath             string
	Type, Reason, Message string
}

// Normal returns an event of that type.
func Normal(obj object.Object, reason, format string, args ...any) Event {
	return Event{Object: obj, Type: corev1.EventTypeNormal, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Warning returns an event of that type.
func Warning(obj object.Object, reason, format string, args ...any) Event {
	return Event{Object: obj, Type: corev1.EventTypeWarning, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// SetEventSource names the component in its events. The default is its name in the loop.
func (e *Env) SetEventSource(source corev1.EventSource) { e.events.source = source }

// recorder counts repeats, combines floods and writes events in the background.
type recorder struct {
	source corev1.EventSource
	// Objects are forgotten when they go, or else a generation at a time, which bounds memory without a list.
	recent, older map[types.UID][]*subject
	unsent        []*corev1.Event
	sending       bool
}

// subject is what has been said of one type about one part of an object.
type subject struct {
	fieldPath, eventType string
	// paidUntil is a token bucket: each event moves it on by eventRefill.
	paidUntil time.Time
	series    []*series
}

type series struct {
	reason, message string
	combined        bool
	name            string
	count           int32
	first, last     time.Time
}

// Record records an event, without waiting and without promise.
func (e *Env) Record(event Event) {
	if unheard := e.actor.loop.Unheard; unheard != nil && unheard(event) {
		return
	}
	r, now := &e.events, e.Now()
	about := r.subjectOf(event)
	s := about.seriesFor(event, now)
	s.count++
	s.last = now
	if !about.spend(now) || len(r.unsent) == maxUnsentEvents {
		return
	}
	if s.name == "" {
		s.name = e.actor.loop.eventName(event.Object.GetName())
	}
	if r.source.Component == "" {
		r.source.Component = e.actor.name
	}
	r.unsent = append(r.unsent, s.object(event, r.source))
	if !r.sending {
		r.sending = true
		e.Post(e.sendEvents) // after the rest of this turn, so that they travel together
	}
}

// ForgetEvents drops the counts of what was said about an object. A watch does that when it sees
// one go, so it is for what is said after that.
func (e *Env) ForgetEvents(uid types.UID) {
	delete(e.events.recent, uid)
	delete(e.events.older, uid)
}

func (r *recorder) subjectOf(event Event) *subject {
	id := event.Object.GetUID()
	if id == "" { // it is not stored, or not yet
		id = types.UID(object.KeyOf(event.Object).String())
	}
	known, recent := r.recent[id]
	if !recent {
		known = r.older[id]
		if r.recent == nil || len(r.recent) == rememberedObjects {
			r.recent, r.older = map[types.UID][]*subject{}, r.recent
		}
	}
	at := slices.IndexFunc(known, func(s *subject) bool { return s.fieldPath == event.FieldPath && s.eventType == event.Type })
	if at < 0 {
		at, known = len(known), append(known, &subject{fieldPath: event.FieldPath, eventType: event.Type})
	}
	r.recent[id] = known
	return known[at]
}

func (s *subject) spend(now time.Time) bool {
	if s.paidUntil.Before(now) {
		s.paidUntil = now
	}
	if s.paidUntil.Sub(now) > (eventBurst-1)*eventRefill {
		return false
	}
	s.paidUntil = s.paidUntil.Add(eventRefill)
	return true
}

func (s *subject) seriesFor(event Event, now time.Time) *series {
	var combined *series
	similar := 0
	for _, known := range s.series {
		switch {
		case known.reason != event.Reason:
		case known.combined:
			combined = known
		case known.message == event.Message:
			return known
		case now.Sub(known.last) < similarEventWindow:
			similar++
		}
	}
	flood := similar >= similarEventLimit-1
	if combined != nil && (flood || now.Sub(combined.last) < similarEventWindow) {
		return combined
	}
	fresh := &series{reason: event.Reason, message: event.Message, combined: flood, first: now}
	if len(s.series) == 2*eventBurst {
		s.series = s.series[1:]
	}
	s.series = append(s.series, fresh)
	return fresh
}

func (s *series) object(event Event, source corev1.EventSource) *corev1.Event {
	about, gvk := event.Object, event.Object.GetObjectKind().GroupVersionKind()
	if gvk.Empty() {
		gvk = kinds.Of(about).GroupVersionKind()
	}
	recorded := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Namespace: about.GetNamespace(), Name: s.name},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind,
			Namespace: about.GetNamespace(), Name: about.GetName(), UID: about.GetUID(),
			ResourceVersion: about.GetResourceVersion(), FieldPath: event.FieldPath,
		},
		Type: event.Type, Reason: event.Reason, Message: event.Message,
		Count: s.count, FirstTimestamp: metav1.NewTime(s.first), LastTimestamp: metav1.NewTime(s.last),
		Source: source, ReportingController: source.Component, ReportingInstance: source.Host,
	}
	if recorded.Namespace == "" {
		recorded.Namespace = metav1.NamespaceDefault
	}
	if s.combined {
		recorded.Message = combinedPrefix + event.Message
	}
	return recorded
}

// eventName gives names that sort in the order of recording, even while time stands still.
func (l *Loop) eventName(about string) string {
	const longestPrefix = 253 - len(".0123456789abcdef")
	for {
		last := l.lastEventName.Load()
		if next := max(last+1, l.Now().UnixNano()); l.lastEventName.CompareAndSwap(last, next) {
			if len(about) > longestPrefix {
				about = "event"
			}
			return about + "." + strconv.FormatInt(next, 16)
		}
	}
}

func (e *Env) sendEvents() {
	r := &e.events
	if r.sending = len(r.unsent) > 0; !r.sending {
		r.unsent = nil
		return
	}
	taken := min(len(r.unsent), eventsPerWrite)
	writes, positions := make([]client.Write, 0, taken), map[string]int{}
	for _, event := range r.unsent[:taken] {
		// An update creates the event too, if it was never sent or has expired.
		w := client.Update(event)
		if i, repeated := positions[event.Name]; repeated {
			writes[i] = w
			continue
		}
		if event.Count == 1 {
			w = client.Create(event)
		}
		positions[event.Name], writes = len(writes), append(writes, w)
	}
	clear(r.unsent[:taken])
	r.unsent = r.unsent[taken:]
	e.write(writes, func(results []client.Result) {
		for _, result := range results {
			if apierrors.IsInvalid(result.Err) {
				e.Log.Warn("an event was refused", "error", result.Err)
			}
		}
		e.sendEvents()
	})
}

package ui

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/explain"
)

const (
	// maxEvents bounds an answer. A busy cluster has tens of thousands, so they are searched here.
	maxEvents = 500
	bars      = 60
)

type event struct {
	UID     types.UID   `json:"uid"`
	At      int64       `json:"at"`
	Warning bool        `json:"warning,omitempty"`
	Reason  string      `json:"reason"`
	Message string      `json:"message"`
	Count   int32       `json:"count"`
	About   explain.Ref `json:"about"`
	// version orders the events of one second, where the cluster has numbers for versions.
	version uint64
}

// timeline has the latest events that match, and counts all that do by when they were last seen.
type timeline struct {
	Events []event `json:"events"`
	Total  int     `json:"total"`
	// The bars are Step seconds wide, and the last ends at End.
	End      int64     `json:"end"`
	Step     int64     `json:"step"`
	Normal   [bars]int `json:"normal"`
	Warnings [bars]int `json:"warnings"`
}

// events takes a namespace, an object's kind, name and UID, words that must all occur, and "warnings".
func (s *Server) events(ctx context.Context, query url.Values) (*timeline, error) {
	c := s.mirror.existing(corev1.Resource("events"))
	if c == nil {
		return nil, notServed("events")
	}
	namespace, name, words := query.Get("namespace"), query.Get("name"), strings.Fields(strings.ToLower(query.Get("words")))
	kind, _, _ := strings.Cut(query.Get("kind"), ".")
	warnings := query.Get("warnings") == "true"
	if r := c.await(ctx); r.failed != nil && (isRefusal(r.failed) || len(c.in("")) == 0) {
		return nil, r.failed
	} else if r.narrowed != nil && (namespace != "" || name != "") && namespace != r.namespace {
		return nil, r.narrowed
	}
	found := []event{}
	for _, obj := range c.in(namespace) {
		e, about := eventOf(obj.(*corev1.Event)), obj.(*corev1.Event).InvolvedObject
		// It may be of a forerunner with the same name. A kubelet puts its node's name for the UID.
		if uid := query.Get("uid"); uid != "" && about.UID != "" && string(about.UID) != uid && about.Kind != "Node" {
			continue
		}
		if (name == "" || e.About.Name == name && e.About.Kind == kind) && (e.Warning || !warnings) && e.mentions(words) {
			found = append(found, e)
		}
	}
	return timelineOf(found, time.Now().Unix()), nil
}

func eventOf(e *corev1.Event) event {
	at, count := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time), e.Count
	if e.Series != nil {
		at, count = e.Series.LastObservedTime.Time, e.Series.Count
	}
	about := e.InvolvedObject
	version, _ := strconv.ParseUint(e.ResourceVersion, 10, 64)
	return event{
		UID: e.UID, At: at.Unix(), Warning: e.Type == corev1.EventTypeWarning, Reason: e.Reason, Message: e.Message, Count: max(count, 1), version: version,
		About: explain.Ref{Group: schema.FromAPIVersionAndKind(about.APIVersion, about.Kind).Group, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name},
	}
}

func (e event) mentions(words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(e.About.Namespace + " " + e.About.String() + " " + e.Reason + " " + e.Message)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

func timelineOf(events []event, now int64) *timeline {
	slices.SortFunc(events, func(a, b event) int { return cmp.Or(cmp.Compare(b.At, a.At), cmp.Compare(b.version, a.version)) })
	t := &timeline{Events: events[:min(len(events), maxEvents)], Total: len(events)}
	for _, t.Step = range []int64{5, 15, 60, 180, 1440} {
		if t.End = now - now%t.Step + t.Step; len(events) == 0 || events[len(events)-1].At >= t.End-bars*t.Step {
			break
		}
	}
	for _, e := range events {
		// An event from a clock that is ahead counts as now.
		if back := max(t.End-1-e.At, 0) / t.Step; back < bars && e.Warning {
			t.Warnings[bars-1-back]++
		} else if back < bars {
			t.Normal[bars-1-back]++
		}
	}
	return t
}

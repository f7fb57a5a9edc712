package ui

import (
	"encoding/json"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/pause"
)

const (
	// gather is how long changes are left to collect after each update.
	gather = 200 * time.Millisecond
	// writePatience is for a page that has stopped reading. It gets all anew when it returns.
	writePatience = time.Minute
)

// update is a line of the stream. The first has every row. One without rows still tells the page
// that its other answers may be out of date.
type update struct {
	Server string           `json:"server"`
	Sight  map[string]sight `json:"sight"`
	Rows   []*row           `json:"rows,omitempty"`
	Gone   []types.UID      `json:"gone,omitempty"`
}

// sight says how much of a kind the page is shown. Empty, it is all, and live.
type sight struct {
	Loading bool `json:"loading,omitempty"`
	// Only is the one namespace that may be listed.
	Only string `json:"only,omitempty"`
	// Refused means that there are no rows, Lost that they are old, and Unwatched that they come late.
	Refused   string `json:"refused,omitempty"`
	Lost      string `json:"lost,omitempty"`
	Unwatched bool   `json:"unwatched,omitempty"`
}

func sightOf(c *cache) sight {
	if !c.isTried() {
		return sight{Loading: true}
	}
	r := c.reached()
	if isRefusal(r.failed) {
		return sight{Refused: r.failed.Error()}
	}
	seen := sight{Only: r.namespace, Unwatched: r.unwatched != nil}
	if r.failed != nil {
		seen.Lost = r.failed.Error()
	}
	return seen
}

func (s *Server) stream(w http.ResponseWriter, r *http.Request) {
	board := &s.mirror.board
	reader := board.join()
	defer board.leave(reader)
	w.Header().Set("Content-Type", "application/x-ndjson")
	control, encoder := http.NewResponseController(w), json.NewEncoder(w)
	for {
		// The sights come first, so that none says that a kind is loaded ahead of its rows.
		next := update{Server: s.mirror.Server, Sight: map[string]sight{}}
		for _, c := range s.mirror.shown {
			next.Sight[c.Kind] = sightOf(c)
		}
		next.Rows, next.Gone = board.take(reader)
		if control.SetWriteDeadline(time.Now().Add(writePatience)) != nil || encoder.Encode(next) != nil || control.Flush() != nil || !pause.For(r.Context(), gather) {
			return
		}
		select {
		case <-reader.news:
		case <-r.Context().Done():
			return
		}
	}
}

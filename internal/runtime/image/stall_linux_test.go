package image

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAPullThatStallsFails(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/manifests/") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	defer registry.Close()
	s := newStore(t)
	s.stallLimit = 100 * time.Millisecond
	_, err := s.PullImage(t.Context(), registry.Listener.Addr().String()+"/app:1", nil)
	expectRefused(t, s, err, "timeout")
}

package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/ui"
)

// startForPage runs a whole cluster at the wall's time, by which the page's server judges ages.
func startForPage(t *testing.T) *server {
	t.Parallel()
	s := startAt(t, time.Now(), nil, newBackend(t), nil)
	s.addSimNodes(2)
	s.letPass(0)
	return s
}

// page plays the browser's part. Its server is that of `proa ui`.
type page struct {
	*server
	token string
	line  *pageLine

	updates *json.Decoder
	rows    map[string]pageRow
	sight   map[string]pageSight
	// sent counts the rows in the last update.
	sent int
}

type pageRow struct {
	UID, Kind, Name, Owner, Status, Health, Node string
	Ready, Wanted, Outdated, CPU                 int
}

type pageSight struct {
	Only, Refused, Lost string
	Loading, Unwatched  bool
}

func (s *server) openPage(home string) *page {
	line, config := &pageLine{}, rest.CopyConfig(s.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { line.next = next; return line })
	served := must(ui.Start(s.t.Context(), must(inspect.Connect(config)), home, 0))
	s.t.Cleanup(func() { _ = served.Close() })
	address, token, _ := strings.Cut(served.URL, "/#token=")
	browser := &server{t: s.t, config: &rest.Config{Host: address}, http: &http.Client{Timeout: time.Minute}}
	p := &page{server: browser, token: "Bearer " + token, line: line, rows: map[string]pageRow{}}

	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodGet, address+"/api/stream", nil))
	request.Header.Set("Authorization", p.token)
	p.updates = json.NewDecoder(must(browser.http.Do(request)).Body) //nolint:bodyclose // it ends with the test
	p.until("all is loaded", func() bool {
		for _, sight := range p.sight {
			if sight.Loading {
				return false
			}
		}
		return p.sight != nil
	})
	return p
}

func (p *page) ask(code int, text, path string) string {
	p.t.Helper()
	return p.expect(code, text, http.MethodGet, "/api/"+path, "", "Authorization", p.token).body
}

// until reads the stream for as long as something does not hold.
func (p *page) until(what string, holds func() bool) {
	p.t.Helper()
	for !holds() {
		var update struct {
			Sight map[string]pageSight
			Rows  []pageRow
			Gone  []string
		}
		if err := p.updates.Decode(&update); err != nil {
			p.t.Fatalf("waiting until %s: %v\n%+v\n%+v", what, err, p.sight, p.rows)
		}
		p.sight, p.sent = update.Sight, len(update.Rows)
		for _, row := range update.Rows {
			p.rows[row.UID] = row
		}
		for _, uid := range update.Gone {
			delete(p.rows, uid)
		}
	}
}

// row returns one whose name begins so, or the zero row.
func (p *page) row(kind, prefix string) pageRow {
	for _, row := range p.rows {
		if row.Kind == kind && strings.HasPrefix(row.Name, prefix) {
			return row
		}
	}
	return pageRow{}
}

// pageLine lies between the page's server and the cluster. It records all that passes, and can fail.
type pageLine struct {
	next http.RoundTripper

	mu       sync.Mutex
	requests []string
	answers  bytes.Buffer
	watches  []context.CancelCauseFunc
	down     bool
	// held keeps requests waiting until it is closed.
	held chan struct{}
}

func (l *pageLine) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, end := context.WithCancelCause(r.Context())
	l.mu.Lock()
	down, held := l.down, l.held
	l.requests, l.watches = append(l.requests, r.Method+" "+r.URL.RequestURI()), append(l.watches, end)
	l.mu.Unlock()
	if down {
		return nil, errors.New("the line is down")
	} else if held != nil {
		<-held
	}
	response, err := l.next.RoundTrip(r.WithContext(ctx))
	if err == nil {
		response.Body = tapped{response.Body, l, ctx}
	}
	return response, err
}

// interrupt changes the line, and ends what is open with an error. EOF is a watch's ordinary end.
func (l *pageLine) interrupt(err error, change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	for _, end := range l.watches {
		end(err)
	}
}

func (l *pageLine) record() (requests []string, answers string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.requests, l.answers.String()
}

type tapped struct {
	io.ReadCloser
	line *pageLine
	ctx  context.Context
}

func (t tapped) Read(into []byte) (int, error) {
	n, err := t.ReadCloser.Read(into)
	t.line.mu.Lock()
	defer t.line.mu.Unlock()
	if t.ctx.Err() != nil {
		return 0, context.Cause(t.ctx)
	}
	t.line.answers.Write(into[:n])
	return n, err
}

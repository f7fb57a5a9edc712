package engine

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/proa-project/proa/internal/network/router/table"
)

// A request that has been through the router this often is going round in a circle.
const (
	maxPasses = 4
	via       = "1.1 proa"
)

// exchange is one request and its answer.
type exchange struct {
	*routing
	engine  *Engine
	request table.Request
	match   table.Match
	// filters are those of the action, and then of the backend.
	filters []*table.Filters
	target  table.Target
}

// ServeHTTP implements http.Handler.
func (s *socket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := &exchange{routing: s.routing.Load(), engine: s.engine, request: table.Request{
		Host: table.Hostname(r.Host), Authority: r.Host, Method: r.Method, Header: r.Header, RawQuery: r.URL.RawQuery,
	}}
	// A stream of gRPC may rightly be silent for hours.
	if r.ContentLength != 0 && (r.ProtoMajor == 1 || !x.request.GRPC()) {
		body := watchBody(w, r, s.engine.config.Patience)
		defer body.stop()
		r = r.WithContext(r.Context())
		r.Body = body
	}
	dropClaims(r.Header)
	action, status, why := x.route(r)
	if action == nil {
		x.refuse(w, status, why)
		return
	}
	x.filters = append(x.filters, &action.Filters)
	backend := choose(action.Backends)
	if backend != nil && action.Filters.Redirect == nil {
		x.filters, x.target = append(x.filters, &backend.Filters), backend.Target
	}
	switch redirect := x.filters[len(x.filters)-1].Redirect; {
	case x.request.Preflight() && slices.ContainsFunc(x.filters, func(f *table.Filters) bool { return f.CORS != nil }):
		x.editResponse(w.Header())
		w.WriteHeader(http.StatusNoContent)
	case redirect != nil:
		w.Header().Set("Location", redirect.Location(&x.request, x.match, x.Port))
		x.editResponse(w.Header())
		w.WriteHeader(redirect.Status)
	case backend == nil:
		x.refuse(w, http.StatusInternalServerError, "the route has no backend to use")
	case backend.Refusal != 0:
		x.refuse(w, backend.Refusal, "the route's backend is not valid")
	case action.Timeout > 0:
		ctx, cancel := context.WithTimeout(r.Context(), action.Timeout)
		defer cancel()
		x.forward(w, r.WithContext(ctx))
	default:
		x.forward(w, r)
	}
}

// route returns what to do about a request, or else the status and words of a refusal.
func (x *exchange) route(r *http.Request) (action *table.Action, status int, why string) {
	var err error
	switch x.request.Path, err = table.ParsePath(r.URL.EscapedPath()); {
	case r.Method == http.MethodConnect:
		return nil, http.StatusMethodNotAllowed, "the router makes no tunnels"
	case err != nil:
		return nil, http.StatusBadRequest, err.Error()
	case len(x.request.Host) > table.MaxHost:
		return nil, http.StatusBadRequest, "the host is too long"
	case x.TLS != (r.TLS != nil):
		return nil, http.StatusMisdirectedRequest, "the port has changed its protocol"
	case strings.Count(strings.Join(r.Header["Via"], ","), via) >= maxPasses:
		return nil, http.StatusLoopDetected, "the route leads back to the router"
	}
	site, found := x.Sites.Closest(x.request.Host)
	if !found {
		return nil, http.StatusNotFound, "no route matches"
	}
	if r.TLS != nil {
		if greeted, _ := x.Sites.Closest(table.Hostname(r.TLS.ServerName)); greeted != site {
			return nil, http.StatusMisdirectedRequest, "the connection was made for another host"
		}
	}
	route, found := site.Find(&x.request)
	if !found {
		return nil, http.StatusNotFound, "no route matches"
	}
	x.match = route.Match
	return route.Action, 0, ""
}

// dropClaims removes what only a proxy may say. Some servers read "_" in a name as "-".
func dropClaims(header http.Header) {
	for name := range header {
		if name[0] != 'X' && name[0] != 'F' {
			continue
		}
		plain := strings.ReplaceAll(strings.ToLower(name), "_", "-")
		if strings.HasPrefix(plain, "x-forwarded-") || plain == "forwarded" || plain == "x-real-ip" {
			delete(header, name)
		}
	}
}

// choose draws a backend by weight. It returns nil if none has any.
func choose(backends []table.Backend) *table.Backend {
	var chosen *table.Backend
	total := 0
	for i := range backends {
		if weight := backends[i].Weight; weight > 0 {
			if total += weight; rand.IntN(total) < weight {
				chosen = &backends[i]
			}
		}
	}
	return chosen
}

func (x *exchange) editResponse(header http.Header) {
	for _, filters := range x.filters {
		if filters.CORS != nil {
			filters.CORS.Answer(&x.request, header)
		}
		table.Edit(header, filters.Response)
	}
}

// refuse answers in the router's own name. It names no object, since anyone may be asking.
func (x *exchange) refuse(w http.ResponseWriter, status int, why string) {
	if !x.request.GRPC() || status == http.StatusMisdirectedRequest {
		if status == http.StatusMisdirectedRequest {
			w.Header().Set("Connection", "close")
		}
		http.Error(w, why, status)
		return
	}
	const deadlineExceeded, unimplemented, unavailable = 4, 12, 14
	code := unavailable
	switch status {
	case http.StatusNotFound:
		code = unimplemented
	case http.StatusGatewayTimeout:
		code = deadlineExceeded
	}
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(code))
	w.Header().Set("Grpc-Message", strings.ReplaceAll(why, "%", "%25"))
}

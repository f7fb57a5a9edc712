package join

import (
	"net/http"
	"slices"
	"strings"
	"sync"
)

// maxOthers bounds the servers that a node remembers.
const maxOthers = 16

// failover sends every request to one server, and turns to the next when that fails. It repeats
// no request, since only the caller knows whether that is safe.
type failover struct {
	transport http.RoundTripper

	mu      sync.Mutex
	servers []string
	current string
}

func (f *failover) know(r Record) {
	f.mu.Lock()
	defer f.mu.Unlock()
	given := strings.TrimPrefix(r.Server, "https://")
	if f.servers = r.Others; !slices.Contains(f.servers, given) {
		f.servers = append([]string{given}, r.Others...)
	}
	if f.current == "" {
		f.current = given
	}
}

func (f *failover) RoundTrip(request *http.Request) (*http.Response, error) {
	f.mu.Lock()
	server := f.current
	f.mu.Unlock()
	if request.URL.Host != server {
		request = request.Clone(request.Context())
		request.URL.Host, request.Host = server, ""
	}
	response, err := f.transport.RoundTrip(request)
	if err != nil && request.Context().Err() == nil || err == nil && response.StatusCode == http.StatusServiceUnavailable {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.current == server {
			f.current = f.servers[(slices.Index(f.servers, server)+1)%len(f.servers)]
		}
	}
	return response, err
}

// Learn adds servers to turn to, and saves them at path. Those that have gone stay on the list,
// behind the others, since after an outage they may be the first to return.
func (c *Credential) Learn(path string, servers []string) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	next := c.record
	if !slices.ContainsFunc(servers, func(server string) bool { return !slices.Contains(next.Others, server) }) {
		return nil
	}
	next.Others = slices.Concat(servers, slices.DeleteFunc(slices.Clone(next.Others), func(known string) bool { return slices.Contains(servers, known) }))
	next.Others = next.Others[:min(len(next.Others), maxOthers)]
	c.route.know(next)
	if err := next.Save(path); err != nil {
		return err
	}
	c.record = next
	return nil
}

// Package table says where HTTP requests go, in terms that Ingress and Gateway API share. A
// table is a plain value, and is never changed once it is in use.
package table

import (
	"crypto/tls"
	"time"

	"github.com/proa-project/proa/internal/object"
)

// Port is all that is served at one port of a Service.
type Port struct {
	Number int32
	TLS    bool
	// Certificates is asked for the name in a handshake.
	Certificates Hosts[[]*tls.Certificate]
	// Sites is asked for a request's host, and only the closest site sees the request.
	Sites Hosts[*Site]
}

// Site holds the routes of one listener.
type Site struct {
	// Routes are tried from the closest host to the widest, and in order within each.
	Routes Hosts[[]Route]
	// Defaults take what no route does. A nil one keeps its hosts from a wider one.
	Defaults Hosts[*Action]
}

// Route pairs a kind of request with what to do about it.
type Route struct {
	Match  Match
	Action *Action
}

// Action is what to do about a request. Without a redirect or a backend that has weight, that
// is to answer 500.
type Action struct {
	Filters  Filters
	Backends []Backend
	// Timeout, if set, bounds the whole exchange.
	Timeout time.Duration
}

// Backend takes a share of an action's requests.
type Backend struct {
	Target
	Weight  int
	Filters Filters
	// Refusal, if set, is the status that its share gets, because it leads nowhere.
	Refusal int
}

// Target is a port of a Service.
type Target struct {
	Service object.Key
	// Port is the port's name, which EndpointSlices know it by.
	Port string
	// H2C is whether it speaks HTTP/2 without TLS.
	H2C bool
}

// Filters change a request or its answer.
type Filters struct {
	Request, Response []HeaderEdit
	Redirect          *Redirect
	// Host and Path, if set, are what the backend is asked for.
	Host    string
	Path    *PathEdit
	Mirrors []Mirror
	CORS    *CORS
}

// Mirror gets copies of a share of the requests, from 0 to 1. Its answers are dropped.
type Mirror struct {
	Target
	Share float64
}

// Find returns the route that takes a request, or false.
func (s *Site) Find(r *Request) (Route, bool) {
	for routes := range s.Routes.Matching(r.Host) {
		for _, route := range routes {
			if route.Match.matches(r) {
				return route, true
			}
		}
	}
	action, _ := s.Defaults.Closest(r.Host)
	return Route{Action: action}, action != nil
}

// Services returns the Services that requests or their copies can go to.
func Services(ports []*Port) map[object.Key]bool {
	services := map[object.Key]bool{}
	mirrors := func(filters Filters) {
		for _, mirror := range filters.Mirrors {
			services[mirror.Service] = true
		}
	}
	add := func(action *Action) {
		mirrors(action.Filters)
		for _, backend := range action.Backends {
			if mirrors(backend.Filters); backend.Refusal == 0 {
				services[backend.Service] = true
			}
		}
	}
	for _, port := range ports {
		for _, site := range port.Sites {
			for _, routes := range site.Routes {
				for _, route := range routes {
					add(route.Action)
				}
			}
			for _, action := range site.Defaults {
				if action != nil {
					add(action)
				}
			}
		}
	}
	return services
}

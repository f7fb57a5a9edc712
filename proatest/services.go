package proatest

import (
	"net"
	"net/http"
	"net/http/httptest"

	"github.com/proa-project/proa/internal/reach"
)

// Route sends the API server's calls to a Service, "NAMESPACE/NAME" or "NAME", to a host and
// port. That reaches a webhook or an aggregated API that the test runs. Its certificate is
// checked as usual, against the caBundle and the Service's name.
func (c *Cluster) Route(service, address string) {
	c.t.Helper()
	_, _, err := net.SplitHostPort(address)
	c.check("routing "+service, err)
	c.parts.API.Dialer.Replace(keyOf(service), reach.StandIn{Address: address})
}

// Serve is Route to a handler, and needs no certificate or caBundle.
func (c *Cluster) Serve(service string, handler http.Handler) {
	server := httptest.NewTLSServer(handler)
	c.t.Cleanup(server.Close)
	c.parts.API.Dialer.Replace(keyOf(service), reach.StandIn{Address: server.Listener.Addr().String(), Trusted: true})
}

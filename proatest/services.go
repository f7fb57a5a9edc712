package proatest

import (
	"net"
	"net/http"
	"net/http/httptest"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

// Route sends the API server's calls to a Service, "NAMESPACE/NAME" or "NAME", to a host and
// port. That reaches a webhook or an aggregated API that the test runs. Its certificate is
// checked as usual, against the caBundle and the Service's name.
func (c *Cluster) Route(service, address string) {
	c.t.Helper()
	_, _, err := net.SplitHostPort(address)
	c.check("routing "+service, err)
	c.parts.API.Dialer.Replace(c.serviceKey(service), reach.StandIn{Address: address})
}

// Serve is Route to a handler, and needs no certificate or caBundle.
func (c *Cluster) Serve(service string, handler http.Handler) {
	c.t.Helper()
	key := c.serviceKey(service)
	if handler == nil {
		c.t.Fatalf("proatest: serving %s: the handler is nil", service)
	}
	server := httptest.NewTLSServer(handler)
	c.t.Cleanup(server.Close)
	c.parts.API.Dialer.Replace(key, reach.StandIn{Address: server.Listener.Addr().String(), Trusted: true})
}

func (c *Cluster) serviceKey(service string) object.Key {
	c.t.Helper()
	key := keyOf(service)
	if len(validation.IsDNS1123Label(key.Namespace))+len(validation.IsDNS1123Label(key.Name)) > 0 {
		c.t.Fatalf("proatest: %q is not a Service's NAMESPACE/NAME or NAME", service)
	}
	return key
}

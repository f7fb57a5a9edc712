// Package aggregate lets other servers serve API groups, as APIServices ask: it passes
// requests on to them, and keeps track of whether they answer and what they offer.
package aggregate

import (
	"net/http"
	"sync"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

var (
	apiServices = client.ResourceOf[*registrationv1.APIService]()
	// elsewhere files the APIServices that another server serves under that server's Service.
	elsewhere = &object.Index{Values: func(obj object.Object) []string {
		if s := obj.(*registrationv1.APIService); s.Spec.Service != nil {
			return []string{"", serviceOf(s).Key.String()}
		}
		return nil
	}}
)

func serviceOf(s *registrationv1.APIService) reach.Service {
	return reach.Service{Key: object.Key{Namespace: s.Spec.Service.Namespace, Name: s.Spec.Service.Name}, Port: *s.Spec.Service.Port}
}

// Aggregator is safe for concurrent use.
type Aggregator struct {
	dialer     *reach.Dialer
	credential *auth.Credential
	// offers maps the name of an APIService to the resources that its server last listed.
	offers sync.Map
}

// New returns an aggregator that proves itself with a certificate from the front proxy's authority.
func New(dialer *reach.Dialer, frontProxy *auth.Authority) *Aggregator {
	return &Aggregator{dialer: dialer, credential: frontProxy.ClientCredential(auth.ProxyName)}
}

// Claimant returns the APIService by which another server serves a group and version, or nil.
func (a *Aggregator) Claimant(gv schema.GroupVersion) *registrationv1.APIService {
	// These two stay here, or there would be no way to undo a claim.
	if gv.Group == "" || gv.Group == registrationv1.GroupName {
		return nil
	}
	s, _ := a.dialer.Cluster.Get(apiServices, object.Key{Name: gv.Version + "." + gv.Group}).(*registrationv1.APIService)
	if s == nil || s.Spec.Service == nil {
		return nil
	}
	return s
}

// Offer is one version of a group that another server serves.
type Offer struct {
	*registrationv1.APIService
	Discovery discoveryv2.APIVersionDiscovery
}

// Offers lists what other servers serve. That of one which does not answer is stale.
func (a *Aggregator) Offers() (offers []Offer) {
	for _, obj := range a.dialer.Cluster.List(apiServices, object.Query{Index: elsewhere}) {
		s := obj.(*registrationv1.APIService)
		if a.Claimant(schema.GroupVersion{Group: s.Spec.Group, Version: s.Spec.Version}) == nil {
			continue
		}
		offer := Offer{s, discoveryv2.APIVersionDiscovery{Version: s.Spec.Version, Freshness: discoveryv2.DiscoveryFreshnessStale}}
		if known, found := a.offers.Load(s.Name); found && Available(s) {
			offer.Discovery.Resources, offer.Discovery.Freshness = known.([]discoveryv2.APIResourceDiscovery), discoveryv2.DiscoveryFreshnessCurrent
		}
		offers = append(offers, offer)
	}
	return offers
}

// Available reports whether an APIService's server answered when it was last asked.
func Available(s *registrationv1.APIService) bool {
	for _, condition := range s.Status.Conditions {
		if condition.Type == registrationv1.Available {
			return condition.Status == registrationv1.ConditionTrue
		}
	}
	return false
}

// Transport returns what sends requests to an APIService's server on a user's behalf. It
// fills in the URL's scheme and host.
func (a *Aggregator) Transport(s *registrationv1.APIService, user *auth.User) (http.RoundTripper, error) {
	certificate, err := a.credential.TLS()
	if err != nil {
		return nil, err
	}
	peer := reach.Peer{Service: serviceOf(s), CABundle: string(s.Spec.CABundle), SkipVerify: s.Spec.InsecureSkipTLSVerify, Certificate: certificate}
	connected, err := a.dialer.Client(peer)
	if err != nil {
		return nil, err
	}
	return onBehalf{connected.Transport, peer.Service.Host(), user}, nil
}

type onBehalf struct {
	next http.RoundTripper
	host string
	user *auth.User
}

func (o onBehalf) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme, r.URL.Host, r.Host = "https", o.host, ""
	o.user.SetProxyHeaders(r.Header)
	return o.next.RoundTrip(r)
}

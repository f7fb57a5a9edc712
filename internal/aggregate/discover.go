package aggregate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/auth"
)

const (
	discoveryTimeout  = 5 * time.Second
	maxDiscoveryBytes = 8 << 20
)

var aggregatorUser = &auth.User{Name: "system:kube-aggregator", Groups: []string{auth.GroupMasters}}

func pathOf(s *registrationv1.APIService) string {
	return "/apis/" + s.Spec.Group + "/" + s.Spec.Version
}

// discover asks a server what it serves.
func (a *Aggregator) discover(ctx context.Context, s *registrationv1.APIService) ([]discoveryv2.APIResourceDiscovery, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout) //nolint:forbidigo // a call that leaves the process takes wall time
	defer cancel()
	transport, err := a.Transport(s, aggregatorUser)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, pathOf(s), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	response, err := transport.RoundTrip(request)
	if failed, is := errors.AsType[*net.OpError](err); is {
		return nil, failed.Err // without the addresses, which would change the condition each time
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("bad status: %d", response.StatusCode)
	}
	var list metav1.APIResourceList
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDiscoveryBytes)).Decode(&list); err != nil {
		return nil, fmt.Errorf("reading its resources: %w", err)
	}
	return nest(s, list.APIResources), nil
}

// nest turns the flat form of discovery into the aggregated one.
func nest(s *registrationv1.APIService, flat []metav1.APIResource) (nested []discoveryv2.APIResourceDiscovery) {
	for _, resource := range flat {
		name, sub, _ := strings.Cut(resource.Name, "/")
		i := slices.IndexFunc(nested, func(r discoveryv2.APIResourceDiscovery) bool { return r.Resource == name })
		if i < 0 {
			i, nested = len(nested), append(nested, discoveryv2.APIResourceDiscovery{
				Resource: name, Scope: discoveryv2.ScopeCluster, ResponseKind: &metav1.GroupVersionKind{},
			})
		}
		parent := &nested[i]
		if resource.Namespaced {
			parent.Scope = discoveryv2.ScopeNamespace
		}
		kind := &metav1.GroupVersionKind{Group: cmp.Or(resource.Group, s.Spec.Group), Version: cmp.Or(resource.Version, s.Spec.Version), Kind: resource.Kind}
		if sub != "" {
			parent.Subresources = append(parent.Subresources, discoveryv2.APISubresourceDiscovery{Subresource: sub, ResponseKind: kind, Verbs: resource.Verbs})
			continue
		}
		parent.ResponseKind, parent.Verbs, parent.SingularResource = kind, resource.Verbs, resource.SingularName
		parent.ShortNames, parent.Categories = resource.ShortNames, resource.Categories
	}
	return nested
}

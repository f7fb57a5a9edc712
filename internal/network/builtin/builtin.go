// Package builtin keeps in being the Services that Proa itself answers, which have no Pods.
package builtin

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Service describes a Service, its Endpoints and its one EndpointSlice, which all have the same name.
type Service struct {
	Key       object.Key
	Labels    map[string]string
	ClusterIP netip.Addr
	Ports     []Port
	// Endpoint answers all the ports. If it is the zero value, nothing does.
	Endpoint netip.AddrPort
	// Others, if set, follows more that answer. Those count that have the port of Endpoint.
	Others func(env *loop.Env, changed func()) (list func() []netip.AddrPort)
}

// Port is one port of a Service.
type Port struct {
	Name     string
	Protocol corev1.Protocol
	Number   int32
}

// APIKey names the Service of the API.
var APIKey = object.Key{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}

// API returns that Service.
func API(clusterIP netip.Addr, endpoint netip.AddrPort) Service {
	return Service{
		Key:       APIKey,
		Labels:    map[string]string{"component": "apiserver", "provider": "kubernetes"},
		ClusterIP: clusterIP, Endpoint: endpoint,
		Ports: []Port{{Name: "https", Protocol: corev1.ProtocolTCP, Number: 443}},
	}
}

// Component makes the Service and its slice, and puts right what they need in order to
// work. Others may add labels and annotations, and change the rest.
func Component(want Service) loop.Component {
	return func(env *loop.Env) {
		others := func() []netip.AddrPort { return nil }
		queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
			addresses := want.addresses(others())
			return loop.Do(slices.Concat(
				want.mendService(client.Get[*corev1.Service](env, key)),
				want.mendSlice(client.Get[*discoveryv1.EndpointSlice](env, key), addresses),
				want.mendEndpoints(client.Get[*endpoints](env, key), addresses))...)
		})
		// Another Service may hold the address for a while.
		queue.MaxBackOff = 10 * time.Second
		queue.Add(want.Key)
		if want.Others != nil {
			others = want.Others(env, func() { queue.Add(want.Key) })
		}
		scope := client.Scope{Namespace: want.Key.Namespace, Name: want.Key.Name}
		loop.Watch(env, scope, func(_, _ *corev1.Service) { queue.Add(want.Key) })
		loop.Watch(env, scope, func(_, _ *discoveryv1.EndpointSlice) { queue.Add(want.Key) })
		loop.Watch(env, scope, func(_, _ *endpoints) { queue.Add(want.Key) })
	}
}

func (s Service) addresses(others []netip.AddrPort) (all []string) {
	for _, each := range append(others, s.Endpoint) {
		if each.IsValid() && each.Port() == s.Endpoint.Port() {
			all = append(all, each.Addr().String())
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (s Service) mendService(found *corev1.Service) []loop.Step {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: s.Key.Namespace, Name: s.Key.Name}}
	if found != nil {
		if found.Spec.ClusterIP != s.ClusterIP.String() {
			return remove(found)
		}
		service = object.Shallow(found)
	}
	service.Labels = withLabels(service.Labels, s.Labels)
	spec := &service.Spec
	spec.Type, spec.ClusterIP, spec.Selector, spec.Ports = corev1.ServiceTypeClusterIP, s.ClusterIP.String(), nil, nil
	spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyCluster)
	for _, port := range s.Ports {
		spec.Ports = append(spec.Ports, corev1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, Port: port.Number, TargetPort: intstr.FromInt32(s.target(port)),
		})
	}
	return write(service, found, found != nil)
}

func (s Service) mendSlice(found *discoveryv1.EndpointSlice, addresses []string) []loop.Step {
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: s.Key.Namespace, Name: s.Key.Name}}
	if found != nil {
		if found.AddressType != discoveryv1.AddressTypeIPv4 {
			return remove(found)
		}
		slice = object.Shallow(found)
	}
	slice.Labels = withLabels(slice.Labels, map[string]string{discoveryv1.LabelServiceName: s.Key.Name})
	slice.AddressType, slice.Ports, slice.Endpoints = discoveryv1.AddressTypeIPv4, nil, nil
	for _, port := range s.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: new(s.target(port))})
	}
	for _, address := range addresses {
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}})
	}
	return write(slice, found, found != nil)
}

//nolint:staticcheck // deprecated, but still served
type (
	endpoints      = corev1.Endpoints
	endpointSubset = corev1.EndpointSubset
)

func (s Service) mendEndpoints(found *endpoints, addresses []string) []loop.Step {
	want := &endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: s.Key.Namespace, Name: s.Key.Name}}
	if found != nil {
		want = object.Shallow(found)
	}
	want.Labels, want.Subsets = withLabels(want.Labels, map[string]string{discoveryv1.LabelSkipMirror: "true"}), nil
	if s.Endpoint.IsValid() {
		var subset endpointSubset
		for _, address := range addresses {
			subset.Addresses = append(subset.Addresses, corev1.EndpointAddress{IP: address})
		}
		for _, port := range s.Ports {
			subset.Ports = append(subset.Ports, corev1.EndpointPort{Name: port.Name, Protocol: port.Protocol, Port: s.target(port)})
		}
		want.Subsets = []endpointSubset{subset}
	}
	return write(want, found, found != nil)
}

func (s Service) target(port Port) int32 {
	if s.Endpoint.IsValid() {
		return int32(s.Endpoint.Port())
	}
	return port.Number
}

func withLabels(found, wanted map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, found)
	maps.Copy(labels, wanted)
	return labels
}

func write(want, found object.Object, exists bool) []loop.Step {
	switch {
	case !exists:
		return []loop.Step{loop.Write(client.Create(want))}
	case object.Equal(want, found):
		return nil
	}
	return []loop.Step{loop.Write(client.Update(want))}
}

// remove makes way for a new object, when what is wrong cannot be changed.
func remove(found object.Object) []loop.Step {
	if found.GetDeletionTimestamp() != nil {
		return nil
	}
	return []loop.Step{loop.Write(client.Delete(found))}
}

package policy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// directory tells who has an address: by the runtime on this node, and by the API on others.
type directory struct {
	env      *loop.Env
	enforcer *Enforcer
}

// claims returns the addresses that a Pod, which may be nil, has by its status.
func claims(pod *corev1.Pod) (claimed []netip.Addr) {
	if pod == nil || pod.Spec.HostNetwork || podstate.Finished(pod) {
		return nil
	}
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil {
			claimed = append(claimed, address)
		}
	}
	return claimed
}

var byClaim = &object.Index{Values: func(obj object.Object) (values []string) {
	for _, address := range claims(obj.(*corev1.Pod)) {
		values = append(values, address.String())
	}
	return values
}}

// ownAt returns the sandbox at an address, if there is one, with what the API says of it now.
func (d directory) ownAt(address netip.Addr) *sandbox {
	s := d.enforcer.sandboxAt(address)
	if s != nil {
		if pod := client.Get[*corev1.Pod](d.env, object.KeyOf(s.pod)); pod != nil && runtime.PodID(pod) == s.uid {
			s.pod, s.labelsKnown = pod, true
		}
	}
	return s
}

// peerAt returns an address as selectors see it. One that two Pods claim is neither's, since
// one of them has lost it and must not lend its rights to the other.
func (d directory) peerAt(address netip.Addr) Endpoint {
	if s := d.ownAt(address); s != nil {
		if !s.labelsKnown {
			return Endpoint{Address: address}
		}
		return d.endpoint(address, s.pod)
	}
	claimants := client.List[*corev1.Pod](d.env, object.Query{Index: byClaim, Value: address.String()})
	claimants = slices.DeleteFunc(claimants, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == d.enforcer.config.Node })
	if len(claimants) != 1 {
		return Endpoint{Address: address}
	}
	return d.endpoint(address, claimants[0])
}

func (d directory) endpoint(address netip.Addr, pod *corev1.Pod) Endpoint {
	e := Endpoint{Address: address, Pod: pod}
	if namespace := client.Get[*corev1.Namespace](d.env, object.Key{Name: pod.Namespace}); namespace != nil {
		e.NamespaceLabels = namespace.Labels
	} else {
		e.NamespaceLabels = map[string]string{corev1.LabelMetadataName: pod.Namespace}
	}
	return e
}

// candidates returns at least the endpoints in a selection, some of them twice.
func (d directory) candidates(s selection) (endpoints []Endpoint) {
	found := d.enforcer.addressesWhere(func(own *sandbox) bool { return s.namespace == "" || s.namespace == own.pod.Namespace })
	for _, namespace := range client.List[*corev1.Namespace](d.env, object.Query{Name: s.namespace}) {
		if !s.hasNamespace(namespace.Name, namespace.Labels) {
			continue
		}
		for _, pod := range client.List[*corev1.Pod](d.env, object.Query{Namespace: namespace.Name}) {
			if s.has(Endpoint{Pod: pod, NamespaceLabels: namespace.Labels}) {
				found = append(found, claims(pod)...)
			}
		}
	}
	for _, address := range found {
		endpoints = append(endpoints, d.peerAt(address))
	}
	return endpoints
}

func (d directory) policiesIn(namespace string) []*networkingv1.NetworkPolicy {
	return client.List[*networkingv1.NetworkPolicy](d.env, object.Query{Namespace: namespace})
}

// dnsAddress returns the built-in server that this node's Pods are led to, or the zero value.
func (d directory) dnsAddress() netip.AddrPort {
	if !d.enforcer.config.DNS {
		return netip.AddrPort{}
	}
	if own := d.enforcer.config.OwnDNS; own.IsValid() {
		return own
	}
	slice := client.Get[*discoveryv1.EndpointSlice](d.env, network.DNSService)
	if slice == nil || len(slice.Endpoints) == 0 || len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
		return netip.AddrPort{}
	}
	address, _ := netip.ParseAddr(slice.Endpoints[0].Addresses[0]) // a name leaves it the zero value
	return netip.AddrPortFrom(address, uint16(*slice.Ports[0].Port))
}

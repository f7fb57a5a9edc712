package dns

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

const reverseOrigin4, reverseOrigin6 = "in-addr.arpa.", "ip6.arpa."

var (
	byClusterIP = &object.Index{Values: func(obj object.Object) []string {
		return slices.Clone(obj.(*corev1.Service).Spec.ClusterIPs)
	}}
	byEndpointAddress = &object.Index{Values: func(obj object.Object) []string {
		var addresses []string
		for _, endpoint := range obj.(*discoveryv1.EndpointSlice).Endpoints {
			addresses = append(addresses, endpoint.Addresses...)
		}
		slices.Sort(addresses)
		return slices.Compact(addresses)
	}}
)

// reversed returns the address that a name stands for, if it does, and the origin of such names.
func reversed(name string) (address netip.Addr, origin string) {
	labels := dns.SplitDomainName(name)
	labels = labels[:max(len(labels)-2, 0)]
	slices.Reverse(labels)
	if address, _ = netip.ParseAddr(strings.Join(labels, ".")); address.Is4() {
		origin = reverseOrigin4
	} else {
		bytes, _ := hex.DecodeString(strings.Join(labels, ""))
		address, _ = netip.AddrFromSlice(bytes)
		origin = reverseOrigin6
	}
	if spelled, _ := dns.ReverseAddr(address.String()); spelled != name {
		return netip.Addr{}, ""
	}
	return address, origin
}

// pointers returns the names of a cluster IP, or of a ready endpoint.
func (z zone) pointers(name string, address netip.Addr) []dns.RR {
	var records []dns.RR
	add := func(service *corev1.Service, label string) {
		records = append(records, &dns.PTR{Hdr: header(name, dns.TypePTR), Ptr: z.nameOf(service, label)})
	}
	text := address.String()
	for _, service := range client.List[*corev1.Service](z.reader, object.Query{Index: byClusterIP, Value: text}) {
		add(service, "")
	}
	for _, slice := range client.List[*discoveryv1.EndpointSlice](z.reader, object.Query{Index: byEndpointAddress, Value: text}) {
		service := client.Get[*corev1.Service](z.reader, object.Key{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]})
		for _, t := range readyTargets(slice) {
			if service != nil && t.address == text {
				add(service, t.label)
			}
		}
	}
	return dns.Dedup(records, nil)
}

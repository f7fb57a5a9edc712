package dns

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

const (
	// ttl is how many seconds a client may keep an answer, or the lack of one.
	ttl = 5
	// schemaVersion is that of the Kubernetes DNS specification.
	schemaVersion = "1.1.0"
)

// zone gives the records of the cluster's names, from the objects themselves.
type zone struct {
	reader client.Reader
	// origin is the cluster's domain, in lower case and with its final dot.
	origin string
}

// find returns all the records of a name within origin. A name may exist without any, as
// the parent of others.
func (z zone) find(name string) (records []dns.RR, exists bool) {
	labels := dns.SplitDomainName(name)
	labels = labels[:len(labels)-dns.CountLabel(z.origin)]
	slices.Reverse(labels)
	switch {
	case len(labels) == 0:
		return []dns.RR{z.soa()}, true
	case len(labels) == 1 && labels[0] == "dns-version":
		return []dns.RR{&dns.TXT{Hdr: header(name, dns.TypeTXT), Txt: []string{schemaVersion}}}, true
	case labels[0] != "svc" && labels[0] != "pod":
		return nil, false
	case len(labels) == 1:
		return nil, true
	case client.Get[*corev1.Namespace](z.reader, object.Key{Name: labels[1]}) == nil:
		return nil, false
	case len(labels) == 2:
		return nil, true
	case labels[0] == "pod":
		if len(labels) == 3 {
			records = append(addressRecords(name, strings.ReplaceAll(labels[2], "-", ".")), addressRecords(name, strings.ReplaceAll(labels[2], "-", ":"))...)
		}
		return records, len(records) > 0
	}
	service := client.Get[*corev1.Service](z.reader, object.Key{Namespace: labels[1], Name: labels[2]})
	if service == nil {
		return nil, false
	}
	return z.findInService(name, service, labels[3:])
}

// findInService takes the labels below the Service's own, nearest first.
func (z zone) findInService(name string, service *corev1.Service, below []string) (records []dns.RR, exists bool) {
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		if len(below) > 0 {
			return nil, false
		}
		return []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.Fqdn(service.Spec.ExternalName)}}, true
	}
	for _, t := range z.targets(service, len(below) == 1 && !strings.HasPrefix(below[0], "_")) {
		if len(below) == 0 || len(below) == 1 && below[0] == t.label {
			records = append(records, addressRecords(name, t.address)...)
		}
		for _, port := range t.ports {
			protocol := "_" + strings.ToLower(string(port.Protocol))
			switch {
			case len(below) == 0, port.Name != "" && slices.Equal(below, []string{protocol, "_" + port.Name}):
				records = append(records, &dns.SRV{Hdr: header(name, dns.TypeSRV), Weight: 100, Port: uint16(port.Port), Target: z.nameOf(service, t.label)})
			case port.Name != "" && slices.Equal(below, []string{protocol}):
				exists = true
			}
		}
	}
	return dns.Dedup(records, nil), exists || len(records) > 0
}

// target is an address behind a Service's name: its cluster IP, or an endpoint's.
type target struct {
	// label names an endpoint below its Service.
	label   string
	address string
	ports   []corev1.ServicePort
}

func (z zone) targets(service *corev1.Service, wantEndpoints bool) []target {
	var targets []target
	if !wantEndpoints && service.Spec.ClusterIP != corev1.ClusterIPNone {
		for _, address := range service.Spec.ClusterIPs {
			targets = append(targets, target{address: address, ports: service.Spec.Ports})
		}
		return targets
	}
	query := client.Labelled(service.Namespace, discoveryv1.LabelServiceName, service.Name)
	for _, slice := range client.List[*discoveryv1.EndpointSlice](z.reader, query) {
		targets = append(targets, readyTargets(slice)...)
	}
	return targets
}

func readyTargets(slice *discoveryv1.EndpointSlice) []target {
	if slice.AddressType == discoveryv1.AddressTypeFQDN {
		return nil
	}
	var ports []corev1.ServicePort
	for _, port := range slice.Ports {
		if port.Port != nil {
			ports = append(ports, corev1.ServicePort{Name: ptr.Deref(port.Name, ""), Protocol: ptr.Deref(port.Protocol, corev1.ProtocolTCP), Port: *port.Port})
		}
	}
	var targets []target
	for _, endpoint := range slice.Endpoints {
		if !ptr.Deref(endpoint.Conditions.Ready, true) {
			continue
		}
		for _, address := range endpoint.Addresses {
			dashed := strings.ReplaceAll(strings.ReplaceAll(address, ".", "-"), ":", "-")
			targets = append(targets, target{label: ptr.Deref(endpoint.Hostname, dashed), address: address, ports: ports})
		}
	}
	return targets
}

func (z zone) nameOf(service *corev1.Service, label string) string {
	name := service.Name + "." + service.Namespace + ".svc." + z.origin
	if label != "" {
		return label + "." + name
	}
	return name
}

func (z zone) soa() dns.RR {
	return &dns.SOA{
		Hdr: header(z.origin, dns.TypeSOA), Ns: "ns.dns." + z.origin, Mbox: "hostmaster." + z.origin,
		Serial: 1, Refresh: 7200, Retry: 1800, Expire: 86400, Minttl: ttl,
	}
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttl}
}

// addressRecords returns one record, or none if text is no address.
func addressRecords(name, text string) []dns.RR {
	switch address, err := netip.ParseAddr(text); {
	case err != nil:
		return nil
	case address.Is4():
		return []dns.RR{&dns.A{Hdr: header(name, dns.TypeA), A: address.AsSlice()}}
	default:
		return []dns.RR{&dns.AAAA{Hdr: header(name, dns.TypeAAAA), AAAA: address.AsSlice()}}
	}
}

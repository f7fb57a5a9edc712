package kinds

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"

	"github.com/proa-project/proa/internal/object"
)

// EndpointSlice lists some of the backends of a Service.
var EndpointSlice = define(Info{
	Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice", Plural: "endpointslices", Namespaced: true,
}, Rules[*discoveryv1.EndpointSlice]{
	Default: func(s *discoveryv1.EndpointSlice) {
		for i := range s.Ports {
			fill.Nil(&s.Ports[i].Name, "")
			fill.Nil(&s.Ports[i].Protocol, corev1.ProtocolTCP)
		}
		for i := range s.Endpoints {
			s.Endpoints[i].DeprecatedTopology = nil // it cannot be written through v1
		}
	},
	PrepareCreate: func(s *discoveryv1.EndpointSlice, _ time.Time) { s.Generation = 1 },
	PrepareUpdate: func(s, old *discoveryv1.EndpointSlice) {
		if !maps.Equal(s.Labels, old.Labels) || !object.Equal(s.Endpoints, old.Endpoints) || !object.Equal(s.Ports, old.Ports) {
			s.Generation++
		}
	},
	ValidateCreate: validateEndpointSlice,
	ValidateUpdate: revalidate(validateEndpointSlice, func(errs *check.Errors, s, old *discoveryv1.EndpointSlice) {
		errs.Immutable(field.NewPath("addressType"), s.AddressType, old.AddressType)
	}),
	Warnings: func(s, _ *discoveryv1.EndpointSlice) []string {
		if s.AddressType == discoveryv1.AddressTypeFQDN {
			return []string{"spec.addressType: FQDN endpoints are deprecated"}
		}
		return nil
	},
	Columns: columns{
		nameColumn, column("AddressType", "The sort of address listed."), column("Ports", "The ports of every endpoint."),
		column("Endpoints", "The addresses listed."), ageColumn,
	},
	Row: endpointSliceRow,
})

// fits reports whether a list is within its limit, and so worth checking item by item.
func fits(errs *check.Errors, at *field.Path, length, limit int) bool {
	if length > limit {
		errs.Add(field.TooMany(at, length, limit))
	}
	return length <= limit
}

func validateEndpointSlice(s *discoveryv1.EndpointSlice) field.ErrorList {
	errs := checkCoreMeta(&s.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	check.RequiredOneOf(&errs, field.NewPath("addressType"), s.AddressType,
		discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if list := field.NewPath("endpoints"); fits(&errs, list, len(s.Endpoints), 1000) {
		for i := range s.Endpoints {
			checkEndpoint(&errs, list.Index(i), &s.Endpoints[i], s.AddressType)
		}
	}
	if list, names := field.NewPath("ports"), sets.New[string](); fits(&errs, list, len(s.Ports), 20000) {
		for i, port := range s.Ports {
			at := list.Index(i)
			errs.OptionalText(at.Child("name"), *port.Name, content.IsDNS1123Label)
			if check.Repeats(names, *port.Name) {
				errs.Duplicate(at.Child("name"), *port.Name)
			}
			check.OneOf(&errs, at.Child("protocol"), *port.Protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
			if port.AppProtocol != nil {
				errs.Text(at.Child("appProtocol"), *port.AppProtocol, content.IsLabelKey)
			}
		}
	}
	return errs.List
}

func checkEndpoint(errs *check.Errors, at *field.Path, endpoint *discoveryv1.Endpoint, sort discoveryv1.AddressType) {
	addresses := at.Child("addresses")
	if len(endpoint.Addresses) == 0 {
		errs.Required(addresses, "must contain at least 1 address")
	}
	fits(errs, addresses, len(endpoint.Addresses), 100)
	for i, address := range endpoint.Addresses {
		switch sort {
		case discoveryv1.AddressTypeFQDN:
			errs.Add(validation.IsFullyQualifiedDomainName(addresses.Index(i), address)...)
		case discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6:
			if checkReachableIP(errs, addresses.Index(i), address) && isIPv6(address) != (sort == discoveryv1.AddressTypeIPv6) {
				errs.Invalid(addresses, address, fmt.Sprintf("must be an %s address", sort))
			}
		}
	}
	if endpoint.NodeName != nil {
		errs.Text(at.Child("nodeName"), *endpoint.NodeName, content.IsDNS1123Subdomain)
	}
	if endpoint.Hostname != nil {
		errs.Text(at.Child("hostname"), *endpoint.Hostname, content.IsDNS1123Label)
	}
	if hints := endpoint.Hints; hints != nil {
		checkHints(errs, at.Child("hints", "forZones"), hints.ForZones, content.IsLabelValue)
		checkHints(errs, at.Child("hints", "forNodes"), hints.ForNodes, content.IsDNS1123Subdomain)
	}
}

func checkHints[H discoveryv1.ForZone | discoveryv1.ForNode](errs *check.Errors, list *field.Path, hints []H, format check.Format) {
	if !fits(errs, list, len(hints), 8) {
		return
	}
	for i, hint := range hints {
		at, name := list.Index(i).Child("name"), discoveryv1.ForZone(hint).Name
		if slices.Contains(hints[:i], hint) {
			errs.Duplicate(at, name)
		}
		errs.Text(at, name, format)
	}
}

// checkReachableIP refuses addresses that mean something different on every machine.
// It reports whether text is an address at all.
func checkReachableIP(errs *check.Errors, at *field.Path, text string) bool {
	errs.IP(at, text)
	switch ip, err := netip.ParseAddr(text); {
	case err != nil:
		return false
	case ip.IsUnspecified():
		errs.Invalid(at, text, fmt.Sprintf("may not be unspecified (%v)", text))
	case ip.IsLoopback():
		errs.Invalid(at, text, "may not be in the loopback range (127.0.0.0/8, ::1/128)")
	case ip.IsLinkLocalUnicast():
		errs.Invalid(at, text, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
	case ip.IsLinkLocalMulticast():
		errs.Invalid(at, text, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")
	}
	return true
}

func endpointSliceRow(s *discoveryv1.EndpointSlice, now time.Time) metav1.TableRow {
	var ports, addresses []string
	for _, port := range s.Ports {
		if port.Port != nil {
			ports = append(ports, strconv.Itoa(int(*port.Port)))
		} else {
			ports = append(ports, ptr.Deref(port.Name, "*"))
		}
	}
	for i := range s.Endpoints {
		addresses = append(addresses, s.Endpoints[i].Addresses...)
	}
	return row(s.Name, string(s.AddressType), abridge(ports), abridge(addresses), age(s.CreationTimestamp, now))
}

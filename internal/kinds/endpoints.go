package kinds

import (
	"net"
	"net/netip"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/fill"
)

// Endpoints lists the addresses behind a Service. EndpointSlices have replaced it.
var Endpoints = define(Info{
	Version: "v1", Kind: "Endpoints", Plural: "endpoints", ShortNames: []string{"ep"}, Namespaced: true,
	StorageName: "services/endpoints", CreateOnUpdate: true,
	Deprecation: "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice",
}, Rules[*endpoints]{
	Default: func(e *endpoints) {
		for _, subset := range e.Subsets {
			for i := range subset.Ports {
				fill.Zero(&subset.Ports[i].Protocol, corev1.ProtocolTCP)
			}
		}
	},
	ValidateCreate: validateEndpoints,
	ValidateUpdate: revalidate(validateEndpoints, nil),
	Columns:        columns{nameColumn, column("Endpoints", "The ready addresses, with their ports."), ageColumn},
	Row:            endpointsRow,
})

type endpoints = corev1.Endpoints //nolint:staticcheck // deprecated, but still served

func validateEndpoints(e *endpoints) field.ErrorList {
	errs := checkCoreMeta(&e.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	addresses := func(list *field.Path, addresses []corev1.EndpointAddress) {
		for i, address := range addresses {
			at := list.Index(i)
			if _, err := netip.ParseAddr(address.IP); err != nil {
				errs.IP(at.Child("ip"), address.IP)
				errs.Invalid(at.Child("ip"), address.IP, "must be a valid IP address")
			} else {
				checkReachableIP(&errs, at.Child("ip"), address.IP)
			}
			errs.OptionalText(at.Child("hostname"), address.Hostname, content.IsDNS1123Label)
			if address.NodeName != nil {
				errs.Text(at.Child("nodeName"), *address.NodeName, content.IsDNS1123Subdomain)
			}
		}
	}
	for i, subset := range e.Subsets {
		at := field.NewPath("subsets").Index(i)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			errs.Required(at, "must specify `addresses` or `notReadyAddresses`")
		}
		addresses(at.Child("addresses"), subset.Addresses)
		addresses(at.Child("notReadyAddresses"), subset.NotReadyAddresses)
		for j, port := range subset.Ports {
			at := at.Child("ports").Index(j)
			if len(subset.Ports) > 1 {
				errs.Present(at.Child("name"), port.Name)
			}
			errs.OptionalText(at.Child("name"), port.Name, content.IsDNS1123Label)
			errs.Port(at.Child("port"), port.Port)
			errs.Protocol(at.Child("protocol"), port.Protocol)
			if port.AppProtocol != nil {
				errs.Text(at.Child("appProtocol"), *port.AppProtocol, content.IsLabelKey)
			}
		}
	}
	return errs.List
}

func endpointsRow(e *endpoints, now time.Time) metav1.TableRow {
	var targets []string
	for _, subset := range e.Subsets {
		for _, port := range subset.Ports {
			for _, address := range subset.Addresses {
				targets = append(targets, net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
			}
		}
		if len(subset.Ports) == 0 {
			for _, address := range subset.Addresses {
				targets = append(targets, address.IP)
			}
		}
	}
	var shown string
	if len(e.Subsets) == 0 {
		shown = none
	} else if len(targets) > 0 {
		shown = abridge(targets)
	}
	return row(e.Name, shown, age(e.CreationTimestamp, now))
}

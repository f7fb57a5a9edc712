package kinds

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// Ingress routes HTTP from outside to Services.
var Ingress = define(Info{
	Group: networkingv1.GroupName, Version: "v1", Kind: "Ingress", Plural: "ingresses", ShortNames: []string{"ing"}, Namespaced: true, StorageName: "ingress",
}, Rules[*networkingv1.Ingress]{
	PrepareCreate: func(in *networkingv1.Ingress, _ time.Time) {
		in.Generation, in.Status = 1, networkingv1.IngressStatus{}
	},
	PrepareUpdate: func(in, old *networkingv1.Ingress) {
		in.Status = old.Status
		countChange(&in.ObjectMeta, &in.Spec, &old.Spec)
	},
	ValidateCreate: func(in *networkingv1.Ingress) field.ErrorList {
		errs := check.Errors{List: validateIngress(in)}
		if class, set := in.Annotations[ingressClassAnnotation]; set && class != ptr.Deref(in.Spec.IngressClassName, class) {
			errs.Invalid(field.NewPath("annotations", ingressClassAnnotation), class, "must match `ingressClassName` when both are specified")
		}
		return errs.List
	},
	ValidateUpdate: revalidate(validateIngress, nil),
	Warnings: func(in, old *networkingv1.Ingress) []string {
		if _, set := in.Annotations[ingressClassAnnotation]; set && old == nil && in.Spec.IngressClassName == nil {
			return []string{fmt.Sprintf("annotation %q is deprecated, please use 'spec.ingressClassName' instead", ingressClassAnnotation)}
		}
		return nil
	},
	Subresources: statusSubresource(func(in, old *networkingv1.Ingress) { in.Spec = old.Spec }, func(in, old *networkingv1.Ingress) field.ErrorList {
		errs := checkMetaUpdate(&in.ObjectMeta, &old.ObjectMeta)
		for i, point := range in.Status.LoadBalancer.Ingress {
			at := statusPath.Child("loadBalancer", "ingress").Index(i)
			if point.IP != "" {
				errs.IP(at.Child("ip"), point.IP)
			}
			errs.OptionalText(at.Child("hostname"), point.Hostname, content.IsDNS1123Subdomain)
			errs.Text(at.Child("hostname"), point.Hostname, isNotAddress)
		}
		return errs.List
	}),
	Columns: columns{
		nameColumn, column("Class", "The class that serves it."), column("Hosts", "The hosts that it has rules for."),
		column("Address", "Where it is reached."), column("Ports", "The ports that it listens on."), ageColumn,
	},
	Row: ingressRow,
})

const ingressClassAnnotation = "kubernetes.io/ingress.class"

func isNotAddress(host string) []string {
	if netutils.ParseIPSloppy(host) != nil {
		return []string{"must be a DNS name, not an IP address"}
	}
	return nil
}

func isHostPattern(host string) []string {
	if strings.Contains(host, "*") {
		return validation.IsWildcardDNS1123Subdomain(host)
	}
	return content.IsDNS1123Subdomain(host)
}

func validateIngress(in *networkingv1.Ingress) field.ErrorList {
	errs, spec := checkCoreMeta(&in.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain), &in.Spec
	if spec.DefaultBackend != nil {
		checkIngressBackend(&errs, specPath.Child("defaultBackend"), spec.DefaultBackend)
	} else if len(spec.Rules) == 0 {
		errs.Invalid(specPath, spec.Rules, "either `defaultBackend` or `rules` must be specified")
	}
	for i, rule := range spec.Rules {
		at := specPath.Child("rules").Index(i)
		errs.Text(at.Child("host"), rule.Host, isNotAddress)
		errs.OptionalText(at.Child("host"), rule.Host, isHostPattern)
		if rule.HTTP == nil {
			continue
		}
		if len(rule.HTTP.Paths) == 0 {
			errs.Required(at.Child("http", "paths"), "")
		}
		for j := range rule.HTTP.Paths {
			checkIngressPath(&errs, at.Child("http", "paths").Index(j), &rule.HTTP.Paths[j])
		}
	}
	for i, tls := range spec.TLS {
		at := specPath.Child("tls").Index(i)
		for j, host := range tls.Hosts {
			errs.Text(at.Child("hosts").Index(j), host, isHostPattern)
		}
		errs.OptionalText(at.Child("secretName"), tls.SecretName, content.IsDNS1123Subdomain)
	}
	if spec.IngressClassName != nil {
		errs.Text(specPath.Child("ingressClassName"), *spec.IngressClassName, content.IsDNS1123Subdomain)
	}
	return errs.List
}

func checkIngressPath(errs *check.Errors, at *field.Path, route *networkingv1.HTTPIngressPath) {
	if route.PathType == nil {
		errs.Required(at.Child("pathType"), "pathType must be specified")
		return
	}
	check.OneOf(errs, at.Child("pathType"), *route.PathType, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix)
	literal := *route.PathType == networkingv1.PathTypeExact || *route.PathType == networkingv1.PathTypePrefix
	if (literal || *route.PathType == networkingv1.PathTypeImplementationSpecific && route.Path != "") && !strings.HasPrefix(route.Path, "/") {
		errs.Invalid(at.Child("path"), route.Path, "must be an absolute path")
	}
	for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		if literal && strings.Contains(route.Path, part) {
			errs.Invalid(at.Child("path"), route.Path, fmt.Sprintf("must not contain '%s'", part))
		}
	}
	for _, end := range []string{"/..", "/."} {
		if literal && strings.HasSuffix(route.Path, end) {
			errs.Invalid(at.Child("path"), route.Path, fmt.Sprintf("cannot end with '%s'", end))
		}
	}
	checkIngressBackend(errs, at.Child("backend"), &route.Backend)
}

func checkIngressBackend(errs *check.Errors, at *field.Path, backend *networkingv1.IngressBackend) {
	switch service, other := backend.Service, backend.Resource; {
	case service != nil && other != nil:
		errs.Invalid(at, "", "cannot set both resource and service backends")
	case other != nil:
		checkTypedReference(errs, at.Child("resource"), other.APIGroup, other.Kind, other.Name)
	case service == nil:
		errs.Invalid(at, "", "resource or service backend is required")
	default:
		errs.RequiredText(at.Child("service", "name"), service.Name, content.IsDNS1123Label)
		switch port := service.Port; {
		case port.Name != "" && port.Number != 0:
			errs.Invalid(at, "", "cannot set both port name & port number")
		case port.Name != "":
			errs.Text(at.Child("service", "port", "name"), port.Name, validation.IsValidPortName)
		case port.Number != 0:
			errs.Port(at.Child("service", "port", "number"), port.Number)
		default:
			errs.Required(at, "port name or number is required")
		}
	}
}

func checkTypedReference(errs *check.Errors, at *field.Path, group *string, kind, name string) {
	if group != nil {
		errs.Text(at.Child("apiGroup"), *group, content.IsDNS1123Subdomain)
	}
	errs.RequiredText(at.Child("kind"), kind, content.IsPathSegmentName)
	errs.RequiredText(at.Child("name"), name, content.IsPathSegmentName)
}

func ingressRow(in *networkingv1.Ingress, now time.Time) metav1.TableRow {
	var hosts []string
	shown := "*"
	for _, rule := range in.Spec.Rules {
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	if len(hosts) > 0 {
		shown = abridge(hosts)
	}
	addresses, ports := sets.Set[string]{}, "80"
	for _, point := range in.Status.LoadBalancer.Ingress {
		addresses.Insert(cmp.Or(point.IP, point.Hostname))
	}
	if len(in.Spec.TLS) > 0 {
		ports = "80, 443"
	}
	return row(in.Name, ptr.Deref(in.Spec.IngressClassName, none), shown, strings.Join(sets.List(addresses.Delete("")), ","), ports, age(in.CreationTimestamp, now))
}

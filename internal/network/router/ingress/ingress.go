// Package ingress decides what Ingresses route, and says what is wrong with each.
package ingress

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// Decision is what all the router's Ingresses come to.
type Decision struct {
	// Ports is empty if there are no such Ingresses.
	Ports    []*table.Port
	Served   []*networkingv1.Ingress
	Warnings []refs.Warning
}

// claim is what only one Ingress can have.
type claim struct {
	host, what string
}

type builder struct {
	refs.Resolver
	site         *table.Site
	certificates table.Hosts[[]*tls.Certificate]
	holders      map[claim]*networkingv1.Ingress
	// spare is the default backend of the oldest Ingress that has one for its own hosts only.
	spare    *table.Action
	hosts    []string
	secure   bool
	warnings []refs.Warning
}

// Decide merges the Ingresses of the router's classes. In a conflict the oldest wins.
func Decide(r refs.Resolver) Decision {
	b := &builder{
		Resolver: r, site: &table.Site{Routes: table.Hosts[[]table.Route]{}, Defaults: table.Hosts[*table.Action]{}},
		certificates: table.Hosts[[]*tls.Certificate]{}, holders: map[claim]*networkingv1.Ingress{},
	}
	var served []*networkingv1.Ingress
	all := refs.List[*networkingv1.Ingress](r, object.Query{})
	slices.SortFunc(all, refs.ByAge)
	for _, in := range all {
		switch class := ClassOf(r, in); {
		case Ours(class):
			served = append(served, in)
			b.add(in, class)
		case class == nil && in.Spec.IngressClassName != nil:
			b.warn(in, "UnknownClass", "The IngressClass %q does not exist. Install its controller, or use the built-in class %q", *in.Spec.IngressClassName, refs.Class)
		}
	}
	if len(served) == 0 {
		return Decision{Warnings: b.warnings}
	}
	return Decision{Ports: b.finish(), Served: served, Warnings: b.warnings}
}

func (b *builder) warn(in *networkingv1.Ingress, reason, format string, args ...any) {
	b.warnings = append(b.warnings, refs.Warning{Object: in, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// take reports whether an Ingress is the first to claim something for a host.
func (b *builder) take(in *networkingv1.Ingress, host, what string) bool {
	if holder := b.holders[claim{host, what}]; holder != nil {
		b.warn(in, "Conflict", "The %s for %s is not used: the Ingress %s gave one first", what, cmp.Or(host, "all hosts"), object.KeyOf(holder))
		return false
	}
	b.holders[claim{host, what}] = in
	return true
}

func (b *builder) add(in *networkingv1.Ingress, class *networkingv1.IngressClass) {
	if foreign := foreignAnnotations(in); len(foreign) > 0 {
		b.warn(in, "Ignored", "Annotations of other controllers are not acted on, and requests are routed without them: %s", strings.Join(foreign, ", "))
	}
	if class.Spec.Parameters != nil {
		b.warn(in, "Ignored", "The parameters of the IngressClass %s are not acted on", class.Name)
	}
	var hosts []string
	for _, rule := range in.Spec.Rules {
		if !slices.Contains(hosts, rule.Host) {
			hosts = append(hosts, rule.Host)
		}
		for _, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			b.addPath(in, rule.Host, path)
		}
	}
	if len(hosts) == 0 {
		hosts = []string{""}
	}
	b.hosts = append(b.hosts, hosts...)
	if in.Spec.DefaultBackend != nil {
		action := b.action(in, *in.Spec.DefaultBackend)
		b.spare = cmp.Or(b.spare, action)
		for _, host := range hosts {
			if b.take(in, host, "default backend") {
				b.site.Defaults[table.OneLabel(host)] = action
			}
		}
	}
	for _, entry := range in.Spec.TLS {
		b.secure = true
		b.addCertificate(in, entry, hosts)
	}
}

func (b *builder) addPath(in *networkingv1.Ingress, host string, path networkingv1.HTTPIngressPath) {
	kind := ptr.Deref(path.PathType, networkingv1.PathTypeImplementationSpecific)
	match, err := table.PathMatch(cmp.Or(path.Path, "/"), kind == networkingv1.PathTypeExact)
	if err != nil {
		b.warn(in, "InvalidPath", "The path %q is not used: %v", path.Path, err)
		return
	}
	what := fmt.Sprintf("prefix %q", cmp.Or(match.Prefix, "/"))
	if match.Path != nil {
		what = fmt.Sprintf("path %q", match.Path.Exact)
	}
	if strings.ContainsAny(path.Path, "*()[]|^$") {
		b.warn(in, "Ignored", "The path %q is matched as plain text, not as a pattern", path.Path)
	}
	if pattern := table.OneLabel(host); b.take(in, host, what) {
		b.site.Routes[pattern] = append(b.site.Routes[pattern], table.Route{Match: match, Action: b.action(in, path.Backend)})
	}
}

// action answers 503 for a backend that leads nowhere, so that its requests go to no wider rule.
func (b *builder) action(in *networkingv1.Ingress, to networkingv1.IngressBackend) *table.Action {
	backend := table.Backend{Weight: 1}
	err := refs.ErrKind
	if s := to.Service; s != nil {
		backend.Target, err = b.Target(object.Key{Namespace: in.Namespace, Name: s.Name}, s.Port.Name, s.Port.Number)
	}
	if err != nil {
		backend.Refusal = http.StatusServiceUnavailable
		b.warn(in, "InvalidBackend", "Requests get 503 where %v", err)
	}
	return &table.Action{Backends: []table.Backend{backend}}
}

func (b *builder) finish() []*table.Port {
	for _, routes := range b.site.Routes {
		// An exact path is at least as long as any prefix of it.
		slices.SortStableFunc(routes, func(x, y table.Route) int {
			return cmp.Or(refs.TrueFirst(x.Match.Path != nil, y.Match.Path != nil), len(y.Match.Prefix)-len(x.Match.Prefix))
		})
	}
	if defaults := b.site.Defaults; defaults[""] == nil && b.spare != nil {
		// The spare takes unknown hosts, but nothing that is meant for another Ingress.
		given := maps.Clone(defaults)
		for _, host := range b.hosts {
			defaults[table.OneLabel(host)], _ = given.Closest(table.OneLabel(host))
		}
		defaults[""] = b.spare
	}
	sites := table.Hosts[*table.Site]{"": b.site}
	ports := []*table.Port{{Number: 80, Sites: sites}}
	if b.secure {
		ports = append(ports, &table.Port{Number: 443, TLS: true, Certificates: b.certificates, Sites: sites})
	}
	return ports
}

// foreignAnnotations returns, in order, those that are meant to change how another controller routes.
func foreignAnnotations(in *networkingv1.Ingress) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(in.Annotations)) {
		domain, rest, _ := strings.Cut(name, "/")
		speaksOf := func(word string) bool { return strings.Contains(domain, word) }
		if domain == "kubernetes.io" && strings.HasPrefix(rest, "ingress.") && name != classAnnotation ||
			slices.ContainsFunc([]string{"ingress", "nginx", "traefik", "haproxy", "konghq", "projectcontour", "apisix", "networking.gke.io"}, speaksOf) {
			names = append(names, name)
		}
	}
	return names
}

package gateway

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// Decision is what a Gateway comes to. It has no Ports if the Gateway is another's, or is refused.
type Decision struct {
	Ports []*table.Port
	// Address is the one that the Gateway asks for, if any.
	Address string
	// Labels and Annotations are for its Service.
	Labels, Annotations map[string]string

	world     World
	gateway   *v1.Gateway
	listeners []*listener
	refusal   *flaw
	warnings  []refs.Warning
}

// Gateway decides about one.
func (w World) Gateway(obj object.Object) *Decision {
	g, err := decode[v1.Gateway](w, obj)
	if err != nil {
		return &Decision{warnings: unreadable(obj, err).Warnings}
	}
	class := w.classOf(g)
	if class == nil {
		return &Decision{}
	}
	d := &Decision{world: w, gateway: g, refusal: classFlaw(class).and(specFlaw(g)), warnings: ignoredOf(g)}
	for i := range g.Spec.Listeners {
		d.listeners = append(d.listeners, w.judgeListener(g, &g.Spec.Listeners[i]))
	}
	w.attachRoutes(g, d.listeners)
	if d.refusal == nil {
		d.Ports = portsOf(d.listeners)
	}
	if asked := askedAddresses(g); len(asked) > 0 {
		d.Address = asked[0]
	}
	infrastructure := ptr.Deref(g.Spec.Infrastructure, v1.GatewayInfrastructure{})
	d.Labels, d.Annotations = plain(infrastructure.Labels), plain(infrastructure.Annotations)
	for key, value := range map[string]string{v1.GatewayNameLabelKey: g.Name, v1.GatewayClassNameLabelKey: class.Name} {
		const longestLabel = 63
		if len(value) <= longestLabel {
			d.Labels[key] = value
		}
	}
	return d
}

// Ours reports whether the Gateway is of one of the router's classes.
func (d *Decision) Ours() bool { return d.gateway != nil }

func plain[K, V ~string](typed map[K]V) map[string]string {
	strings := map[string]string{}
	for key, value := range typed {
		strings[string(key)] = string(value)
	}
	return strings
}

func specFlaw(g *v1.Gateway) (f *flaw) {
	if g.Spec.Infrastructure != nil && g.Spec.Infrastructure.ParametersRef != nil {
		f = flawed(v1.GatewayReasonInvalidParameters, "there is a parametersRef, and the router takes none")
	}
	for _, address := range g.Spec.Addresses {
		ip, err := netip.ParseAddr(address.Value)
		if ptr.Deref(address.Type, v1.IPAddressType) != v1.IPAddressType || address.Value != "" && (err != nil || !ip.Is4()) {
			f = f.and(flawed(v1.GatewayReasonUnsupportedAddress, "%q is not an IPv4 address", address.Value))
		}
	}
	return f
}

func askedAddresses(g *v1.Gateway) (asked []string) {
	for _, address := range g.Spec.Addresses {
		if address.Value != "" {
			asked = append(asked, address.Value)
		}
	}
	return asked
}

func ignoredOf(g *v1.Gateway) []refs.Warning {
	var fields []string
	if allowed := g.Spec.AllowedListeners; allowed != nil && allowed.Namespaces != nil && ptr.Deref(allowed.Namespaces.From, v1.NamespacesFromNone) != v1.NamespacesFromNone {
		fields = append(fields, "allowedListeners")
	}
	if g.Spec.TLS != nil && g.Spec.TLS.Backend != nil {
		fields = append(fields, "tls.backend")
	}
	if g.Spec.DefaultScope == v1.GatewayDefaultScopeAll {
		fields = append(fields, "defaultScope")
	}
	for i, l := range g.Spec.Listeners {
		if l.TLS != nil && len(l.TLS.Options) > 0 {
			fields = append(fields, fmt.Sprintf("listeners[%d].tls.options", i))
		}
	}
	return ignored(g, fields)
}

func ignored(obj object.Object, fields []string) []refs.Warning {
	if len(fields) == 0 {
		return nil
	}
	return []refs.Warning{{Object: obj, Reason: "Ignored", Message: "The router does not act on spec." + strings.Join(fields, ", spec.")}}
}

// portsOf gives a listener without a certificate its place too. So the Gateway keeps its
// address, and no wider listener gets that one's hosts.
func portsOf(listeners []*listener) []*table.Port {
	ports := map[int32]*table.Port{}
	for _, l := range listeners {
		if l.refusal != nil {
			continue
		}
		port := ports[l.Port]
		if port == nil {
			port = &table.Port{
				Number: l.Port, TLS: l.Protocol == v1.HTTPSProtocolType,
				Certificates: table.Hosts[[]*tls.Certificate]{}, Sites: table.Hosts[*table.Site]{},
			}
			ports[l.Port] = port
		}
		port.Certificates[hostOf(l.Listener)], port.Sites[hostOf(l.Listener)] = l.certificates, siteOf(l.routes)
	}
	return slices.SortedFunc(maps.Values(ports), func(a, b *table.Port) int { return cmp.Compare(a.Number, b.Number) })
}

// Reach says how clients get to a Gateway's ports.
type Reach struct {
	Service   string
	Addresses []string
	// Failure is why the ports or the Service could not be set up.
	Failure error
}

// Report returns the Gateway's status, given what has become of the decision.
func (d *Decision) Report(reach Reach) Report {
	if !d.Ours() {
		return Report{Warnings: d.warnings}
	}
	g, idle := d.gateway, d.idle(reach)
	status := v1.GatewayStatus{Conditions: d.world.stamp(g.Generation, g.Status.Conditions, d.acceptance(), holds(programmed, idle))}
	const maxAddresses = 16
	for _, address := range reach.Addresses[:min(len(reach.Addresses), maxAddresses)] {
		kind := v1.IPAddressType
		if _, err := netip.ParseAddr(address); err != nil {
			kind = v1.HostnameAddressType
		}
		status.Addresses = append(status.Addresses, v1.GatewayStatusAddress{Type: &kind, Value: address})
	}
	for _, l := range d.listeners {
		var before []metav1.Condition
		if i := slices.IndexFunc(g.Status.Listeners, func(old v1.ListenerStatus) bool { return old.Name == l.Name }); i >= 0 {
			before = g.Status.Listeners[i].Conditions
		}
		status.Listeners = append(status.Listeners, v1.ListenerStatus{
			Name: l.Name, SupportedKinds: l.kinds, AttachedRoutes: int32(len(l.routes)),
			Conditions: d.world.stamp(g.Generation, before, l.conditions(idle)...),
		})
	}
	return report(&status, &g.Status, d.warnings)
}

func (d *Decision) acceptance() metav1.Condition {
	var invalid *flaw
	for _, l := range d.listeners {
		if idle := l.idle(); idle != nil {
			invalid = invalid.and(flawed(v1.GatewayReasonListenersNotValid, "listener %s: %s", l.Name, idle.message))
		}
	}
	if d.refusal == nil && invalid != nil && len(d.Ports) > 0 {
		return invalid.condition(accepted, metav1.ConditionTrue)
	}
	return holds(accepted, d.refusal.and(invalid))
}

// idle says why the Gateway answers nobody.
func (d *Decision) idle(reach Reach) *flaw {
	switch asked := askedAddresses(d.gateway); {
	case d.refusal != nil:
		return flawed(v1.GatewayReasonInvalid, "%s", d.refusal.message)
	case !slices.ContainsFunc(d.listeners, func(l *listener) bool { return l.idle() == nil }):
		return flawed(v1.GatewayReasonInvalid, "no listener is valid")
	case reach.Failure != nil:
		return flawed(v1.GatewayReasonNoResources, "%v", reach.Failure)
	case len(asked) > 1:
		return flawed(v1.GatewayReasonAddressNotUsable, "a Gateway can ask for only one address")
	case len(asked) == 1 && !slices.Contains(reach.Addresses, d.Address):
		return flawed(v1.GatewayReasonAddressNotUsable, "the Service %s has not been given %s: its events say why", reach.Service, d.Address)
	case len(reach.Addresses) == 0:
		return flawed(v1.GatewayReasonAddressNotAssigned, "the Service %s has no load balancer's address yet: if that lasts, its events say why", reach.Service)
	}
	return nil
}

package gateway

import (
	"crypto/tls"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"
)

const httpKind, grpcKind = "HTTPRoute", "GRPCRoute"

// listener is one of a Gateway's, as judged.
type listener struct {
	*v1.Listener
	kinds        []v1.RouteGroupKind
	certificates []*tls.Certificate
	// With a refusal it gets no port, and with a bad certificate it completes no handshake.
	refusal, conflict, badKinds, badCertificate *flaw
	routes                                      []attached
}

func hostOf(l *v1.Listener) string { return string(ptr.Deref(l.Hostname, "")) }

func speaksHTTP(l *v1.Listener) bool {
	return l.Protocol == v1.HTTPProtocolType || l.Protocol == v1.HTTPSProtocolType
}

func (w World) judgeListener(g *v1.Gateway, spec *v1.Listener) *listener {
	l := &listener{Listener: spec}
	l.kinds, l.badKinds = kindsOf(spec)
	if !speaksHTTP(spec) {
		l.refusal = flawed(v1.ListenerReasonUnsupportedProtocol, "the router speaks HTTP and HTTPS, not %s: use a Service of type LoadBalancer", spec.Protocol)
		return l
	}
	l.conflict = conflictOf(g, spec)
	l.refusal = l.conflict
	if spec.Protocol == v1.HTTPSProtocolType {
		l.certificates, l.badCertificate = w.certificatesOf(g, spec)
		if checksClients(g, spec.Port) {
			l.refusal = l.refusal.and(flawed(v1.ListenerReasonUnsupportedValue, "spec.tls.frontend asks for client certificates, which the router cannot check"))
		}
	}
	return l
}

func conflictOf(g *v1.Gateway, l *v1.Listener) *flaw {
	for i := range g.Spec.Listeners {
		switch other := &g.Spec.Listeners[i]; {
		case other == l || other.Port != l.Port || !speaksHTTP(other):
		case other.Protocol != l.Protocol:
			return flawed(v1.ListenerReasonProtocolConflict, "the listener %s speaks %s on port %d", other.Name, other.Protocol, l.Port)
		case hostOf(other) == hostOf(l):
			return flawed(v1.ListenerReasonHostnameConflict, "the listener %s has the same port and hostname", other.Name)
		}
	}
	return nil
}

func checksClients(g *v1.Gateway, port int32) bool {
	if g.Spec.TLS == nil || g.Spec.TLS.Frontend == nil {
		return false
	}
	for _, special := range g.Spec.TLS.Frontend.PerPort {
		if special.Port == port {
			return special.TLS.Validation != nil
		}
	}
	return g.Spec.TLS.Frontend.Default.Validation != nil
}

// kindsOf returns the kinds of routes that a listener takes.
func kindsOf(l *v1.Listener) (kinds []v1.RouteGroupKind, bad *flaw) {
	asked := ptr.Deref(l.AllowedRoutes, v1.AllowedRoutes{}).Kinds
	if len(asked) == 0 && speaksHTTP(l) {
		asked = []v1.RouteGroupKind{{Kind: httpKind}, {Kind: grpcKind}}
	}
	kinds = []v1.RouteGroupKind{}
	for _, kind := range asked {
		if !speaksHTTP(l) || ptr.Deref(kind.Group, v1.GroupName) != v1.GroupName || kind.Kind != httpKind && kind.Kind != grpcKind {
			bad = bad.and(flawed(v1.ListenerReasonInvalidRouteKinds, "the router serves no %s on a listener of %s", kind.Kind, l.Protocol))
		} else if !hasKind(kinds, string(kind.Kind)) {
			kinds = append(kinds, v1.RouteGroupKind{Group: new(v1.Group(v1.GroupName)), Kind: kind.Kind})
		}
	}
	return kinds, bad
}

func hasKind(kinds []v1.RouteGroupKind, kind string) bool {
	return slices.ContainsFunc(kinds, func(each v1.RouteGroupKind) bool { return string(each.Kind) == kind })
}

// certificatesOf returns those that can be used, and what is wrong with the rest.
func (w World) certificatesOf(g *v1.Gateway, l *v1.Listener) (certificates []*tls.Certificate, bad *flaw) {
	if l.TLS == nil || len(l.TLS.CertificateRefs) == 0 {
		return nil, flawed(v1.ListenerReasonInvalidCertificateRef, "there are no certificateRefs, and the router has no certificate of its own")
	}
	for _, ref := range l.TLS.CertificateRefs {
		if key, err := w.follow(referrer{"Gateway", g.Namespace}, "Secret", ref.Namespace, ref.Name); ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Secret") != "Secret" {
			bad = bad.and(flawed(v1.ListenerReasonInvalidCertificateRef, "the certificate %s is not a Secret", ref.Name))
		} else if err != nil {
			bad = bad.and(flawed(v1.ListenerReasonRefNotPermitted, "%v", err))
		} else if certificate, err := w.Certificate(key); err != nil {
			bad = bad.and(flawed(v1.ListenerReasonInvalidCertificateRef, "%v", err))
		} else {
			certificates = append(certificates, certificate)
		}
	}
	return certificates, bad
}

// idle says why a listener answers nobody, whatever becomes of its Gateway.
func (l *listener) idle() *flaw {
	switch {
	case l.refusal != nil:
		return flawed(v1.ListenerReasonInvalid, "%s", l.refusal.message)
	case l.badCertificate != nil && len(l.certificates) == 0:
		return flawed(v1.ListenerReasonInvalid, "%s", l.badCertificate.message)
	}
	return nil
}

func (l *listener) conditions(ofGateway *flaw) []metav1.Condition {
	idle, conflict := l.idle(), metav1.Condition{Type: conflicted, Status: metav1.ConditionFalse, Reason: string(v1.ListenerReasonNoConflicts)}
	if idle == nil && ofGateway != nil {
		idle = flawed(v1.ListenerReasonPending, "%s", ofGateway.message)
	}
	if l.conflict != nil {
		conflict = l.conflict.condition(conflicted, metav1.ConditionTrue)
	}
	return []metav1.Condition{holds(accepted, l.refusal), holds(programmed, idle), holds(resolvedRefs, l.badCertificate.and(l.badKinds)), conflict}
}

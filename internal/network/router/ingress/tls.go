package ingress

import (
	"crypto/tls"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// addCertificate serves an entry for the hosts that the Ingress has rules for. Otherwise an
// Ingress could put its certificate in front of another's routes.
func (b *builder) addCertificate(in *networkingv1.Ingress, entry networkingv1.IngressTLS, ruled []string) {
	const reason = "InvalidCertificate"
	ruled = slices.DeleteFunc(slices.Clone(ruled), func(host string) bool { return host == "" })
	hosts := entry.Hosts
	if len(hosts) == 0 {
		hosts = ruled
	}
	switch {
	case len(hosts) == 0:
		b.warn(in, reason, "TLS is not served for a rule without a host")
		return
	case entry.SecretName == "":
		b.warn(in, reason, "TLS is not set up for %s: there is no secretName, and the router has no certificate of its own", strings.Join(hosts, ", "))
		return
	}
	certificate, err := b.Certificate(object.Key{Namespace: in.Namespace, Name: entry.SecretName})
	if err != nil {
		b.warn(in, reason, "TLS is not set up for %s: %v", strings.Join(hosts, ", "), err)
		return
	}
	for _, host := range hosts {
		shared := sharedHosts(host, ruled)
		if len(shared) == 0 {
			b.warn(in, reason, "TLS is not set up for %s: no rule of this Ingress has that host", host)
		}
		for _, host := range shared {
			b.secureHost(in, host, certificate)
			if certificate.Leaf.VerifyHostname(strings.Replace(host, "*", "any", 1)) != nil {
				b.warn(in, reason, "Clients will refuse the certificate in the Secret %s: it is not valid for %s", entry.SecretName, host)
			}
		}
	}
}

// secureHost sees no conflict where Ingresses that share a host have equal certificates.
func (b *builder) secureHost(in *networkingv1.Ingress, host string, certificate *tls.Certificate) {
	pattern := table.OneLabel(host)
	if given := b.certificates[pattern]; (given == nil || !given[0].Leaf.Equal(certificate.Leaf)) && b.take(in, host, "certificate") {
		b.certificates[pattern] = []*tls.Certificate{certificate}
	}
}

// sharedHosts returns the narrower of host and each of ruled, where one covers the other.
func sharedHosts(host string, ruled []string) (shared []string) {
	covers := func(wide, narrow string) bool {
		_, parent, _ := strings.Cut(narrow, ".")
		return wide == narrow || wide == "*."+parent
	}
	for _, rule := range ruled {
		if covers(host, rule) {
			shared = append(shared, rule)
		} else if covers(rule, host) {
			shared = append(shared, host)
		}
	}
	return shared
}

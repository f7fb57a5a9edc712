package podspec

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// Limits of the resolvers that read a Pod's resolv.conf, and of the kernel's host name.
const (
	maxNameservers      = 3
	maxSearchPaths      = 32
	maxSearchListLength = 2048
	maxHostnameLength   = 64
)

func (v *validator) dns(at *field.Path) {
	spec := v.spec
	check.RequiredOneOf(&v.Errors, at.Child("dnsPolicy"), spec.DNSPolicy,
		corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	switch {
	case spec.DNSPolicy == corev1.DNSNone && spec.DNSConfig == nil:
		v.Required(at.Child("dnsConfig"), "must provide `dnsConfig` when `dnsPolicy` is None")
	case spec.DNSPolicy == corev1.DNSNone && len(spec.DNSConfig.Nameservers) == 0:
		v.Required(at.Child("dnsConfig", "nameservers"), "must provide at least one DNS nameserver when `dnsPolicy` is None")
	case spec.DNSConfig != nil:
		v.dnsConfig(at.Child("dnsConfig"), spec.DNSConfig)
	}
	v.OptionalText(at.Child("hostname"), spec.Hostname, content.IsDNS1123Label)
	v.OptionalText(at.Child("subdomain"), spec.Subdomain, content.IsDNS1123Label)
	if spec.HostnameOverride != nil {
		v.hostnameOverride(at.Child("hostnameOverride"), *spec.HostnameOverride)
	}
	for i, alias := range spec.HostAliases {
		at := at.Child("hostAliases").Index(i)
		v.IP(at.Child("ip"), alias.IP)
		for j, name := range alias.Hostnames {
			v.Text(at.Child("hostnames").Index(j), name, content.IsDNS1123Subdomain)
		}
	}
}

func (v *validator) dnsConfig(at *field.Path, config *corev1.PodDNSConfig) {
	if len(config.Nameservers) > maxNameservers {
		v.Invalid(at.Child("nameservers"), config.Nameservers, fmt.Sprintf("must not have more than %d nameservers", maxNameservers))
	}
	for i, address := range config.Nameservers {
		v.IP(at.Child("nameservers").Index(i), address)
	}
	searches := at.Child("searches")
	if len(config.Searches) > maxSearchPaths {
		v.Invalid(searches, config.Searches, fmt.Sprintf("must not have more than %d search paths", maxSearchPaths))
	}
	if len(strings.Join(config.Searches, " ")) > maxSearchListLength {
		v.Invalid(searches, config.Searches,
			fmt.Sprintf("must not have more than %d characters (including spaces) in the search list", maxSearchListLength))
	}
	for i, domain := range config.Searches {
		if domain != "." {
			v.Text(searches.Index(i), strings.TrimSuffix(domain, "."), validation.IsDNS1123SubdomainWithUnderscore)
		}
	}
	for i, option := range config.Options {
		if option.Name == "" {
			v.Required(at.Child("options").Index(i), "must not be empty")
		}
	}
}

func (v *validator) hostnameOverride(at *field.Path, name string) {
	if ptr.Deref(v.spec.SetHostnameAsFQDN, false) {
		v.Forbidden(at, "may not be specified when setHostnameAsFQDN is true")
	}
	if v.spec.HostNetwork {
		v.Forbidden(at, "may not be specified when hostNetwork is true")
	}
	if len(name) > maxHostnameLength {
		v.Add(field.TooLong(at, name, maxHostnameLength))
	}
	v.Text(at, name, content.IsDNS1123Subdomain)
}

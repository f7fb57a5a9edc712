package node

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// maxNameservers is as many as resolvers read.
const maxNameservers = 3

// DNS says how a node's Pods resolve names.
type DNS struct {
	// Server is the address of the cluster's DNS Service, and Domain ends its names.
	Server netip.Addr
	Domain string
	// Host and HostHosts are the node's own resolver and hosts file.
	Host      Resolver
	HostHosts []byte
}

// Resolver is the content of a resolv.conf.
type Resolver struct {
	Nameservers, Searches, Options []string
}

func (d DNS) resolvConf(pod *corev1.Pod) []byte {
	var r Resolver
	switch policy := pod.Spec.DNSPolicy; {
	case policy == corev1.DNSNone:
	case policy == corev1.DNSDefault, policy == corev1.DNSClusterFirst && pod.Spec.HostNetwork:
		r = Resolver{slices.Clone(d.Host.Nameservers), slices.Clone(d.Host.Searches), slices.Clone(d.Host.Options)}
	default:
		r = Resolver{
			Nameservers: []string{d.Server.String()},
			Searches:    addNew([]string{pod.Namespace + ".svc." + d.Domain, "svc." + d.Domain, d.Domain}, d.Host.Searches),
			Options:     []string{"ndots:5"},
		}
	}
	if extra := pod.Spec.DNSConfig; extra != nil {
		r.Nameservers, r.Searches = addNew(r.Nameservers, extra.Nameservers), addNew(r.Searches, extra.Searches)
		for _, option := range extra.Options {
			r.Options = slices.DeleteFunc(r.Options, func(had string) bool { return had == option.Name || strings.HasPrefix(had, option.Name+":") })
			if option.Value != nil {
				option.Name += ":" + *option.Value
			}
			// An option is free text, which must not start a line of its own.
			r.Options = append(r.Options, strings.Join(strings.Fields(option.Name), ""))
		}
	}

	var file []byte
	if len(r.Searches) > 0 {
		file = fmt.Appendf(file, "search %s\n", strings.Join(r.Searches, " "))
	}
	for _, server := range r.Nameservers[:min(len(r.Nameservers), maxNameservers)] {
		file = fmt.Appendf(file, "nameserver %s\n", server)
	}
	if len(r.Options) > 0 {
		file = fmt.Appendf(file, "options %s\n", strings.Join(r.Options, " "))
	}
	return file
}

func addNew(list, more []string) []string {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

func hostnameOf(pod *corev1.Pod) string {
	if pod.Spec.HostnameOverride != nil {
		return *pod.Spec.HostnameOverride
	}
	const longest = 63
	name := cmp.Or(pod.Spec.Hostname, pod.Name)
	return strings.TrimRight(name[:min(len(name), longest)], "-.")
}

// fullName returns "" for a Pod that is in no domain.
func (d DNS) fullName(pod *corev1.Pod) string {
	if pod.Spec.Subdomain == "" || pod.Spec.HostnameOverride != nil {
		return ""
	}
	return fmt.Sprintf("%s.%s.%s.svc.%s", hostnameOf(pod), pod.Spec.Subdomain, pod.Namespace, d.Domain)
}

func (d DNS) kernelHostname(pod *corev1.Pod) (string, error) {
	const longest = 64
	switch full := d.fullName(pod); {
	case full == "" || !isTrue(pod.Spec.SetHostnameAsFQDN) || pod.Spec.HostNetwork:
		return hostnameOf(pod), nil
	case len(full) > longest:
		return "", fmt.Errorf("failed to construct FQDN from pod hostname and cluster domain, FQDN %s is too long (%d characters is the max, %d characters requested)",
			full, longest, len(full))
	default:
		return full, nil
	}
}

func (d DNS) hosts(pod *corev1.Pod, addresses []netip.Addr) []byte {
	file := []byte("# Kubernetes-managed hosts file.\n")
	if pod.Spec.HostNetwork {
		file = append(append(file, d.HostHosts...), '\n')
	} else {
		file = append(file, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"...)
	}
	names := hostnameOf(pod)
	if full := d.fullName(pod); full != "" {
		names = full + "\t" + names
	}
	for _, address := range addresses {
		file = fmt.Appendf(file, "%s\t%s\n", address, names)
	}
	for _, alias := range pod.Spec.HostAliases {
		file = fmt.Appendf(file, "%s\t%s\n", alias.IP, strings.Join(alias.Hostnames, "\t"))
	}
	return file
}

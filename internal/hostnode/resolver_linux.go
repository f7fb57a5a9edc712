package hostnode

import (
	"log/slog"
	"net/netip"
	"slices"
	"strings"

	"github.com/proa-project/proa/internal/node"
)

// systemd-resolved listens on the host's loopback, and lists the servers behind it in a file.
const resolvedStub, resolvedUpstreams = "127.0.0.53", "/run/systemd/resolve/resolv.conf"

// hostDNS returns the resolver of Pods that use their node's.
func hostDNS(resolvConf string, log *slog.Logger) node.DNS {
	dns := readResolver(resolvConf)
	if slices.Contains(dns.Host.Nameservers, resolvedStub) && exists(resolvedUpstreams) {
		dns = readResolver(resolvedUpstreams)
	}
	if servers := dns.Host.Nameservers; len(servers) > 0 && !slices.ContainsFunc(servers, func(server string) bool {
		address, _ := netip.ParseAddr(server)
		return !address.IsLoopback()
	}) {
		log.Warn("Pods with dnsPolicy Default cannot reach a resolver on the host's loopback: name a file with other servers as resolvConf in --kubelet-config",
			"file", resolvConf, "nameservers", servers)
	}
	dns.HostHosts = []byte(textOf("/etc/hosts"))
	return dns
}

func readResolver(path string) (dns node.DNS) {
	for line := range strings.Lines(textOf(path)) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "nameserver":
			dns.Host.Nameservers = append(dns.Host.Nameservers, words[1])
		case words[0] == "options":
			dns.Host.Options = append(dns.Host.Options, words[1:]...)
		case words[0] == "search":
			dns.Host.Searches = nil
			for _, domain := range words[1:] {
				if domain = strings.TrimSuffix(domain, "."); domain != "" {
					dns.Host.Searches = append(dns.Host.Searches, domain)
				}
			}
		}
	}
	return dns
}

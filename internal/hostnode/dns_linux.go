package hostnode

import (
	"net/netip"
	"slices"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/network/dns"
)

const dnsManager = "proa-dns"

// startDNS answers the cluster's names at the gateway address.
func (h *Host) startDNS() error {
	c := h.cluster
	if !c.Enabled(cluster.DNS) {
		return nil
	}
	server, err := dns.Listen(dns.Config{
		Listen: netip.AddrPortFrom(h.gateway, dns.Port), ClusterIP: c.Plan.DNS(), Domain: c.Plan.Domain,
		Private: slices.Concat(c.Plan.Pods, c.Plan.Services), ResolvConf: h.options.Settings.ResolvConf, Keep: h.keepSocket, Log: c.Log,
	})
	if err != nil {
		return err
	}
	h.opened = append(h.opened, server)
	c.Run("dns", auth.Controller("dns"), dnsManager, server.Component)
	return nil
}

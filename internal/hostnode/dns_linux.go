package hostnode

import (
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/dns"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

const (
	dnsManager = "proa-dns"
	// dnsJournal lies among the records of a machine's network.
	dnsJournal = "dns"
)

// startDNS keeps the kube-dns Service, with this machine's server as its endpoint.
func (h *Host) startDNS() {
	if c := h.cluster; c.Enabled(cluster.DNS) {
		c.Lead("dns", auth.Controller("dns"), dnsManager, dns.Service(c.Plan.DNS(), netip.AddrPortFrom(h.gateway, dns.Port)))
	}
}

// socketKeeper holds sockets open while Proa is away, if it has a supervisor.
type socketKeeper interface {
	KeepSocket(name string, open func() (*os.File, error)) (*os.File, error)
}

// appointer is a socketKeeper that has one.
type appointer interface {
	Appoint(next *supervisor.StandIn) error
}

// ownDNS returns where a host answers its own Pods, or the zero value. A spoke leaves that to
// its hub, which can reach a resolver on the machine's loopback.
func ownDNS(c *plane, host *network.Host, place placement) netip.AddrPort {
	if !c.Enabled(cluster.DNS) || place.site == spoke {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(host.Gateways()[0], dns.Port)
}

// serveDNS answers at an address from ownDNS, and keeps a journal in records for a stand-in.
func serveDNS(c *plane, at netip.AddrPort, keeper socketKeeper, records, resolvConf string) (io.Closer, error) {
	supervised, _ := keeper.(appointer)
	if !at.IsValid() {
		if supervised == nil {
			return closers{}, nil
		}
		return closers{}, supervised.Appoint(nil) // An earlier start may have had DNS.
	}
	config := dns.Config{
		Listen: at, ClusterIP: c.Plan.DNS(), Domain: c.Plan.Domain, Private: slices.Concat(c.Plan.Pods, c.Plan.Services),
		ResolvConf: resolvConf, Keep: keeper.KeepSocket, Log: c.Log,
	}
	if supervised != nil {
		var errs [2]error
		config.Journal, errs[0] = filepath.Abs(filepath.Join(records, dnsJournal))
		config.ResolvConf, errs[1] = filepath.Abs(resolvConf)
		standIn, err := dns.StandIn(config)
		if err := errors.Join(err, errs[0], errs[1]); err != nil {
			return nil, err
		}
		config.Serving = func() error { return supervised.Appoint(standIn) }
	}
	server, err := dns.Listen(config)
	if err != nil {
		return nil, err
	}
	c.Run("dns-server", server.Component)
	return server, nil
}

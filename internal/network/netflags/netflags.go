// Package netflags gathers the flags that shape a cluster's network.
package netflags

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/network/addressing"
)

// Machine is what each machine of a cluster is told for itself.
type Machine struct {
	// Address is the zero value for that of the default route.
	Address netip.Addr
	// CNIDir, if set, holds a CNI configuration to use, whose plugins are in CNIBinDir.
	CNIDir, CNIBinDir string
}

// Flags returns the flags that set m.
func (m *Machine) Flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("network", pflag.ContinueOnError)
	flags.TextVar(&m.Address, "node-ip", netip.Addr{}, "this machine's IPv4 `address` (default that of the default route)")
	flags.StringVar(&m.CNIDir, "cni-conf-dir", "", "link Pods by the CNI configuration in this `directory`, and not by Proa's own means")
	flags.StringVar(&m.CNIBinDir, "cni-bin-dir", "/opt/cni/bin", "the `directory` of the CNI plugins")
	return flags
}

// Check refuses an address that others could not reach.
func (m *Machine) Check() error {
	if m.Address.IsValid() && (!m.Address.Is4() || !m.Address.IsGlobalUnicast()) {
		return fmt.Errorf("--node-ip: %v is not an IPv4 address that other machines could reach", m.Address)
	}
	return nil
}

// Cluster is what the control plane is told.
type Cluster struct {
	Machine
	// Plan lacks what no flag has set.
	Plan  addressing.Plan
	Names []string
	// Exposed opens the API, node ports and load balancers to other machines. Joinable lets them be nodes.
	Exposed, Joinable bool
	Overlay           string
}

// ranges is a flag's list of them.
type ranges struct {
	list *[]netip.Prefix
	text string
}

func (r *ranges) Set(text string) (err error) {
	*r.list, err = addressing.Parse(text)
	r.text = text
	return err
}

func (r *ranges) String() string { return r.text }
func (*ranges) Type() string     { return "ranges" }

// Flags returns the flags that set c.
func (c *Cluster) Flags() *pflag.FlagSet {
	flags := c.Machine.Flags()
	flags.Var(&ranges{list: &c.Plan.Pods}, "cluster-cidr", "the Pods' IPv4 range, and for dual stack an IPv6 one after a comma (default 10.244.0.0/16)")
	flags.Var(&ranges{list: &c.Plan.Services}, "service-cluster-ip-range", "likewise for Services (default 10.96.0.0/16)")
	flags.Var(&ranges{list: &c.Plan.Balancers}, "load-balancer-range",
		"likewise for load balancers (default a part of 10.97.0.0/16, or with --expose the nodes' addresses)")
	flags.StringVar(&c.Plan.Domain, "cluster-domain", "", "the `name` that ends the cluster's DNS names (default cluster.local)")
	flags.StringSliceVar(&c.Names, "tls-san", nil, "more `names` and addresses for the API's certificate")
	flags.BoolVar(&c.Exposed, "expose", false, "let other machines reach the API, node ports and load balancers")
	flags.BoolVar(&c.Joinable, "joinable", false, "let other machines join as nodes, as \"proa server\" does")
	flags.StringVar(&c.Overlay, "overlay", "auto", "the `way` between machines: routes, vxlan, or auto for routes where they share a link")
	return flags
}

// Parse reads flags of the form --NAME=VALUE.
func Parse(args []string) (c Cluster, err error) {
	flags := c.Flags()
	if err := flags.Parse(args); err != nil {
		return c, err
	}
	if flags.NArg() > 0 {
		return c, fmt.Errorf("%q is not a flag: write it as --NAME=VALUE", flags.Arg(0))
	}
	for _, name := range c.Names {
		if _, err := netip.ParseAddr(name); err != nil && len(validation.IsDNS1123Subdomain(name)) > 0 && len(validation.IsWildcardDNS1123Subdomain(name)) > 0 {
			return c, fmt.Errorf("--tls-san: %q is neither an address nor a DNS name in lower case", name)
		}
	}
	if !slices.Contains([]string{"auto", "routes", "vxlan"}, c.Overlay) {
		return c, errors.New("--overlay: choose auto, routes or vxlan")
	}
	c.Exposed = c.Exposed || c.Joinable
	return c, c.Check()
}

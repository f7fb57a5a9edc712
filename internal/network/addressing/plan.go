// Package addressing holds a cluster's address plan.
package addressing

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Each node's Pods get a range of this size.
const (
	NodeBits4 = 24
	NodeBits6 = 64
)

// Plan says where addresses come from. A list has at most one range of each family, the primary first.
type Plan struct {
	Pods     []netip.Prefix `json:"pods"`
	Services []netip.Prefix `json:"services"`
	// Balancers is where load balancers get their addresses. Without it they have the nodes'.
	Balancers []netip.Prefix `json:"balancers,omitempty"`
	// Domain ends the cluster's DNS names.
	Domain string `json:"domain"`
}

// Default returns the plan of a cluster that asks for none.
func Default() Plan {
	return Plan{
		Pods: []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16")}, Services: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")},
		Balancers: []netip.Prefix{netip.MustParsePrefix("10.97.0.0/16")}, Domain: "cluster.local",
	}
}

// Over returns the plan, with the ranges of Pods and Services and the domain that it lacks taken from another.
func (p Plan) Over(base Plan) Plan {
	if len(p.Pods) == 0 {
		p.Pods = base.Pods
	}
	if len(p.Services) == 0 {
		p.Services = base.Services
	}
	p.Domain = cmp.Or(p.Domain, base.Domain)
	return p
}

// API returns the address of the Service default/kubernetes.
func (p Plan) API() netip.Addr { return p.Services[0].Addr().Next() }

// DNS returns the address of the Service kube-system/kube-dns: the tenth, as is the custom.
func (p Plan) DNS() netip.Addr {
	address := p.Services[0].Addr()
	for range 10 {
		address = address.Next()
	}
	return address
}

// Parse reads ranges with commas between them.
func Parse(text string) (ranges []netip.Prefix, err error) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		parsed, err := netip.ParsePrefix(word)
		if err != nil || parsed.Addr().Is4In6() {
			return nil, fmt.Errorf("%q is not a range such as 10.244.0.0/16 or fd00:10:244::/56", word)
		}
		ranges = append(ranges, parsed.Masked())
	}
	return ranges, nil
}

func families(ranges []netip.Prefix) (is4 []bool) {
	for _, r := range ranges {
		is4 = append(is4, r.Addr().Is4())
	}
	return is4
}

// Check refuses a plan that a real node could not follow, in the terms of the flags that set it.
func (p Plan) Check() error {
	lists := []struct {
		flag   string
		ranges []netip.Prefix
		// The longest prefixes allowed.
		bits4, bits6 int
	}{
		{"--cluster-cidr", p.Pods, NodeBits4, NodeBits6}, {"--service-cluster-ip-range", p.Services, 28, 124}, {"--load-balancer-range", p.Balancers, 32, 128},
	}
	for i, list := range lists {
		if f := families(list.ranges); len(f) > 2 || len(f) == 2 && f[0] == f[1] {
			return fmt.Errorf("%s takes one range, or one each of IPv4 and IPv6", list.flag)
		}
		for _, r := range list.ranges {
			if longest := map[bool]int{true: list.bits4, false: list.bits6}[r.Addr().Is4()]; r.Bits() > longest {
				return fmt.Errorf("%s: %s is too small: choose a /%d or more", list.flag, r, longest)
			}
			if !r.Addr().IsGlobalUnicast() {
				return fmt.Errorf("%s: the addresses of %s cannot be routed", list.flag, r)
			}
			for _, earlier := range lists[:i] {
				if slices.ContainsFunc(earlier.ranges, r.Overlaps) {
					return fmt.Errorf("%s and %s overlap at %s: choose ranges that are apart", earlier.flag, list.flag, r)
				}
			}
		}
	}
	switch {
	case !slices.Equal(families(p.Pods), families(p.Services)):
		return fmt.Errorf("--cluster-cidr %v and --service-cluster-ip-range %v must have the same families, in the same order", p.Pods, p.Services)
	case !p.Pods[0].Addr().Is4():
		return fmt.Errorf("--cluster-cidr must begin with an IPv4 range: IPv6 can only be the second family")
	case len(validation.IsDNS1123Subdomain(p.Domain)) > 0:
		return fmt.Errorf("--cluster-domain: %q is not a DNS name in lower case, such as cluster.local", p.Domain)
	}
	return nil
}

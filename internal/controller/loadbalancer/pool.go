package loadbalancer

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

var byAddress = &object.Index{Values: func(obj object.Object) (values []string) {
	for _, address := range held(obj.(*corev1.Service)) {
		values = append(values, address.String())
	}
	slices.Sort(values)
	return slices.Compact(values)
}}

// pool gives each Service addresses of its own.
type pool struct {
	reader client.Reader
	ranges []netip.Prefix
	// last is where the search in each range ended. Going on from there keeps an address that
	// clients may remember from its next owner for as long as can be.
	last [2]netip.Addr
}

func (p *pool) addresses(service *corev1.Service) (addresses []netip.Addr, err error) {
	asked, err := netip.ParseAddr(service.Spec.LoadBalancerIP)
	if service.Spec.LoadBalancerIP != "" {
		if err != nil || !slices.Contains(service.Spec.IPFamilies, familyOf(asked)) || !slices.ContainsFunc(p.ranges, func(r netip.Prefix) bool { return r.Contains(asked) }) {
			return nil, fmt.Errorf("loadBalancerIP %q is not in %v, or not of the Service's families: remove it, or set --load-balancer-range", service.Spec.LoadBalancerIP, p.ranges)
		}
		if other := p.rival(service, asked); other != nil {
			return nil, fmt.Errorf("loadBalancerIP %s belongs to the Service %s", asked, object.KeyOf(other))
		}
	}
	for _, family := range service.Spec.IPFamilies {
		i := slices.IndexFunc(p.ranges, func(r netip.Prefix) bool { return familyOf(r.Addr()) == family })
		if i < 0 {
			continue
		}
		had := held(service)
		kept := slices.IndexFunc(had, func(a netip.Addr) bool { return p.ranges[i].Contains(a) && p.rival(service, a) == nil })
		if p.ranges[i].Contains(asked) {
			addresses = append(addresses, asked)
		} else if kept >= 0 {
			addresses = append(addresses, had[kept])
		} else if free, found := p.search(service, i); found {
			addresses = append(addresses, free)
		} else {
			return nil, fmt.Errorf("no address of %s is free: delete a load balancer, or widen --load-balancer-range", p.ranges[i])
		}
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("--load-balancer-range has no addresses of the families %v", service.Spec.IPFamilies)
	}
	return addresses, nil
}

// rival returns another Service that holds an address.
func (p *pool) rival(service *corev1.Service, address netip.Addr) *corev1.Service {
	for _, holder := range client.List[*corev1.Service](p.reader, object.Query{Index: byAddress, Value: address.String()}) {
		if holder.UID != service.UID {
			return holder
		}
	}
	return nil
}

// search leaves out the first and last addresses of a range that is large enough to look like a network.
func (p *pool) search(service *corev1.Service, i int) (netip.Addr, bool) {
	r := p.ranges[i]
	next := func(a netip.Addr) netip.Addr {
		if a.IsValid() && r.Contains(a.Next()) {
			return a.Next()
		}
		return r.Addr()
	}
	const networkBits = 8
	start := next(p.last[i])
	for a := start; ; {
		edge := r.Addr().BitLen()-r.Bits() >= networkBits && (a == r.Addr() || !r.Contains(a.Next()))
		if !edge && p.rival(service, a) == nil {
			p.last[i] = a
			return a, true
		}
		if a = next(a); a == start {
			return a, false
		}
	}
}

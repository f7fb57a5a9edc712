package api

import (
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// serviceRanges holds one range of each family that the cluster has, the primary first.
type serviceRanges []netip.Prefix

func familyOf(address netip.Addr) corev1.IPFamily {
	if address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

func (ranges serviceRanges) families() (families []corev1.IPFamily) {
	for _, r := range ranges {
		families = append(families, familyOf(r.Addr()))
	}
	return families
}

// addressAt returns the address that lies an offset after a range's first usable one.
func addressAt(r netip.Prefix, offset int) netip.Addr {
	bytes := r.Addr().AsSlice()
	sum := new(big.Int).SetBytes(bytes)
	address, _ := netip.AddrFromSlice(sum.Add(sum, big.NewInt(int64(offset)+1)).FillBytes(bytes))
	return address
}

// usable leaves out a range's first address, and in IPv4 its last.
func usable(r netip.Prefix, address netip.Addr) bool {
	return r.Contains(address) && address != r.Addr() && (address.Is6() || r.Contains(address.Next()))
}

// allocateAddresses gives a Service an address of each of its families, and checks those that are new.
func (a *API) allocateAddresses(service, previous *corev1.Service, open func(claim) bool) (field.ErrorList, error) {
	spec := &service.Spec
	if spec.ClusterIP == corev1.ClusterIPNone {
		return nil, nil
	}
	for i, family := range spec.IPFamilies {
		r := a.serviceRanges[slices.Index(a.serviceRanges.families(), family)]
		if i == len(spec.ClusterIPs) {
			address, found := a.drawAddress(r, open)
			if !found {
				return nil, errors.New("failed to allocate a serviceIP: range is full")
			}
			spec.ClusterIPs = append(slices.Clip(spec.ClusterIPs), address.String())
			continue
		}
		if previous != nil && i < len(previous.Spec.ClusterIPs) { // validation refuses a change
			continue
		}
		asked, _ := netip.ParseAddr(spec.ClusterIPs[i])
		refusal := "provided IP is already allocated"
		if !usable(r, asked) {
			refusal = "the provided network does not match the current range"
		} else if open(addressClaim(asked)) {
			continue
		}
		return field.ErrorList{field.Invalid(field.NewPath("spec", "clusterIPs"), spec.ClusterIPs,
			fmt.Sprintf("failed to allocate IP %s: %s", asked, refusal))}, nil
	}
	spec.ClusterIP = spec.ClusterIPs[0]
	return nil, nil
}

func (a *API) drawAddress(r netip.Prefix, open func(claim) bool) (netip.Addr, bool) {
	const mostBits = 24 // more than any cluster has Services
	size := 1<<min(r.Addr().BitLen()-r.Bits(), mostBits) - 2
	offset, found := a.pick(size, min(max(16, size/16), 256), func(n int) bool { return open(addressClaim(addressAt(r, n))) })
	return addressAt(r, offset), found
}

package proxy

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/proa-project/proa/internal/network"
)

// slice takes endpoints as an address and then any of: unready, draining, gone, here, or hints such as for=ZONE,NODE.
func slice(portName string, port int32, endpoints ...string) *discoveryv1.EndpointSlice {
	s := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, Ports: []discoveryv1.EndpointPort{{Name: &portName, Port: &port}}}
	for _, text := range endpoints {
		address, state, _ := strings.Cut(text, " ")
		endpoint := discoveryv1.Endpoint{Addresses: []string{address}}
		if state == "here" {
			endpoint.NodeName = new("node")
		} else if hints, hinted := strings.CutPrefix(state, "for="); hinted {
			zone, node, _ := strings.Cut(hints, ",")
			if endpoint.Hints = (&discoveryv1.EndpointHints{ForZones: []discoveryv1.ForZone{{Name: zone}}}); node != "" {
				endpoint.Hints.ForNodes = []discoveryv1.ForNode{{Name: node}}
			}
		} else if state != "" {
			endpoint.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(state == "draining"), Terminating: new(state != "unready")}
		}
		s.Endpoints = append(s.Endpoints, endpoint)
	}
	return s
}

func TestResolve(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	here := Place{Node: "node", zone: "east", Addresses: own, Gateways: own, Simulated: netip.MustParsePrefix("100.64.0.0/10").Contains}
	here.DNS = netip.MustParseAddrPort("10.244.7.1:10553")
	type slices = []*discoveryv1.EndpointSlice
	one := slices{slice("http", 1, "10.0.0.1")}
	for name, c := range map[string]struct {
		change func(*corev1.Service)
		slices slices
		want   string
	}{
		"no slices":         {want: "[]"},
		"sorted, each once": {slices: slices{slice("http", 1, "10.0.0.2", "10.0.0.1"), one[0]}, want: "[10.0.0.1:1 10.0.0.2:1]"},
		"a number per Pod":  {slices: slices{one[0], slice("http", 2, "10.0.0.2")}, want: "[10.0.0.1:1 10.0.0.2:2]"},
		"another port":      {slices: slices{slice("admin", 1, "10.0.0.1")}, want: "[]"},
		"no such port":      {slices: slices{slice("http", 65537, "10.0.0.1")}, want: "[]"},
		"ready first":       {slices: slices{slice("http", 1, "10.0.0.1", "10.0.0.2 draining", "10.0.0.3 unready")}, want: "[10.0.0.1:1]"},
		"then draining":     {slices: slices{slice("http", 1, "10.0.0.1 gone", "10.0.0.2 draining", "10.0.0.3 unready")}, want: "[10.0.0.2:1]"},
		"simulated":         {slices: slices{slice("http", 1, "100.64.0.2", "10.0.0.1")}, want: "[10.0.0.1:1]"},
		"same zone":         {slices: slices{slice("http", 1, "10.0.0.1 for=west", "10.0.0.2 for=east", "10.0.0.3 draining")}, want: "[10.0.0.2:1]"},
		"same node":         {slices: slices{slice("http", 1, "10.0.0.1 for=east,other", "10.0.0.2 for=east,node")}, want: "[10.0.0.2:1]"},
		"else zone":         {slices: slices{slice("http", 1, "10.0.0.1 for=east,other", "10.0.0.2 for=west,far")}, want: "[10.0.0.1:1]"},
		"else any":          {slices: slices{slice("http", 1, "10.0.0.1 for=west", "10.0.0.2 for=north")}, want: "[10.0.0.1:1 10.0.0.2:1]"},
		"half hinted":       {slices: slices{slice("http", 1, "10.0.0.1 for=east", "10.0.0.2")}, want: "[10.0.0.1:1 10.0.0.2:1]"},
		"IPv6":              {slices: slices{slice("http", 1, "fd00::1")}, want: "[]"},
		"headless":          {func(s *corev1.Service) { s.Spec.ClusterIPs = []string{"None"} }, one, "absent"},
		"another proxy's":   {func(s *corev1.Service) { s.Labels = map[string]string{otherProxyLabel: "x"} }, one, "absent"},
		"kube-dns":          {func(s *corev1.Service) { s.Namespace, s.Name = "kube-system", "kube-dns" }, one, "[10.244.7.1:10553]"},
		"its namesake":      {func(s *corev1.Service) { s.Namespace, s.Name = "default", "kube-dns" }, one, "[10.0.0.1:1]"},
		"local": {
			func(s *corev1.Service) { s.Spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal) },
			slices{slice("http", 1, "10.0.0.1", "10.0.0.2 here")}, "[10.0.0.2:1]",
		},
	} {
		service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIPs: []string{"10.96.0.5"}, Ports: []corev1.ServicePort{{Name: "http", Protocol: "TCP", Port: 80}}}}
		if c.change != nil {
			c.change(service)
		}
		got := "absent"
		if all := here.resolve(service, c.slices); len(all) > 0 {
			got = fmt.Sprint(all[network.Frontend{Protocol: "TCP", Address: netip.MustParseAddrPort("10.96.0.5:80")}].Endpoints)
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestWithoutAServerOfItsOwnAHostFollowsKubeDNSsEndpoints(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("192.0.2.1")}
	service := &corev1.Service{Spec: corev1.ServiceSpec{ClusterIPs: []string{"10.96.0.10"}, Ports: []corev1.ServicePort{{Name: "dns", Protocol: "TCP", Port: 53}}}}
	service.Namespace, service.Name = "kube-system", "kube-dns"
	all := Place{Addresses: own, Gateways: own}.resolve(service, []*discoveryv1.EndpointSlice{slice("dns", 53, "10.0.0.1")})
	if got := fmt.Sprint(all[network.Frontend{Protocol: "TCP", Address: netip.MustParseAddrPort("10.96.0.10:53")}].Endpoints); got != "[10.0.0.1:53]" {
		t.Error(got)
	}
}

func TestSourceRangesComeFromTheFieldOrElseTheAnnotation(t *testing.T) {
	service, own := &corev1.Service{}, netip.MustParseAddr("192.0.2.1")
	service.Annotations = map[string]string{corev1.AnnotationLoadBalancerSourceRangesKey: "10.0.0.0/8, fd00::/8, 10.1.0.0/16"}
	annotated := fmt.Sprint(sources(own, service))
	service.Spec.LoadBalancerSourceRanges = []string{" 192.0.2.0/24"}
	if got := annotated + fmt.Sprint(sources(own, service)); got != "[10.0.0.0/8 10.1.0.0/16][192.0.2.0/24]" {
		t.Error(got)
	}
}

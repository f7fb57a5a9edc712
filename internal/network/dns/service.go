package dns

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/builtin"
)

// Service returns the component that keeps the kube-dns Service, of which a cluster needs one.
// Its endpoint serves the nodes that have no server of their own, or another proxy than Proa's.
func Service(clusterIP netip.Addr, endpoint netip.AddrPort) loop.Component {
	return builtin.Component(builtin.Service{
		Key:       network.DNSService,
		Labels:    map[string]string{"k8s-app": "kube-dns", "kubernetes.io/cluster-service": "true"},
		ClusterIP: clusterIP, Endpoint: endpoint,
		Ports: []builtin.Port{
			{Name: "dns", Protocol: corev1.ProtocolUDP, Number: 53},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Number: 53},
		},
	})
}

package cluster

import (
	"encoding/binary"
	"net/netip"
	"runtime"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/endpoint"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/runtime/sim"
)

// Simulated nodes and their Pods take addresses from ranges of their own, so that thousands
// fit and none can be mistaken for a real one.
var (
	simNodeRange = netip.MustParsePrefix("198.18.0.0/16")
	simPodRange  = netip.MustParsePrefix("100.64.0.0/10")
)

// Simulated reports whether an address is that of a simulated node or Pod.
func Simulated(address netip.Addr) bool {
	return simNodeRange.Contains(address) || simPodRange.Contains(address)
}

// MaxSimNodes is as many as simPodRange has room for.
const MaxSimNodes = 1<<14 - 1

// SimulatedLabel marks the nodes on which no process runs.
const SimulatedLabel = "sim.proa/node"

// AddNode starts a node's agent in this process.
func (c *Cluster) AddNode(config node.Config) {
	config.DNS.Server, config.DNS.Domain = DNSAddress, Domain
	connected := c.Client(auth.Node(config.Name), "kubelet")
	c.nodes.Store(config.Name, &endpoint.Handler{Node: config.Name, Cluster: connected, Runtime: config.Runtime})
	c.Loop.Run("node/"+config.Name, connected, node.Agent(config))
}

// AddSimNodes starts simulated nodes named sim-1 to sim-N, and returns their names.
func (c *Cluster) AddSimNodes(n int) []string {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("8"),
		corev1.ResourceMemory:           resource.MustParse("32Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Gi"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	names := make([]string, n)
	for i := range names {
		names[i] = "sim-" + strconv.Itoa(i+1)
		podRange := netip.PrefixFrom(offset(simPodRange, (i+1)<<8), 24)
		simulated := sim.New(c.Loop, podRange)
		c.AddNode(node.Config{
			Name: names[i], Labels: map[string]string{SimulatedLabel: "true"},
			Address: offset(simNodeRange, i+1), PodRange: podRange, Capacity: capacity,
			Info:    corev1.NodeSystemInfo{OperatingSystem: "linux", Architecture: runtime.GOARCH, OSImage: "Simulated"},
			Runtime: simulated, Prober: simulated, Volumes: volume.Nowhere{},
		})
	}
	return names
}

func offset(within netip.Prefix, n int) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(within.Addr().AsSlice())+uint32(n))))
}

package hostnode

import (
	"net"
	"net/netip"

	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/network/netflags"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
)

// Options describe the real nodes that a control plane runs on its own machine.
type Options struct {
	netflags.Cluster
	// Settings were read from KubeletConfig, if that is set.
	Settings      *kubeletconfig.Settings
	KubeletConfig string
	// Nodes is how many. One alone runs in this process, and more each in a process and namespaces of its own.
	Nodes int
	// Pools are those that add real nodes.
	Pools []nodepool.Pool
	// Port is the API's.
	Port uint16
}

// Shares returns the most nodes that the machine may come to run.
func (o Options) Shares() int {
	n := o.Nodes
	for _, pool := range o.Pools {
		n += pool.Max
	}
	return n
}

// Address returns the address that was given, else the source address of the default route, else
// the zero value.
func Address(given netip.Addr) netip.Addr {
	if given.IsValid() {
		return given
	}
	return sourceTo("203.0.113.1:9")
}

// sourceTo sends nothing, as that is how connecting a UDP socket works.
func sourceTo(somewhere string) netip.Addr {
	connection, err := net.Dial("udp", somewhere)
	if err != nil {
		return netip.Addr{}
	}
	defer func() { _ = connection.Close() }()
	if source := connection.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(); source.IsGlobalUnicast() {
		return source
	}
	return netip.Addr{}
}

// Joining describes a node whose control plane is in another process.
type Joining struct {
	netflags.Machine
	Settings *kubeletconfig.Settings
	// Server, Token and Name are needed only until it has joined. Name is the host's by default.
	Server, Token, Name string
}

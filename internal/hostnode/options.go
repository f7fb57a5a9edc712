package hostnode

import (
	"net/netip"

	"github.com/proa-project/proa/internal/node/kubeletconfig"
)

// Options describe the real nodes that a control plane runs on its own machine.
type Options struct {
	Machine
	// Nodes is how many. One runs in this process, and more each in a process and namespaces of its own.
	Nodes int
	// Port is the API's.
	Port uint16
	// Joinable lets other machines join. Overlay is then "auto", "routes" or "vxlan".
	Joinable bool
	Overlay  string
	// Exposed opens node ports and load balancers to other machines.
	Exposed bool
}

// Machine is what each machine of a cluster is told for itself.
type Machine struct {
	Settings *kubeletconfig.Settings
	// Address is the zero value for that of the default route.
	Address netip.Addr
	// CNIDir, if set, holds a CNI configuration to use, whose plugins are in CNIBinDir.
	CNIDir, CNIBinDir string
}

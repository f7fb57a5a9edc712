package hostnode

import (
	"net/netip"
	"slices"

	"github.com/proa-project/proa/internal/simulator"

	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/proxy"
)

// realEndpoints keeps simulated Pods out of the kernel's Services. A connection to one
// would follow the default route, to whoever really has that address.
type realEndpoints struct{ kernel proxy.Kernel }

func (r realEndpoints) ReplaceServices(all network.Services) error {
	return r.kernel.ReplaceServices(withoutSimulated(all))
}

func (r realEndpoints) UpdateServices(changed network.Services) error {
	return r.kernel.UpdateServices(withoutSimulated(changed))
}

func withoutSimulated(services network.Services) network.Services {
	kept := make(network.Services, len(services))
	for frontend, endpoints := range services {
		kept[frontend] = slices.DeleteFunc(slices.Clone(endpoints), func(e netip.AddrPort) bool { return simulator.Owns(e.Addr()) })
	}
	return kept
}

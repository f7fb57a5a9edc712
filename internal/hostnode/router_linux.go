package hostnode

import (
	"github.com/proa-project/proa/internal/cluster"
)

// startRouter serves Ingresses and Gateways at the gateway address.
func (h *Host) startRouter() error {
	if !h.cluster.Enabled(cluster.Router) {
		return nil
	}
	return nil
}

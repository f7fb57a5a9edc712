package runtime

import (
	"context"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"
)

// Network joins the network namespaces of Pods to the cluster's network. Its methods may
// be called from any goroutine.
type Network interface {
	// Connect gives the namespace bound at path its loopback, an address and its routes.
	Connect(ctx context.Context, pod PodName, path string) ([]netip.Addr, error)
	// Disconnect undoes Connect, even one cut short, and succeeds if there is nothing to undo.
	Disconnect(ctx context.Context, pod types.UID) error
}

// PodName tells a Network which Pod it links.
type PodName struct {
	UID             types.UID
	Namespace, Name string
}

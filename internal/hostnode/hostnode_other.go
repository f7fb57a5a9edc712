//go:build !linux

package hostnode

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/proa-project/proa/internal/node/kubeletconfig"

	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
)

var errNotLinux = errors.New("real nodes need Linux: use --sim-nodes")

// Node cannot be had off Linux.
type Node struct{}

// Check fails.
func Check(string) error { return errNotLinux }

// Start fails.
func Start(*cluster.Cluster, *datadir.Dir, *kubeletconfig.Settings) (*Node, error) {
	return nil, errNotLinux
}

// ServeAPI fails.
func (*Node) ServeAPI(uint16) (netip.AddrPort, error) { return netip.AddrPort{}, errNotLinux }

// Close has nothing to do.
func (*Node) Close() error { return nil }

// Shutdown has nothing to do.
func Shutdown(context.Context, *datadir.Dir, *slog.Logger) error { return nil }

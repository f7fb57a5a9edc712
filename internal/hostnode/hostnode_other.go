//go:build !linux

package hostnode

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"

	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/datadir"
)

var errNotLinux = errors.New("real nodes need Linux: use --sim-nodes")

// Host cannot be had off Linux.
type Host struct {
	Nodes   []string
	Machine nodepool.Machine
}

// Remote cannot be had off Linux.
type Remote struct{ Name, Server string }

// Check fails.
func Check(string) error { return errNotLinux }

// Start fails.
func Start(context.Context, *cluster.Cluster, *datadir.Dir, Options) (*Host, error) {
	return nil, errNotLinux
}

// Join fails.
func Join(context.Context, *datadir.Dir, Joining, *slog.Logger) (*Remote, error) {
	return nil, errNotLinux
}

// API returns nowhere.
func (*Host) API() netip.AddrPort { return netip.AddrPort{} }

// Leave has nothing to do.
func (*Host) Leave() {}

// Close has nothing to do.
func (*Host) Close() error { return nil }

// Close has nothing to do.
func (*Remote) Close() error { return nil }

// Shutdown has nothing to do.
func Shutdown(context.Context, *datadir.Dir, *slog.Logger) error { return nil }

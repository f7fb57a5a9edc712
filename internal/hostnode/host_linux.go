package hostnode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/loop"
)

// Host is what a control plane runs on its machine: real nodes, and the servers that Pods use.
type Host struct {
	cluster *cluster.Cluster
	options Options
	// gateway is an address of this machine that all Pods reach, and nothing outside the cluster.
	gateway netip.Addr
	// keepSocket holds a socket open while Proa is away, where a supervisor can.
	keepSocket func(name string, open func() (*os.File, error)) (*os.File, error)
	opened     closers

	// Nodes names the nodes.
	Nodes []string
}

// networkUser is who reads Services, Nodes and policies for a node's kernel.
var networkUser = &auth.User{Name: "proa:node-network"}

func planeOf(c *cluster.Cluster) *plane {
	return &plane{
		Log: c.Log, Now: c.Loop.Now, Plan: c.Plan, Enabled: c.Enabled, AddNode: c.AddNode,
		Run: func(name string, component loop.Component) { c.Run(name, networkUser, "kube-proxy", component) },
	}
}

// Start adds real nodes to a cluster, adopting the Pods that earlier ones left running.
func Start(ctx context.Context, c *cluster.Cluster, dir *datadir.Dir, options Options) (*Host, error) {
	first := !exists(dir.Path(datadir.Runtime)) && !exists(dir.Path(datadir.Nodes))
	h := &Host{cluster: c, options: options}
	if err := h.start(ctx, dir); err != nil {
		_ = h.Close() // the first error is the one to tell
		if first {
			_ = Shutdown(context.WithoutCancel(ctx), dir, c.Log) // likewise
		}
		return nil, err
	}
	return h, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func (h *Host) start(_ context.Context, dir *datadir.Dir) error {
	o := h.options
	place := placement{address: o.Address, overlay: o.Overlay, exposed: o.Exposed || o.Joinable, cniDir: o.CNIDir, cniBinDir: o.CNIBinDir}
	if o.Joinable {
		place.site = machine
	}
	n := &Node{cluster: planeOf(h.cluster), settings: o.Settings, shared: dir}
	err := n.start(dir, place, 1)
	if h.opened = n.opened; err != nil {
		return err
	}
	h.gateway, h.keepSocket, h.Nodes = n.network.Gateway(), n.runtime.KeepSocket, []string{dir.NodeName}
	return h.serve()
}

func (h *Host) serve() error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(h.API()))
	if err != nil {
		return fmt.Errorf("%w: choose another port with --port", err)
	}
	h.cluster.Serve(listener)
	if err := h.startDNS(); err != nil {
		return err
	}
	return h.startRouter()
}

// API returns where Pods reach the API.
func (h *Host) API() netip.AddrPort { return netip.AddrPortFrom(h.gateway, h.options.Port) }

// Close leaves the Pods running. The cluster must be closed first.
func (h *Host) Close() error { return h.opened.Close() }

// Shutdown stops the Pods of the nodes in a directory, which are not running, and undoes all that
// they did to the host. Pods get their grace period, or until ctx ends.
func Shutdown(ctx context.Context, dir *datadir.Dir, log *slog.Logger) error {
	return stopNode(ctx, dir, log)
}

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
	"slices"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/router"
	"github.com/proa-project/proa/internal/node/disks"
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
	stopSpokes func()

	// Nodes names the nodes.
	Nodes []string
	// Machine adds and removes those of the pools.
	Machine nodepool.Machine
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
	h := &Host{cluster: c, options: options, stopSpokes: func() {}}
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

func (h *Host) start(ctx context.Context, dir *datadir.Dir) error {
	o := h.options
	if h.Nodes = []string{dir.NodeName}; o.Shares() > 1 {
		h.Nodes = nil
		for i := range o.Nodes {
			h.Nodes = append(h.Nodes, fmt.Sprint("node-", i+1))
		}
		for _, name := range dir.NodeNames() {
			if slices.ContainsFunc(o.Pools, func(pool nodepool.Pool) bool { return pool.Names(name) }) {
				h.Nodes = append(h.Nodes, name)
			}
		}
	}
	if err := h.retire(ctx, dir); err != nil {
		return err
	}
	for part, manager := range map[string]string{cluster.DNS: dnsManager, cluster.Router: router.Name} {
		if !h.cluster.Enabled(part) {
			if err := h.cluster.RemoveLeftovers(ctx, manager); err != nil {
				return err
			}
		}
	}
	if o.Shares() > 1 {
		return h.startHub(ctx, dir)
	}
	place := placement{address: o.Address, overlay: o.Overlay, exposed: o.Exposed, cniDir: o.CNIDir, cniBinDir: o.CNIBinDir}
	if o.Joinable {
		place.site = machine
	}
	n := &Node{cluster: planeOf(h.cluster), settings: o.Settings, shared: dir}
	amongPeers := o.Joinable && h.cluster.Peer != nil
	var err error
	if amongPeers {
		err = h.startAmongPeers(ctx, dir, n, place)
	} else {
		err = n.start(dir, place, 1)
		h.opened = n.opened
	}
	if err != nil {
		return err
	}
	h.gateway, h.keepSocket = n.network.Gateways()[0], n.runtime.KeepSocket
	if err := h.serve(); err != nil || !o.Joinable || amongPeers {
		return err
	}
	return h.cluster.AdmitNodes(ctx, o.Overlay, true, RangeTaken)
}

// retire shuts down the nodes that an earlier start ran and this one does not, and deletes their Nodes.
func (h *Host) retire(ctx context.Context, dir *datadir.Dir) error {
	log, kept := h.cluster.Log, h.Nodes
	if h.options.Shares() == 1 {
		kept = nil
	}
	surplus, err := stopSpokes(ctx, dir, kept)
	if err != nil {
		return err
	}
	// A hub and a node would give their links the same names, so a directory tells which it has had last.
	records := dir.Path(datadir.Hub)
	if h.options.Shares() == 1 {
		err = stopHub(dir, log)
	} else if records = dir.Path(datadir.Network); exists(records) {
		surplus, err = append(surplus, dir.NodeName), stopNode(ctx, dir, log)
	}
	if err == nil {
		err = h.cluster.RetireNodes(ctx, surplus...)
	}
	if err != nil {
		return err
	}
	for _, name := range surplus {
		err = errors.Join(err, os.RemoveAll(dir.Node(name).Root))
	}
	return errors.Join(err, os.RemoveAll(records))
}

func stopHub(dir *datadir.Dir, log *slog.Logger) error {
	if !exists(dir.Path(datadir.Hub)) {
		return nil
	}
	return removeHub(dir, log)
}

func (h *Host) serve() error {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(h.API()))
	if err != nil {
		return fmt.Errorf("%w: choose another port with --port", err)
	}
	h.cluster.Serve(listener)
	h.startRouter()
	h.startDNS()
	return nil
}

// API returns where Pods reach the API.
func (h *Host) API() netip.AddrPort { return netip.AddrPortFrom(h.gateway, h.options.Port) }

// Leave ends the nodes' processes, which is best done while the API still answers them.
func (h *Host) Leave() { h.stopSpokes() }

// Close leaves the Pods running. The cluster must be closed first.
func (h *Host) Close() error {
	h.Leave()
	return h.opened.Close()
}

// Shutdown stops the Pods of the nodes in a directory, which are not running, and undoes all that
// they did to the host. Pods get their grace period, or until ctx ends.
func Shutdown(ctx context.Context, dir *datadir.Dir, log *slog.Logger) error {
	_, err := stopSpokes(ctx, dir, nil)
	return errors.Join(err, stopHub(dir, log), stopNode(ctx, dir, log), (&disks.Store{Dir: dir.Path(datadir.Disks)}).Detach())
}

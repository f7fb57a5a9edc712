package hostnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/dns"
	"github.com/proa-project/proa/internal/network/proxy"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/probe"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/runtime/image"
	"github.com/proa-project/proa/internal/runtime/oci"
)

// Node is a running real node.
type Node struct {
	cluster *cluster.Cluster
	network *network.Host
	runtime *oci.Runtime
	opened  []io.Closer
}

// Check says, in one line, what keeps this machine from being a node.
func Check() error { return oci.Check() }

func networkConfig(dir *datadir.Dir, log *slog.Logger) network.Config {
	return network.Config{
		Dir: dir.Path(datadir.Network), ID: dir.ID, Log: log,
		PodRange: cluster.PodRange, ServiceRange: cluster.ServiceRange, DNSAddress: cluster.DNSAddress,
	}
}

// Start adds the node to a cluster, adopting the Pods that an earlier one left running.
func Start(c *cluster.Cluster, dir *datadir.Dir) (*Node, error) {
	_, err := os.Stat(dir.Path(datadir.Runtime))
	first := errors.Is(err, fs.ErrNotExist)
	n := &Node{cluster: c}
	if err := n.start(dir); err != nil {
		_ = n.Close() // the first error is the one to tell
		if first {
			_ = Shutdown(context.Background(), dir, c.Log) // likewise
		}
		return nil, err
	}
	return n, nil
}

// start runs no component until nothing more can fail.
func (n *Node) start(dir *datadir.Dir) error {
	c := n.cluster
	images, err := image.Open(dir.Path(datadir.Images), dir.Path("certs.d"), "/etc/containerd/certs.d")
	if err != nil {
		return err
	}
	room, err := capacity(dir.Root)
	if err != nil {
		return err
	}
	if n.network, err = network.Open(networkConfig(dir, c.Log)); err != nil {
		return err
	}
	n.opened = append(n.opened, n.network)
	if n.runtime, err = oci.New(oci.Config{Dir: dir.Path(datadir.Runtime), ID: dir.ID, Images: images, Network: n.network, Log: c.Log}); err != nil {
		return err
	}
	n.opened = append(n.opened, n.runtime)

	if c.Enabled(cluster.DNS) {
		if err := n.startDNS(); err != nil {
			return err
		}
	}
	if c.Enabled(cluster.Proxy) {
		c.Run("proxy", &auth.User{Name: "system:kube-proxy"}, "kube-proxy", proxy.Component(realEndpoints{n.network}, dir.NodeName))
	}
	c.AddNode(node.Config{
		Name: dir.NodeName, Address: hostAddress(n.network.Gateway()), PodRange: n.network.NodeRange(),
		Capacity: room, Info: systemInfo(), DNS: hostDNS(),
		Runtime: n.runtime, Prober: probe.Prober{Runtime: n.runtime}, Volumes: volume.Host{Dir: dir.Path(datadir.Volumes)},
	})
	return nil
}

func (n *Node) startDNS() error {
	upstreams, err := dns.Upstreams("/etc/resolv.conf")
	if err != nil {
		n.cluster.Log.Warn("Pods can resolve only the cluster's own names", "error", err)
	}
	server, err := dns.Listen(dns.Config{
		Listen: netip.AddrPortFrom(n.network.Gateway(), dns.Port), ClusterIP: cluster.DNSAddress, Domain: cluster.Domain,
		Private: []netip.Prefix{cluster.PodRange, cluster.ServiceRange}, Upstreams: upstreams,
		Keep: n.runtime.KeepSocket, Log: n.cluster.Log,
	})
	if err != nil {
		return err
	}
	n.opened = append(n.opened, server)
	n.cluster.Run("dns", auth.Controller("dns"), "proa-dns", server.Component)
	return nil
}

// ServeAPI makes the API answer where this node's Pods can reach it, and returns that address.
func (n *Node) ServeAPI(port uint16) (netip.AddrPort, error) {
	address := netip.AddrPortFrom(n.network.Gateway(), port)
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return address, fmt.Errorf("%w: choose another port with --port", err)
	}
	n.cluster.Serve(listener)
	return address, nil
}

// Close leaves the Pods running. The cluster must be closed first.
func (n *Node) Close() (err error) {
	for _, part := range slices.Backward(n.opened) {
		err = errors.Join(err, part.Close())
	}
	return err
}

// Shutdown stops the Pods of a node that is not running, and undoes all that it did to the
// host. Pods get their grace period, or until ctx ends.
func Shutdown(ctx context.Context, dir *datadir.Dir, log *slog.Logger) error {
	if _, err := os.Stat(dir.Path(datadir.Network)); errors.Is(err, fs.ErrNotExist) {
		return nil // there never was a real node
	}
	return errors.Join(
		oci.Shutdown(ctx, oci.Config{Dir: dir.Path(datadir.Runtime), ID: dir.ID, Network: doomedNetwork{}, Log: log}),
		volume.Host{Dir: dir.Path(datadir.Volumes)}.Unmount(),
		network.Remove(networkConfig(dir, log)),
	)
}

// doomedNetwork stands for a network that is about to be removed whole.
type doomedNetwork struct{}

func (doomedNetwork) Connect(context.Context, types.UID, string) ([]netip.Addr, error) {
	return nil, errors.New("the node is shutting down")
}

func (doomedNetwork) Disconnect(context.Context, types.UID) error { return nil }

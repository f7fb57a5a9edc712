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
	"path/filepath"
	"slices"

	"github.com/proa-project/proa/internal/node/images"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/node/static"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/dns"
	"github.com/proa-project/proa/internal/network/proxy"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/probe"
	"github.com/proa-project/proa/internal/node/volume"
)

// Node is a running real node.
type Node struct {
	cluster  *cluster.Cluster
	network  *network.Host
	runtime  engine
	settings *kubeletconfig.Settings
	opened   []io.Closer
}

func networkConfig(dir *datadir.Dir, log *slog.Logger) network.Config {
	return network.Config{
		Dir: dir.Path(datadir.Network), ID: dir.ID, Log: log,
		PodRange: cluster.PodRange, ServiceRange: cluster.ServiceRange, DNSAddress: cluster.DNSAddress,
	}
}

// Start adds the node to a cluster, adopting the Pods that an earlier one left running.
func Start(c *cluster.Cluster, dir *datadir.Dir, settings *kubeletconfig.Settings) (*Node, error) {
	_, err := os.Stat(dir.Path(datadir.Runtime))
	first := errors.Is(err, fs.ErrNotExist)
	n := &Node{cluster: c, settings: settings}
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
	config := node.Config{Name: dir.NodeName, Info: systemInfo(), DNS: hostDNS(n.settings.ResolvConf), Settings: n.settings}
	err := measure(&config, dir.Root)
	if err != nil {
		return err
	}
	if n.network, err = network.Open(networkConfig(dir, c.Log)); err != nil {
		return err
	}
	n.opened = append(n.opened, n.network)
	if n.runtime, err = n.openRuntime(dir, enforced(n.settings, config.Capacity)); err != nil {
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
	config.Address, config.PodRange = hostAddress(n.network.Gateway()), n.network.NodeRange()
	config.Runtime, config.Prober, config.Volumes = n.runtime, probe.Prober{Runtime: n.runtime}, volume.Host{Dir: dir.Path(datadir.Volumes)}
	config.Images = &images.Keeper{
		Runtime: n.runtime, Dir: dir.Path(datadir.Pulls), CredentialFiles: credentialFiles(dir), Policy: n.settings.Images, Now: c.Loop.Now,
	}
	if path := n.settings.StaticPodPath; path != "" {
		source := &static.Source{Path: path, Node: dir.NodeName, Log: c.Log}
		config.Static, n.opened = source, append(n.opened, source)
	}
	if delay := n.settings.ShutdownDelay(); delay > 0 {
		if held, err := holdShutdown(delay, c.Log); err != nil {
			c.Log.Warn("Pods will get no grace period when the machine shuts down", "error", err)
		} else {
			config.Power, n.opened = held, append(n.opened, held)
		}
	}
	c.AddNode(config)
	return nil
}

func credentialFiles(dir *datadir.Dir) []string {
	files := []string{dir.Path("config.json")}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".docker", "config.json"))
	}
	return files
}

func (n *Node) startDNS() error {
	upstreams, err := dns.Upstreams(n.settings.ResolvConf)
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
		shutDownRuntime(ctx, dir, log),
		volume.Host{Dir: dir.Path(datadir.Volumes)}.Unmount(),
		network.Remove(networkConfig(dir, log)),
	)
}

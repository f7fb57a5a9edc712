// Package proa runs a Kubernetes cluster inside a Go program. A process may run many.
package proa

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/hostnode"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/network/netflags"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/nodeapi"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/store/etcd"
)

// Cluster is a running cluster.
type Cluster struct {
	address netip.AddrPort
	keys    datadir.Keys
	admin   *auth.Credential
	// stopRenewing ends the upkeep of the kubeconfig file.
	stopRenewing func()

	dir    *datadir.Dir
	unlock func()
	log    *slog.Logger
	parts  *cluster.Cluster
	host   *hostnode.Host
	ranges addressing.Plan
	// etcd is nil unless the cluster is kept there.
	etcd *etcd.Backend

	closing sync.Once
}

// Start returns once the API answers and every node is Ready. ctx limits only that wait.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	c := &Cluster{unlock: func() {}, stopRenewing: func() {}, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler))}
	if err := c.start(ctx, options); err != nil {
		_ = c.Close() // the first error is the one to tell
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, options Options) error {
	network, err := netflags.Parse(options.NetworkFlags)
	if err != nil {
		return err
	}
	shared, err := kubeletconfig.FromFlag(options.KubeletConfig, c.log)
	if err != nil {
		return err
	}
	pools, err := options.pools()
	if err != nil {
		return err
	}
	if shared != nil && options.simulates() && len(shared.NotSimulated()) > 0 {
		c.log.Warn("Simulated nodes do not act on some fields of the kubelet's configuration: their groups take pods= and taint=", "fields", strings.Join(shared.NotSimulated(), ", "))
	}
	host, err := options.host(network, shared, pools)
	if err != nil {
		return err
	}
	storage, err := settings.ParseStorage(options.StorageFlags)
	if err != nil {
		return err
	}
	if storage.Token != "" && host.Nodes > 0 && !host.Joinable {
		return errors.New("servers with real nodes must reach each other's Pods: start each with `proa server`")
	}
	config := cluster.Config{NodeSettings: shared, Hosts: network.Names}
	if config.Settings, err = settings.Parse(options.APIServerFlags); err != nil {
		return err
	}
	if options.DataDir != "" {
		if err := c.takeDir(options.DataDir, options.NodeName); err != nil {
			return err
		}
	}
	listener, err := listen(netip.AddrFrom4([4]byte{127, 0, 0, 1}), options.Port)
	if err != nil {
		return err
	}
	c.address = listener.Addr().(*net.TCPAddr).AddrPort()
	if c.parts, err = c.startControlPlane(ctx, options, storage, network, host, config); err != nil {
		return errors.Join(err, listener.Close())
	}
	if c.parts.Serve(listener); host.Exposed {
		if listener, err = listen(host.Address, int(c.address.Port())); err != nil {
			return err
		}
		c.parts.Serve(listener)
	}

	if err := c.scheduleSnapshots(storage.Snapshots); err != nil {
		return err
	}
	nodes, err := c.parts.KeepSimNodes(ctx, options.groups())
	if err != nil {
		return err
	}
	realNodes, err := c.startHost(ctx, host)
	if err != nil {
		return err
	}
	pooled, err := c.parts.ScaleNodes(ctx, pools, cmp.Or(c.host, &hostnode.Host{}).Machine)
	if err != nil {
		return err
	}
	if c.dir != nil && !options.InMemory {
		if err := c.recordPlan(ctx); err != nil {
			return err
		}
	}
	if c.dir != nil {
		if err := c.keepKubeconfig(); err != nil {
			return err
		}
	}
	// A pool that fails tells of that itself, and is no reason not to start.
	const poolPatience = 30 * time.Second
	patient, cancel := context.WithTimeout(ctx, poolPatience) //nolint:forbidigo // this cluster is on the wall clock
	defer cancel()
	if len(pooled) > 0 && c.parts.AwaitReady(patient, pooled) != nil {
		c.log.Warn("the first nodes of a pool are not Ready yet")
	}
	return c.parts.AwaitReady(ctx, append(nodes, realNodes...))
}

// startHost starts the real nodes, and returns their names.
func (c *Cluster) startHost(ctx context.Context, options hostnode.Options) (nodes []string, err error) {
	var fromPods netip.AddrPort
	if options.Port = c.address.Port(); options.Nodes > 0 {
		if c.host, err = hostnode.Start(ctx, c.parts, c.dir, options); err != nil {
			return nil, err
		}
		if fromPods, nodes = c.host.API(), c.host.Nodes; options.Joinable {
			fromPods = netip.AddrPortFrom(options.Address, options.Port) // others' nodes may have no route to the gateway
		}
	} else if c.dir != nil && (c.etcd == nil || c.dir.Has(datadir.Network) || c.dir.Has(datadir.Nodes)) {
		for _, name := range append(c.dir.NodeNames(), c.dir.NodeName) {
			err = errors.Join(err, c.parts.MarkAbsent(ctx, name))
		}
	}
	c.parts.PublishAPI(fromPods)
	return nodes, err
}

// identify gives the cluster its credentials.
func (c *Cluster) identify() (err error) {
	if c.dir == nil {
		c.keys.Authority, err = auth.NewAuthority()
	} else {
		c.keys, err = c.dir.Keys()
	}
	if err == nil {
		c.admin = c.keys.Authority.ClientCredential("proa-admin", auth.GroupMasters)
		_, err = c.admin.PEM()
	}
	return err
}

func (c *Cluster) takeDir(root, nodeName string) error {
	dir, err := datadir.Create(root)
	if err != nil {
		return err
	}
	if dir.Joined() {
		return fmt.Errorf("%s is that of a node of another cluster: start it with `proa node`, or choose another --data-dir", dir.Root)
	}
	unlock, err := dir.Lock()
	if err != nil {
		return err
	}
	switch c.dir, c.unlock = dir, unlock; {
	case nodeName == "" || nodeName == dir.NodeName:
		return nil
	case dir.Has(datadir.Network):
		return fmt.Errorf("the node of %s is named %s: leave out --node-name, or start afresh after `proa down --purge`", dir.Root, dir.NodeName)
	}
	return dir.Rename(nodeName)
}

func listen(address netip.Addr, port int) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: address.AsSlice(), Port: port})
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("port %d is in use: stop what listens there, or choose another with --port", port)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("--node-ip: %v is not an address of this machine", address)
	case err != nil:
		return nil, fmt.Errorf("%w: choose another port with --port", err)
	}
	return listener, nil
}

func (c *Cluster) startControlPlane(
	ctx context.Context, options Options, storage settings.Storage, network netflags.Cluster, host hostnode.Options, config cluster.Config,
) (_ *cluster.Cluster, err error) {
	if config.Backend, err = c.openStorage(ctx, options, storage); err != nil {
		return nil, err
	}
	if err = c.identify(); err == nil {
		c.ranges, err = c.plan(ctx, network, options)
	}
	if err != nil {
		return nil, errors.Join(err, config.Backend.Close())
	}
	if name, _ := os.Hostname(); host.Exposed {
		config.Hosts = append(config.Hosts, host.Address.String(), strings.ToLower(name))
	}
	config.Exposure = cluster.Exposure{Reserved: []int32{int32(c.address.Port()), nodeapi.Port}, RealNodes: host.Nodes > 0}
	if host.Shares() > 1 {
		config.Exposure.Host = host.Address
	}
	config.Loop, config.Log, config.Plan, config.Peer, config.Charter = loop.NewReal(c.log), c.log, c.ranges, c.peer(storage), c.charter
	config.Authority, config.FrontProxy, config.TokenKey = c.keys.Authority, c.keys.FrontProxy, c.keys.Token
	config.EventTTL, config.Disable, config.Controllers = options.EventTTL, options.Disable, options.Controllers
	return cluster.Start(ctx, config)
}

// RESTConfig returns an administrator's configuration for client-go, without a rate limit.
func (c *Cluster) RESTConfig() *rest.Config {
	admin := c.adminPair()
	return &rest.Config{
		Host:            "https://" + c.address.String(),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.keys.Authority.Certificate, CertData: admin.Certificate, KeyData: admin.Key},
		QPS:             -1,
	}
}

// Close stops the cluster, and leaves the Pods of a real node running for the next Start
// to adopt. After Close or Stop, both do nothing.
func (c *Cluster) Close() error { return c.end(func() error { return nil }) }

// Stop is Close, but stops the Pods too and leaves the host as it was found. Pods get their
// grace period, or until ctx ends. The data stays.
func (c *Cluster) Stop(ctx context.Context) error {
	return c.end(func() error {
		if c.host == nil {
			return nil
		}
		return hostnode.Shutdown(ctx, c.dir, c.log)
	})
}

func (c *Cluster) end(last func() error) (err error) {
	c.closing.Do(func() {
		defer c.unlock()
		if c.stopRenewing(); c.host != nil {
			c.parts.StopScalingNodes()
			c.host.Leave()
		}
		if c.parts != nil {
			err = c.parts.Close()
		}
		if c.host != nil {
			err = errors.Join(err, c.host.Close())
		}
		err = errors.Join(err, last())
	})
	return err
}

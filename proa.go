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

	"github.com/proa-project/proa/internal/node/kubeletconfig"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/simulator"

	"github.com/proa-project/proa/internal/settings"

	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/hostnode"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
)

// Options describe a cluster. The zero value is a control plane in memory, with no nodes.
type Options struct {
	// DataDir is where the cluster keeps its data and writes its kubeconfig. If it is
	// empty, nothing is written anywhere.
	DataDir string
	// InMemory keeps the API's objects in memory even though there is a DataDir.
	InMemory bool
	// Nodes is how many real nodes to run: 0 or 1. A real node needs Linux, root, crun or
	// runc, and a DataDir.
	Nodes int
	// SimNodes is how many simulated nodes of the usual size to run, and SimNodeGroups are more.
	SimNodes      int
	SimNodeGroups []NodeGroup
	// Port is the API's port on 127.0.0.1. Zero takes any that is free.
	Port int
	// Disable names parts to leave out: "controllers", "scheduler", "dns" or "proxy".
	Disable []string
	// Controllers chooses the controllers to run, as in {"*", "-job-controller"}. Nil runs all.
	Controllers []string
	// EventTTL is how long an Event is kept after its last write. Zero means an hour.
	EventTTL time.Duration
	// APIServerFlags are those of kube-apiserver's flags that `proa up` takes, each as
	// "--NAME=VALUE". They set up authentication, authorization, admission, encryption and audit.
	APIServerFlags []string
	// KubeletConfig is the path of a KubeletConfiguration file, for real and simulated nodes alike.
	KubeletConfig string
	// ContainerRuntimeEndpoint, such as "unix:///run/containerd/containerd.sock", has the real
	// node run its Pods there, and not by itself.
	ContainerRuntimeEndpoint string
	// Log receives warnings and errors. Nil discards them.
	Log *slog.Logger
}

// NodeGroup describes simulated nodes that are alike.
type NodeGroup struct {
	// Name begins their names, NAME-1 onward. Empty means "sim".
	Name  string
	Count int
	// Capacity is laid over 8 CPUs, 32Gi of memory, 100Gi of ephemeral storage and 110 Pods.
	Capacity corev1.ResourceList
	// Zones are given to the nodes in turn.
	Zones  []string
	Labels map[string]string
	Taints []corev1.Taint
}

func (o *Options) groups() []simulator.Group {
	groups := []simulator.Group{{Count: o.SimNodes}}
	for _, group := range o.SimNodeGroups {
		groups = append(groups, simulator.Group(group))
	}
	return groups
}

func (o *Options) check() error {
	switch {
	case o.Nodes < 0 || o.Nodes > 1:
		return fmt.Errorf("cannot run %d real nodes: choose 0 or 1", o.Nodes)
	case o.Port < 0 || o.Port > 65535:
		return fmt.Errorf("%d is not a port: choose from 1 to 65535, or 0 for any", o.Port)
	case o.EventTTL < 0:
		return fmt.Errorf("cannot keep Events for %v: choose a time such as 1h", o.EventTTL)
	case o.Nodes == 0 && o.ContainerRuntimeEndpoint != "":
		return errors.New("a container runtime is of no use without a real node")
	case o.Nodes > 0 && o.DataDir == "":
		return errors.New("a real node needs a data directory")
	}
	if _, err := simulator.Nodes(o.groups()); err != nil {
		return err
	}
	return cluster.CheckDisabled(o.Disable)
}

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
	shared, err := c.readKubeletConfig(options.KubeletConfig)
	if err != nil {
		return err
	}
	var own kubeletconfig.Settings
	if options.Nodes > 0 {
		own = *cmp.Or(shared, kubeletconfig.Default())
		own.RuntimeEndpoint = cmp.Or(options.ContainerRuntimeEndpoint, own.RuntimeEndpoint)
		if err := hostnode.Check(own.RuntimeEndpoint); err != nil {
			return err
		}
	}
	if err := c.identify(options.DataDir); err != nil {
		return err
	}
	if options.InMemory && options.Nodes > 0 {
		// The node would take the stored cluster's Pods for deleted, and remove their volumes.
		if _, err := os.Stat(c.dir.Path(datadir.Store)); err == nil {
			return fmt.Errorf("%s holds a stored cluster, whose Pods would lose their volumes: leave out --in-memory, or choose another --data-dir", c.dir.Root)
		}
	}
	listener, err := listen(options.Port)
	if err != nil {
		return err
	}
	c.address = listener.Addr().(*net.TCPAddr).AddrPort()
	if c.parts, err = c.startControlPlane(ctx, options, shared); err != nil {
		return errors.Join(err, listener.Close())
	}
	c.parts.Serve(listener)

	nodes, err := c.parts.KeepSimNodes(ctx, options.groups())
	if err != nil {
		return err
	}
	var fromPods netip.AddrPort
	if options.Nodes > 0 {
		c.host, err = hostnode.Start(ctx, c.parts, c.dir, hostnode.Options{Machine: hostnode.Machine{Settings: &own}, Nodes: options.Nodes, Port: c.address.Port()})
		if err != nil {
			return err
		}
		fromPods, nodes = c.host.API(), append(nodes, c.host.Nodes...)
	} else if c.dir != nil {
		if err := c.parts.MarkAbsent(ctx, c.dir.NodeName); err != nil {
			return err
		}
	}
	c.parts.PublishAPI(fromPods)
	if c.dir != nil {
		if err := c.keepKubeconfig(); err != nil {
			return err
		}
	}
	return c.parts.AwaitReady(ctx, nodes)
}

// readKubeletConfig returns nil for no file.
func (c *Cluster) readKubeletConfig(path string) (*kubeletconfig.Settings, error) {
	if path == "" {
		return nil, nil
	}
	read, ignored, err := kubeletconfig.Read(path)
	if err != nil {
		return nil, fmt.Errorf("--kubelet-config %s: %w", path, err)
	}
	if len(ignored) > 0 {
		c.log.Warn("Proa does not act on some fields of the kubelet's configuration", "fields", strings.Join(ignored, ", "))
	}
	return read, nil
}

// identify takes the data directory, if there is one, and gives the cluster its credentials.
func (c *Cluster) identify(root string) (err error) {
	if root == "" {
		c.keys.Authority, err = auth.NewAuthority()
	} else if err = c.takeDir(root); err == nil {
		c.keys, err = c.dir.Keys()
	}
	if err == nil {
		c.admin = c.keys.Authority.ClientCredential("proa-admin", auth.GroupMasters)
		_, err = c.admin.PEM()
	}
	return err
}

func (c *Cluster) takeDir(root string) error {
	dir, err := datadir.Create(root)
	if err != nil {
		return err
	}
	unlock, err := dir.Lock()
	if err == nil {
		c.dir, c.unlock = dir, unlock
	}
	return err
}

func listen(port int) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("port %d is in use: stop what listens there, or choose another with --port", port)
	case err != nil:
		return nil, fmt.Errorf("%w: choose another port with --port", err)
	}
	return listener, nil
}

func (c *Cluster) startControlPlane(ctx context.Context, options Options, nodes *kubeletconfig.Settings) (*cluster.Cluster, error) {
	chosen, err := settings.Parse(options.APIServerFlags)
	if err != nil {
		return nil, err
	}
	backend := store.Memory()
	if c.dir != nil && !options.InMemory {
		if backend, err = disk.Open(c.dir.Path(datadir.Store)); err != nil {
			return nil, err
		}
	}
	return cluster.Start(ctx, cluster.Config{
		Loop: loop.NewReal(c.log), Backend: backend, Authority: c.keys.Authority, FrontProxy: c.keys.FrontProxy, TokenKey: c.keys.Token,
		Settings: chosen, NodeSettings: nodes, EventTTL: options.EventTTL, Disable: options.Disable, Controllers: options.Controllers, Log: c.log,
	})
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
		c.stopRenewing()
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

package proa

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/hostnode"
	"github.com/proa-project/proa/internal/network/netflags"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/simulator"
)

// Options describe a cluster. The zero value is a control plane in memory, with no nodes.
type Options struct {
	// DataDir is where the cluster keeps its data and writes its kubeconfig. If it is
	// empty, nothing is written anywhere.
	DataDir string
	// InMemory keeps the API's objects in memory even though there is a DataDir.
	InMemory bool
	// Nodes is how many real nodes to run, up to 32. A real node needs Linux, root, crun or
	// runc, and a DataDir. Its helper processes, and with more than one the nodes too, are copies
	// of this program, in which package initializers may run but main does not. End such a cluster
	// with Stop, since Close leaves its Pods running.
	Nodes int
	// SimNodes is how many simulated nodes of the usual size to run, and SimNodeGroups are more.
	SimNodes      int
	SimNodeGroups []NodeGroup
	// NodePools grow when Pods do not fit, and shrink when nodes are little used.
	NodePools []NodePool
	// Port is the API's port on 127.0.0.1, and wherever else NetworkFlags open it. Zero takes any that is free.
	Port int
	// Disable names parts to leave out: "controllers", "scheduler", "dns", "proxy",
	// "network-policy", "load-balancer", "router", "local-storage", "snapshots", "metrics" or
	// "vertical-autoscaler".
	Disable []string
	// Controllers chooses the controllers to run, as in {"*", "-job-controller"}. Nil runs all.
	Controllers []string
	// EventTTL is how long an Event is kept after its last write. Zero means an hour.
	EventTTL time.Duration
	// APIServerFlags are those of kube-apiserver's flags that `proa up` takes, each as
	// "--NAME=VALUE". They set up authentication, authorization, admission, encryption and audit.
	APIServerFlags []string
	// NetworkFlags are those of `proa up` that shape the network, such as "--cluster-cidr=10.8.0.0/16".
	NetworkFlags []string
	// StorageFlags are those of `proa up` for etcd and snapshots, such as "--etcd-servers=https://10.0.0.5:2379".
	StorageFlags []string
	// NodeName names a lone real node, at its first start. Empty means the host's name.
	NodeName string
	// KubeletConfig is the path of a KubeletConfiguration file. Simulated nodes follow it too, but
	// for maxPods, registerWithTaints and staticPodPath.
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
	// Devices are published for ResourceClaims, each as in "gpu.example.com:4:model=a100:memory=80Gi".
	Devices []string
}

// NodePool describes nodes that come and go with the requests of Pods. They are simulated,
// unless Real or Command is set.
type NodePool struct {
	// NodeGroup describes the nodes. Its Count is the fewest, and an empty Name means "pool".
	NodeGroup
	Max int
	// Boot is how long a simulated node takes to appear.
	Boot time.Duration
	// Linger is how long a node stays when it is not needed. Zero means ten minutes.
	Linger time.Duration
	// Real runs the nodes on this machine, beside those of Nodes. Each has an equal share of it.
	Real bool
	// Command is a program that makes machines, run as `Command add NODE` and `Command remove NODE`.
	Command string
}

func (o *Options) pools() ([]nodepool.Pool, error) {
	var pools []nodepool.Pool
	for _, p := range o.NodePools {
		if _, err := exec.LookPath(p.Command); p.Command != "" && err != nil {
			return nil, fmt.Errorf("the command of a node pool: %w", err)
		}
		pools = append(pools, nodepool.Pool{Group: simulator.Group(p.NodeGroup), Max: p.Max, Boot: p.Boot, Linger: p.Linger, Real: p.Real, Command: p.Command})
	}
	return pools, nodepool.Check(pools, o.groups())
}

func (o *Options) groups() []simulator.Group {
	groups := []simulator.Group{{Count: o.SimNodes}}
	for _, group := range o.SimNodeGroups {
		groups = append(groups, simulator.Group(group))
	}
	return groups
}

func (o *Options) simulates() bool {
	return o.SimNodes > 0 || len(o.SimNodeGroups) > 0 || slices.ContainsFunc(o.NodePools, func(p NodePool) bool { return !p.Real && p.Command == "" })
}

const maxNodes = 32

// host returns what the real nodes are to be, if there are any.
func (o *Options) host(network netflags.Cluster, shared *kubeletconfig.Settings, pools []nodepool.Pool) (host hostnode.Options, err error) {
	if network.Exposed {
		if network.Address = hostnode.Address(network.Address); !network.Address.IsValid() {
			return host, errors.New("this machine has no default route: give its address with --node-ip")
		}
	}
	host = hostnode.Options{Cluster: network, Nodes: o.Nodes, Pools: slices.DeleteFunc(slices.Clone(pools), func(p nodepool.Pool) bool { return !p.Real })}
	if len(host.Pools) > 0 && (o.Nodes == 0 || host.Shares() > maxNodes) {
		return host, fmt.Errorf("a pool of real nodes needs a real node beside it, and all together may be at most %d", maxNodes)
	}
	if network.Joinable && host.Shares() != 1 {
		return host, errors.New("a server that others join runs one real node, through which it reaches their Pods")
	}
	if o.Nodes == 0 {
		return host, nil
	}
	host.Settings = shared.ForRealNode(o.ContainerRuntimeEndpoint)
	if host.Shares() > 1 && (host.Settings.RuntimeEndpoint != "" || host.Settings.StaticCPUs || network.CNIDir != "") {
		return host, errors.New("nodes on one machine cannot share a CRI runtime, a CNI configuration or the static CPU policy: choose --nodes 1")
	}
	if o.KubeletConfig != "" {
		host.KubeletConfig, err = filepath.Abs(o.KubeletConfig)
	}
	return host, cmp.Or(err, hostnode.Check(host.Settings.RuntimeEndpoint))
}

func (o *Options) check() error {
	switch {
	case o.Nodes < 0 || o.Nodes > maxNodes:
		return fmt.Errorf("cannot run %d real nodes: choose from 0 to %d", o.Nodes, maxNodes)
	case o.Port < 0 || o.Port > 65535:
		return fmt.Errorf("%d is not a port: choose from 1 to 65535, or 0 for any", o.Port)
	case o.EventTTL < 0:
		return fmt.Errorf("cannot keep Events for %v: choose a time such as 1h", o.EventTTL)
	case o.Nodes == 0 && o.ContainerRuntimeEndpoint != "":
		return errors.New("a container runtime is of no use without a real node")
	case o.Nodes > 0 && o.DataDir == "":
		return errors.New("a real node needs a data directory")
	}
	if o.NodeName != "" {
		if err := datadir.CheckNodeName(o.NodeName); err != nil {
			return err
		}
	}
	if _, err := simulator.Nodes(o.groups()); err != nil {
		return err
	}
	return cluster.CheckDisabled(o.Disable)
}

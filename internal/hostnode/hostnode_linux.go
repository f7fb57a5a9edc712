package hostnode

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/node/images"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/node/probe"
	"github.com/proa-project/proa/internal/node/static"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/object"
)

// Node is a running real node.
type Node struct {
	cluster  *plane
	network  *network.Host
	runtime  heldRuntime
	drivers  *drivers
	settings *kubeletconfig.Settings
	// shared is the directory with the images and disks, which the nodes of one machine have in common.
	shared *datadir.Dir
	opened closers
	// readers read beside the components, and so must be closed before a remote client's are. They are in opened too.
	readers closers
}

// plane is a cluster as a node sees it, from the same process or from another.
type plane struct {
	Log     *slog.Logger
	Now     func() time.Time
	Plan    addressing.Plan
	Enabled func(part string) bool
	// Run starts a component of the network. It may read what the role proa:node-network allows.
	Run     func(name string, component loop.Component)
	AddNode func(node.Config)
	// CatchUp, if those components may lag behind the API, returns once they have heard all about a scope.
	CatchUp func(context.Context, object.Resource, client.Scope) error
}

// closers are closed last first.
type closers []io.Closer

func (c closers) Close() (err error) {
	for _, part := range slices.Backward(c) {
		err = errors.Join(err, part.Close())
	}
	return err
}

// start adopts the Pods that an earlier node left running. It runs no component until nothing
// more can fail. The node gets one of some shares of the machine.
func (n *Node) start(dir *datadir.Dir, place placement, shares int) error {
	c := n.cluster
	config := node.Config{Name: dir.NodeName, Info: systemInfo(), DNS: hostDNS(n.settings.ResolvConf, n.cluster.Log), Settings: n.settings}
	err := measure(&config, dir.Root, shares)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkSameRuntime(dir, n.settings.RuntimeEndpoint), checkSameLinks(dir, place)); err != nil {
		return err
	}
	place.cri = n.settings.RuntimeEndpoint != ""
	if n.network, err = openNetwork(c, dir, place); err != nil {
		return err
	}
	n.opened = append(n.opened, n.network)
	if err := thawAll(dir.Path(datadir.Paused)); err != nil {
		return err
	}
	if n.drivers, err = openDrivers(dir, n.shared, c.Log); err != nil {
		return err
	}
	n.opened = append(n.opened, n.drivers)
	if n.runtime, err = n.openRuntime(dir, place, &config); err != nil {
		return err
	}
	n.opened = append(n.opened, n.runtime)

	names, err := serveDNS(c, ownDNS(c, n.network, place), n.runtime, dir.Path(datadir.Network), n.settings.ResolvConf)
	if err != nil {
		return err
	}
	n.opened, n.readers = append(n.opened, names), closers{names}
	guarded, err := n.guard(dir, place)
	if err != nil {
		return err
	}
	n.opened = append(n.opened, runNetwork(c, n.network, dir.NodeName, place))
	config.Addresses, config.PodRanges = n.network.Addresses(), n.network.NodeRanges()
	pausing := &pauser{Runtime: guarded, Prober: probe.Prober{Runtime: n.runtime}, cgroupOf: n.runtime.Cgroup, dir: dir.Path(datadir.Paused)}
	n.drivers.disks.Pause = pausing.pause
	config.Runtime, config.Prober, config.Volumes = pausing, pausing, volume.Host{Dir: dir.Path(datadir.Volumes), Locate: n.drivers.locate}
	config.Drivers, config.Disks = n.drivers, disks.Serve(n.drivers.disks.Obey)
	config.Images = &images.Keeper{
		Runtime: n.runtime, Dir: n.shared.Path(datadir.Pulls), CredentialFiles: credentialFiles(n.shared), Policy: n.settings.Images, Now: c.Now,
	}
	if path := n.settings.StaticPodPath; path != "" {
		source := &static.Source{Path: path, Node: dir.NodeName, Log: c.Log, Gaps: admission.GapWarnings}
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
	files := []string{dir.Path(datadir.Logins)}
	if home, err := os.UserHomeDir(); err == nil {
		files = append(files, filepath.Join(home, ".docker", "config.json"))
	}
	return files
}

// stopNode stops the Pods of a node that is not running, and undoes all that it did to the
// host. Pods get their grace period, or until ctx ends.
func stopNode(ctx context.Context, dir *datadir.Dir, log *slog.Logger) error {
	if _, err := os.Stat(dir.Path(datadir.Network)); errors.Is(err, fs.ErrNotExist) {
		return nil // there never was a real node
	}
	return errors.Join(
		thawAll(dir.Path(datadir.Paused)),
		shutDownRuntime(ctx, dir, log),
		volume.Host{Dir: dir.Path(datadir.Volumes)}.Unmount(),
		plugins.Dir(dir.Path(datadir.Kubelet)).Unmount(),
		removeGuard(dir),
		removeNetwork(dir.Path(datadir.Network), dir.ID, log),
	)
}

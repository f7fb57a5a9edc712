package hostnode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/mounts"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/oci"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// revivalDelay is how long a node whose process has died stays down.
const revivalDelay = time.Second

// forAll runs fn for each name at once.
func forAll(names []string, fn func(name string) error) error {
	errs := make([]error, len(names))
	var running sync.WaitGroup
	for i, name := range names {
		running.Go(func() { errs[i] = fn(name) })
	}
	running.Wait()
	return errors.Join(errs...)
}

// startHub runs several nodes, and routes between them.
func (h *Host) startHub(ctx context.Context, dir *datadir.Dir) error {
	c, place := planeOf(h.cluster), placement{site: hub, address: h.options.Address, exposed: h.options.Exposed}
	links, err := openNetwork(c, dir, place)
	if err != nil {
		return err
	}
	h.opened, h.gateway = append(h.opened, links), links.Gateways()[0]
	h.keepSocket = func(_ string, open func() (*os.File, error)) (*os.File, error) { return open() }
	// The hub's own supervisor has no containers. It keeps DNS going.
	keeper, err := oci.OpenKeeper(dir.Path(datadir.Hub), c.Log)
	if err != nil {
		return err
	}
	h.opened = append(h.opened, keeper)
	names, err := serveDNS(c, ownDNS(c, links, place), keeper, dir.Path(datadir.Hub), h.options.Settings.ResolvConf)
	if err != nil {
		return err
	}
	h.opened = append(h.opened, names, runNetwork(c, links, "", place))
	if err := h.serve(); err != nil {
		return err
	}
	if err := h.cluster.AdmitNodes(ctx, "", false, RangeTaken); err != nil {
		return err
	}
	each := node.Config{Settings: h.options.Settings}
	if err := measure(&each, dir.Root, h.options.Shares()); err != nil {
		return err
	}
	for _, name := range h.Nodes {
		if err := h.prepareSpoke(ctx, dir.Node(name), links); err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
	}

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	s := &spokes{host: h, dir: dir, links: links, life: life, running: map[string]func(){}, capacity: each.Capacity}
	h.Machine, h.stopSpokes = s, func() {
		end()
		s.all.Wait()
	}
	defer context.AfterFunc(ctx, end)()
	return forAll(h.Nodes, s.run)
}

// removeHub undoes startHub for one that is not running.
func removeHub(dir *datadir.Dir, log *slog.Logger) error {
	return errors.Join(supervisor.Quit(dir.Path(datadir.Hub)), removeNetwork(dir.Path(datadir.Hub), dir.ID, log))
}

// spokes are the processes of a hub's nodes. It is the provider of the node pools that are real.
type spokes struct {
	host     *Host
	dir      *datadir.Dir
	links    *network.Host
	capacity corev1.ResourceList
	life     context.Context
	all      sync.WaitGroup

	mu sync.Mutex
	// running holds what ends each process, and waits for that.
	running map[string]func()
}

func (s *spokes) run(name string) error {
	o := s.host.options
	t, in := task{Root: s.dir.Root, Name: name, KubeletConfig: o.KubeletConfig, Shares: o.Shares()}, namespacesOf(s.dir.Node(name))
	life, end := context.WithCancel(s.life)
	wait, err := t.begin(life, in)
	if err != nil {
		end()
		return err
	}
	ended := make(chan struct{})
	s.all.Go(func() {
		defer close(ended)
		revive(life, t, in, wait, s.host.cluster.Log)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[name] = func() {
		end()
		<-ended
	}
	return nil
}

// Capacity implements nodepool.Machine.
func (s *spokes) Capacity() corev1.ResourceList { return s.capacity.DeepCopy() }

// Running implements nodepool.Machine.
func (s *spokes) Running() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.running))
}

// Add implements nodepool.Provider.
func (s *spokes) Add(ctx context.Context, node *corev1.Node) error {
	s.mu.Lock()
	runs := s.running[node.Name] != nil
	s.mu.Unlock()
	if runs {
		return nil
	}
	if err := s.host.prepareSpoke(ctx, s.dir.Node(node.Name), s.links); err != nil {
		return err
	}
	return s.run(node.Name)
}

// Remove implements nodepool.Provider.
func (s *spokes) Remove(ctx context.Context, node *corev1.Node) error {
	s.mu.Lock()
	end := s.running[node.Name]
	delete(s.running, node.Name)
	if s.mu.Unlock(); end != nil {
		end()
	}
	if err := stopSpoke(ctx, s.dir, node.Name); err != nil {
		return err
	}
	if err := s.links.Disconnect(ctx, types.UID(node.Name)); err != nil {
		return err
	}
	return mounts.RemoveAll(s.dir.Node(node.Name).Root)
}

// revive starts a node's process again whenever it dies, until ctx ends.
func revive(ctx context.Context, t task, in namespaces, wait func(), log *slog.Logger) {
	for err := error(nil); ; wait, err = t.begin(ctx, in) {
		if err == nil {
			wait()
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(revivalDelay):
			log.Warn("starting a node again whose process has ended", "node", t.Name, "error", err)
		}
	}
}

// prepareSpoke gives a node a fresh certificate, and namespaces unless it has them from an earlier start.
func (h *Host) prepareSpoke(ctx context.Context, dir *datadir.Dir, links *network.Host) error {
	if in := namespacesOf(dir); !exists(in.path(linkedFile)) {
		if err := in.make(dir); err != nil {
			return err
		}
		if _, err := links.Connect(ctx, runtime.PodName{UID: types.UID(dir.NodeName)}, in.path("net")); err != nil {
			return err
		}
		if err := os.WriteFile(in.path(linkedFile), nil, 0o600); err != nil {
			return err
		}
	}
	record, err := h.certify(dir.NodeName, h.API())
	if err != nil {
		return err
	}
	return record.Save(dir.Path(datadir.Credential))
}

// stopSpokes shuts down the nodes of a machine but those to keep, and returns their names.
func stopSpokes(ctx context.Context, whole *datadir.Dir, keep []string) ([]string, error) {
	names := slices.DeleteFunc(whole.NodeNames(), func(name string) bool { return slices.Contains(keep, name) })
	return names, forAll(names, func(name string) error { return stopSpoke(ctx, whole, name) })
}

func stopSpoke(ctx context.Context, whole *datadir.Dir, name string) error {
	dir := whole.Node(name)
	in := namespacesOf(dir)
	if !exists(string(in)) {
		return nil
	}
	if !exists(in.path(linkedFile)) {
		if err := in.make(dir); err != nil {
			return err
		}
	}
	wait, err := task{Root: whole.Root, Name: name, Stop: true}.begin(ctx, in)
	if err != nil {
		return err
	}
	wait()
	return in.remove()
}

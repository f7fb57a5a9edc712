package hostnode

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/join"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/runtime"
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
	h.opened = append(h.opened, runNetwork(c, links, "", place))
	if err := h.serve(); err != nil {
		return err
	}
	if err := h.cluster.AdmitNodes(ctx, "", false, RangeTaken); err != nil {
		return err
	}
	for _, name := range h.Nodes {
		if err := h.prepareSpoke(ctx, dir.Node(name), links); err != nil {
			return fmt.Errorf("node %s: %w", name, err)
		}
	}

	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	h.stopSpokes = func() {
		end()
		running.Wait()
	}
	defer context.AfterFunc(ctx, end)()
	return forAll(h.Nodes, func(name string) error {
		t, in := task{Root: dir.Root, Name: name, KubeletConfig: h.options.KubeletConfig, Shares: len(h.Nodes)}, namespacesOf(dir.Node(name))
		wait, err := t.begin(life, in)
		if err != nil {
			return err
		}
		running.Go(func() { revive(life, t, in, wait, c.Log) })
		return nil
	})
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
	authority := h.cluster.Authority
	pair, err := authority.IssueClient(auth.Node(dir.NodeName).Name, "system:nodes")
	if err != nil {
		return err
	}
	return join.Record{
		Server: "https://" + h.API().String(), Node: dir.NodeName,
		Authority: string(authority.Certificate), Certificate: string(pair.Certificate), Key: string(pair.Key),
	}.Save(dir.Path(datadir.Credential))
}

// stopSpokes shuts down the nodes of a machine but those to keep, and returns their names.
func stopSpokes(ctx context.Context, whole *datadir.Dir, keep []string) ([]string, error) {
	names := slices.DeleteFunc(whole.NodeNames(), func(name string) bool { return slices.Contains(keep, name) })
	return names, forAll(names, func(name string) error {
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
	})
}

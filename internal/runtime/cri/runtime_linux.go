package cri

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
)

// Config describes one cluster's use of a runtime.
type Config struct {
	runtime.Settings
	Endpoint string
	// Dir holds the records.
	Dir string
	// ID tells this cluster's Pods from all others on the runtime.
	ID string
	// PodRanges are offered to the runtime's network configuration, which need not take them.
	PodRanges []netip.Prefix
	// Addressed is given the addresses of all running Pods whenever they change.
	Addressed func([]netip.Addr) error
	Log       *slog.Logger
}

// Runtime implements runtime.Runtime.
type Runtime struct {
	*Images
	config   Config
	features runtime.Features
	imageDir string
	cgroups  *cgroups
	rotator  *rotator

	// life ends at Close, and with it all that runs in the background.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	// announcing keeps calls of Addressed in order.
	announcing sync.Mutex

	mu         sync.Mutex // guards the rest, and the records of sandboxes and containers
	sandboxes  map[types.UID]*sandbox
	containers map[string]*container
	exited     func(runtime.Container)
}

var _ runtime.Runtime = (*Runtime)(nil)

// New connects to a runtime, and takes over the Pods that an earlier Runtime left on it.
func New(config Config) (*Runtime, error) {
	r, err := open(config)
	if err != nil {
		return nil, err
	}
	if err := r.start(r.life); err != nil {
		_ = r.Close() // The first error is the one to tell.
		return nil, err
	}
	return r, nil
}

func open(config Config) (*Runtime, error) {
	c, err := connect(context.Background(), config.Endpoint)
	if err != nil {
		return nil, err
	}
	r := &Runtime{
		Images: &Images{client: c, dir: config.Dir}, config: config,
		sandboxes: map[types.UID]*sandbox{}, containers: map[string]*container{}, exited: func(runtime.Container) {},
	}
	r.life, r.end = context.WithCancel(context.Background())
	if err := r.learn(r.life); err != nil {
		_ = r.Close() // Likewise.
		return nil, fmt.Errorf("the runtime at %s: %w", config.Endpoint, err)
	}
	return r, nil
}

func (r *Runtime) start(ctx context.Context) (err error) {
	if err := r.cgroups.prepare(r.config.Log); err != nil {
		return err
	}
	if err := r.claim(); err != nil {
		return err
	}
	var ranges []string
	for _, podRange := range r.config.PodRanges {
		ranges = append(ranges, podRange.String())
	}
	if _, err := r.pods.UpdateRuntimeConfig(ctx, &api.UpdateRuntimeConfigRequest{
		RuntimeConfig: &api.RuntimeConfig{NetworkConfig: &api.NetworkConfig{PodCidr: strings.Join(ranges, ",")}},
	}); err != nil {
		return fmt.Errorf("give the runtime the ranges %v: %w", ranges, err)
	}
	if r.rotator, err = newRotator(); err != nil {
		return err
	}
	r.background.Go(func() { r.rotator.run(r.life, r.rotateIfFull) })
	if err := r.load(ctx); err != nil {
		return err
	}
	for _, s := range r.allSandboxes() {
		if err := s.restoreLogs(); err != nil {
			return err
		}
	}
	return r.announce()
}

// claim records that Pods may be on the runtime.
func (r *Runtime) claim() error {
	dir := r.config.Dir
	if err := cmp.Or(os.MkdirAll(filepath.Join(dir, podsDir), 0o700), os.MkdirAll(filepath.Join(dir, pulledDir), 0o700)); err != nil {
		return err
	}
	var node nodeRecord
	readRecord(filepath.Join(dir, nodeFile), &node)
	node.Endpoint, node.InUse = r.config.Endpoint, true
	for _, missing := range []string{r.config.LogDir, logs.LinkDir(r.config.LogDir)} {
		for ; !exists(missing); missing = filepath.Dir(missing) {
			node.MadeDirs = append(node.MadeDirs, missing)
		}
	}
	slices.SortFunc(node.MadeDirs, func(a, b string) int { return strings.Compare(b, a) })
	node.MadeDirs = slices.Compact(node.MadeDirs)
	return writeRecord(filepath.Join(dir, nodeFile), node)
}

// announce passes on the addresses of the running Pods.
func (r *Runtime) announce() error {
	r.announcing.Lock()
	defer r.announcing.Unlock()
	var addresses []netip.Addr
	r.mu.Lock()
	for _, s := range r.sandboxes {
		addresses = append(addresses, s.Addresses...)
	}
	r.mu.Unlock()
	return r.config.Addressed(addresses)
}

// spawn runs work in the background, unless the Runtime is closed.
func (r *Runtime) spawn(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() == nil {
		r.background.Go(work)
	}
}

// Close leaves the Pods running.
func (r *Runtime) Close() error {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.background.Wait()
	return r.Images.Close()
}

// KeepSocket opens a socket. No process of ours outlasts Proa to keep it.
func (r *Runtime) KeepSocket(_ string, open func() (*os.File, error)) (*os.File, error) {
	return open()
}

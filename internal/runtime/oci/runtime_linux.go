package oci

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

var errClosed = errors.New("the container runtime is closed")

// Runtime implements runtime.Runtime.
type Runtime struct {
	Keeper
	config   Config
	lock     *os.File
	engine   *engine
	cgroups  *cgroups
	appArmor appArmor
	features func() runtime.Features
	// watching counts the goroutines that Close waits for, such as those that clear up after containers.
	watching sync.WaitGroup
	closed   chan struct{}

	mu         sync.Mutex
	sandboxes  map[types.UID]*sandbox
	containers map[string]*container
	exited     func(runtime.Container)
}

var _ runtime.Runtime = (*Runtime)(nil)

// New opens the runtime in config.Dir, and takes over the Pods that are there.
func New(config Config) (*Runtime, error) {
	if dir, _ := filepath.Abs(config.Dir); strings.ContainsAny(dir, ",:") {
		return nil, fmt.Errorf("crun and runc cannot use %q, which has a comma or colon in it: choose another data directory", dir)
	}
	r, err := open(config)
	if err != nil {
		return nil, err
	}
	if r.engine, err = findEngine(r.cgroups.base); err == nil {
		err = r.takeOver()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.watching.Go(func() { r.engine.version() }) // The node is about to ask.
	return r, nil
}

// open locks the directory, and starts nothing.
func open(config Config) (r *Runtime, err error) {
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.LogDir, err = filepath.Abs(cmp.Or(config.LogDir, filepath.Join(config.Dir, "log", "pods"))); err != nil {
		return nil, err
	}
	r = &Runtime{
		config: config, closed: make(chan struct{}),
		sandboxes: map[types.UID]*sandbox{}, containers: map[string]*container{},
	}
	if err := os.MkdirAll(r.podsDir(), 0o700); err != nil {
		return nil, err
	}
	// runc refuses a root whose path has a symbolic link in it.
	if r.config.Dir, err = filepath.EvalSymlinks(config.Dir); err != nil {
		return nil, err
	}
	if r.lock, err = os.Open(r.config.Dir); err != nil {
		return nil, err
	}
	if err := unix.Flock(int(r.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("%s is in use by a running Proa: stop that first", config.Dir), r.lock.Close())
	}
	if r.cgroups, err = openCgroups(r.config); err != nil {
		return nil, errors.Join(err, r.lock.Close())
	}
	r.appArmor.name, r.features = "proa-"+config.ID, sync.OnceValue(r.findFeatures)
	r.link = &link{dir: r.config.Dir, log: config.Log, place: r.cgroups.place, sockets: map[string]*os.File{}}
	return r, nil
}

func (r *Runtime) takeOver() error {
	if err := r.mountEngineDir(); err != nil {
		return err
	}
	running, err := r.link.connect()
	if err != nil && !errors.Is(err, supervisor.ErrAbsent) {
		return err
	}
	if err := r.cgroups.settle(err == nil); err != nil {
		return err
	}
	if err := r.load(running); err != nil {
		return err
	}
	for _, s := range r.allSandboxes() {
		if err := r.restoreLogs(s); err != nil {
			r.config.Log.Error("Could not put back the logs of a Pod", "pod", s.uid, "err", err)
		}
	}
	return nil
}

// Close releases the directory and leaves the Pods running.
func (r *Runtime) Close() error {
	r.mu.Lock()
	if r.isClosed() {
		r.mu.Unlock()
		return nil
	}
	close(r.closed)
	r.mu.Unlock()
	r.link.close()
	r.watching.Wait()
	// A child that is between fork and exec shares the lock, so closing might not free it.
	return errors.Join(unix.Flock(int(r.lock.Fd()), unix.LOCK_UN), r.lock.Close())
}

func (r *Runtime) isClosed() bool {
	select {
	case <-r.closed:
		return true
	default:
		return false
	}
}

// Version names the program that runs containers, as in "crun://1.27".
func (r *Runtime) Version() string { return filepath.Base(r.engine.Path) + "://" + r.engine.version() }

func (r *Runtime) podsDir() string { return filepath.Join(r.config.Dir, "pods") }

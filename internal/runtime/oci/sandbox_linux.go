package oci

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// Files in a sandbox's directory.
const (
	sandboxFile   = "sandbox.json"
	containersDir = "containers"
	sharedDir     = "shared"
	shmDir        = sharedDir + "/shm"
	// runningFile is written last and lives on the tmpfs, so that neither a half-made
	// sandbox nor one from before a reboot has it.
	runningFile = sharedDir + "/running.json"
)

type sandbox struct {
	uid types.UID
	dir string
	sandboxRecord
	// abandoned marks one that was found not running, until it has been stopped properly.
	abandoned atomic.Bool
	// damaged marks one that has lost a record, and with it the names of some logs.
	damaged bool

	// Guarded by Runtime.mu.
	running    *runningRecord
	containers []*container
	pause      *container
}

type sandboxRecord struct {
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	QOS       corev1.PodQOSClass `json:"qos"`
	// LogDir is the setting under which the Pod began.
	LogDir string `json:"logDir"`
	// HostID is the host's user and group that the Pod's root is, if it has a user namespace.
	HostID uint32 `json:"hostID,omitempty"`
}

type runningRecord struct {
	// ID is new each time that the sandbox is made.
	ID          string       `json:"id"`
	Addresses   []netip.Addr `json:"addresses"`
	HostNetwork bool         `json:"hostNetwork,omitempty"`
	Hostname    string       `json:"hostname"`
	Engine      engine       `json:"engine"`
}

func (s *sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s *sandbox) namespacePath(kind string) string { return filepath.Join(s.dir, sharedDir, kind) }

// status is called with Runtime.mu held.
func (s *sandbox) status() runtime.Sandbox {
	status := runtime.Sandbox{Pod: s.uid, Namespace: s.Namespace, Name: s.Name, Running: s.running != nil}
	if s.running != nil {
		status.Addresses = s.running.Addresses
	}
	for _, c := range s.containers {
		status.Containers = append(status.Containers, c.status())
	}
	slices.SortFunc(status.Containers, func(a, b runtime.Container) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt))
	})
	return status
}

// sandbox returns a Pod's sandbox, if it has one, and its state, if it is running.
func (r *Runtime) sandbox(pod types.UID) (*sandbox, *runningRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.sandboxes[pod]; s != nil {
		return s, s.running
	}
	return nil, nil
}

func (r *Runtime) containersOf(s *sandbox) []*container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(s.containers)
}

// StartSandbox makes a Pod's namespaces and shared files, unless they are there already.
func (r *Runtime) StartSandbox(ctx context.Context, spec runtime.SandboxSpec) (runtime.Sandbox, error) {
	// A new supervisor starts up meanwhile.
	if _, err := r.link.get(); err != nil {
		return runtime.Sandbox{}, err
	}
	s, running := r.sandbox(spec.Pod.UID)
	var err error
	if s == nil {
		if s, err = r.createSandbox(spec); err != nil {
			return runtime.Sandbox{}, err
		}
	}
	if running == nil {
		if err := r.stopSandbox(ctx, s); err != nil {
			return runtime.Sandbox{}, err
		}
		if running, err = r.furnish(ctx, s, spec); err != nil {
			return runtime.Sandbox{}, errors.Join(err, r.stopSandbox(context.WithoutCancel(ctx), s))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.running = running
	return s.status(), nil
}

func (r *Runtime) createSandbox(spec runtime.SandboxSpec) (*sandbox, error) {
	uid := string(spec.Pod.UID)
	if !filepath.IsLocal(uid) || filepath.Base(uid) != uid || uid == "." {
		return nil, fmt.Errorf("%q cannot be a Pod's UID", uid)
	}
	s := &sandbox{
		uid: spec.Pod.UID, dir: filepath.Join(r.podsDir(), uid),
		sandboxRecord: sandboxRecord{Namespace: spec.Pod.Namespace, Name: spec.Pod.Name, QOS: spec.Pod.Status.QOSClass, LogDir: r.config.LogDir},
	}
	if err := r.enrol(s, hasOwnUsers(spec.Pod)); err != nil {
		return nil, err
	}
	if err := cmp.Or(os.MkdirAll(s.path(containersDir), 0o700), writeRecord(s.path(sandboxFile), s.sandboxRecord)); err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.sandboxes, s.uid)
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

// enrol adds a sandbox to the others, and in the same step gives it IDs that none of them has.
func (r *Runtime) enrol(s *sandbox, ownUsers bool) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ownUsers {
		if s.HostID, err = r.freeHostID(s); err != nil {
			return err
		}
	}
	r.sandboxes[s.uid] = s
	return nil
}

func (r *Runtime) furnish(ctx context.Context, s *sandbox, spec runtime.SandboxSpec) (running *runningRecord, err error) {
	engine, err := r.engineFor(spec.Handler)
	if err != nil {
		return nil, err
	}
	running = &runningRecord{ID: rand.Text(), Engine: *engine, HostNetwork: spec.Pod.Spec.HostNetwork, Hostname: spec.Hostname}
	if err := os.Mkdir(s.path(sharedDir), 0o700); err != nil {
		return nil, err
	}
	if err := r.limitPod(s, spec.Pod); err != nil {
		return nil, err
	}
	if err := mount("shm", s.path(sharedDir), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=700,size=64m"); err != nil {
		return nil, err
	}
	if err := errors.Join(makeDir(s.path(shmDir), fs.ModeSticky|0o777), pinNamespaces(s, spec)); err != nil {
		return nil, err
	}
	if running.HostNetwork {
		running.Hostname, err = os.Hostname()
	} else {
		running.Addresses, err = r.config.Network.Connect(ctx, runtime.PodName{UID: s.uid, Namespace: s.Namespace, Name: s.Name}, s.namespacePath("net"))
	}
	if err != nil {
		return nil, err
	}
	var hosts []byte
	if spec.Hosts != nil {
		hosts = spec.Hosts(running.Addresses)
	}
	if err := errors.Join(
		writeShared(s.path("hosts"), hosts),
		writeShared(s.path("hostname"), []byte(running.Hostname+"\n")),
		writeShared(s.path("resolv.conf"), spec.ResolvConf),
		s.giveToRoot(s.path("hosts"), s.path("hostname"), s.path("resolv.conf"), s.path(shmDir)),
		setSysctls(s, spec.Pod),
	); err != nil {
		return nil, err
	}
	return running, writeRecord(s.path(runningFile), running)
}

// StopSandbox kills a Pod's containers and undoes StartSandbox, but for records and logs.
func (r *Runtime) StopSandbox(ctx context.Context, pod types.UID) error {
	if s, _ := r.sandbox(pod); s != nil {
		return r.stopSandbox(ctx, s)
	}
	return nil
}

func (r *Runtime) stopSandbox(ctx context.Context, s *sandbox) error {
	s.abandoned.Store(false)
	r.mu.Lock()
	s.running = nil
	containers := slices.Clone(s.containers)
	if s.pause != nil {
		containers = append(containers, s.pause)
	}
	r.mu.Unlock()
	for _, c := range containers {
		if err := r.signal(c, unix.SIGKILL); err != nil {
			return err
		}
	}
	for _, c := range containers {
		if err := r.await(ctx, c); err != nil {
			return err
		}
		if err := r.dismantle(c); err != nil {
			return err
		}
	}
	if err := r.dropPause(s); err != nil {
		return err
	}
	if !exists(s.path(sharedDir)) {
		return nil
	}
	if err := os.RemoveAll(s.path(runningFile)); err != nil {
		return err
	}
	if err := r.config.Network.Disconnect(ctx, s.uid); err != nil {
		return err
	}
	if err := unmount(s.path(sharedDir)); err != nil {
		return err
	}
	if err := r.unlimitPod(s); err != nil {
		return err
	}
	return os.RemoveAll(s.path(sharedDir))
}

// RemoveSandbox stops a sandbox and removes every trace of it.
func (r *Runtime) RemoveSandbox(ctx context.Context, pod types.UID) error {
	s, _ := r.sandbox(pod)
	if s == nil {
		return nil
	}
	if err := r.stopSandbox(ctx, s); err != nil {
		return err
	}
	if err := r.removeLogs(s); err != nil {
		return err
	}
	if err := os.RemoveAll(s.dir); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range s.containers {
		delete(r.containers, c.id)
	}
	delete(r.sandboxes, pod)
	return nil
}

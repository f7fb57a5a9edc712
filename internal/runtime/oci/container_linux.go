package oci

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/image"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

const idScheme = "proa://"

// Files in a container's directory, besides the supervisor's.
const (
	containerFile = "container.json"
	resultFile    = "result.json"
	bundleDir     = "bundle"
	messageFile   = bundleDir + "/termination-log"
	rootDir       = bundleDir + "/rootfs"
)

type container struct {
	id, dir string
	sandbox *sandbox
	containerRecord

	ended chan struct{} // Closed once exit is set.
	exit  *runtime.Exit // Guarded by Runtime.mu.

	dismantling sync.Mutex
}

type containerRecord struct {
	Name       string        `json:"name"`
	Attempt    int32         `json:"attempt"`
	Note       string        `json:"note"`
	Image      string        `json:"image"`
	ImageID    string        `json:"imageID"`
	StartedAt  time.Time     `json:"startedAt"`
	StopSignal unix.Signal   `json:"stopSignal"`
	Grace      time.Duration `json:"grace"`
	Engine     engine        `json:"engine"`
	SandboxID  string        `json:"sandboxID"`

	User          *corev1.LinuxContainerUser      `json:"user,omitempty"`
	MessagePolicy corev1.TerminationMessagePolicy `json:"messagePolicy,omitempty"`
	Terminal      bool                            `json:"terminal,omitempty"`
	StdinOnce     bool                            `json:"stdinOnce,omitempty"`
	// Pause marks the one that only holds its Pod's process namespace.
	Pause bool `json:"pause,omitempty"`
}

func newID() string {
	var id [32]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

func newContainer(s *sandbox, id string) *container {
	return &container{id: id, dir: filepath.Join(s.dir, containersDir, id), sandbox: s, ended: make(chan struct{})}
}

func (c *container) path(name string) string { return filepath.Join(c.dir, name) }

// status is called with Runtime.mu held.
func (c *container) status() runtime.Container {
	return runtime.Container{
		ID: idScheme + c.id, Pod: c.sandbox.uid, Name: c.Name, Attempt: c.Attempt, Note: c.Note,
		Image: c.Image, ImageID: c.ImageID, StartedAt: c.StartedAt, User: c.User, Exit: c.exit,
		Outdated: c.sandbox.running != nil && c.sandbox.running.ID != c.SandboxID,
	}
}

func (c *container) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (r *Runtime) container(id string) *container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.containers[strings.TrimPrefix(id, idScheme)]
}

// StartContainer returns once the container's process runs, or has failed to.
func (r *Runtime) StartContainer(_ context.Context, spec runtime.ContainerSpec) (runtime.Container, error) {
	s, running := r.sandbox(spec.Pod.UID)
	if running == nil {
		return runtime.Container{}, fmt.Errorf("the sandbox of Pod %s is not running", spec.Pod.UID)
	}
	c := newContainer(s, newID())
	started, err := r.start(c, spec, running)
	if err != nil {
		return runtime.Container{}, errors.Join(err, r.discard(c))
	}
	if !started.Running {
		exit := <-started.Exited
		if exit == nil && r.isClosed() {
			return runtime.Container{}, errClosed // The next Runtime finds out how it went.
		}
		r.conclude(c, exit)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isClosed() {
		return runtime.Container{}, errClosed
	}
	r.register(c)
	r.watching.Go(func() {
		if started.Running {
			r.watch(c, started.Exited)
		} else {
			r.clearUp(c)
		}
	})
	return c.status(), nil
}

func (r *Runtime) start(c *container, spec runtime.ContainerSpec, running *runningRecord) (supervisor.Started, error) {
	if err := r.prepare(c, spec, running); err != nil {
		return supervisor.Started{}, err
	}
	client, err := r.link.get()
	if err != nil {
		return supervisor.Started{}, err
	}
	process := supervisor.Process{
		ID: c.id, Dir: c.dir, Terminal: spec.Container.TTY, OpenStdin: spec.Container.Stdin,
		Log: supervisor.Log{Path: c.logPath(), MaxBytes: r.config.LogMaxBytes, MaxFiles: r.config.LogMaxFiles},
	}
	return client.Start(r.launch(c, process, "run", "--bundle", r.specDir(c)))
}

// prepare makes the container's record, root, specification and cgroups.
func (r *Runtime) prepare(c *container, spec runtime.ContainerSpec, running *runningRecord) error {
	content, err := r.useImage(c, spec.Image.ID)
	if err != nil {
		return err
	}
	if c.containerRecord, err = describe(spec, content); err != nil {
		return err
	}
	c.SandboxID, c.Engine = running.ID, running.Engine
	if err := os.MkdirAll(c.path(bundleDir), 0o700); err != nil {
		return err
	}
	at := &stage{c: c}
	if err := mountRoot(at, content.Layers); err != nil {
		return err
	}
	if err := restate(c, content.Restated); err != nil {
		return err
	}
	config, err := r.specification(at, spec, content.Config, running.Hostname)
	if err != nil {
		return err
	}
	// Until there is a record, a later Runtime discards the container, for which it needs none.
	c.User = reportedUser(config.Process.User)
	if err := writeRecord(c.path(containerFile), c.containerRecord); err != nil {
		return err
	}
	if err := r.prepareLog(c); err != nil {
		return err
	}
	if err := r.limit(c, spec, config); err != nil {
		return err
	}
	return r.writeSpec(c, config)
}

func describe(spec runtime.ContainerSpec, content image.Content) (containerRecord, error) {
	stopSignal := content.Config.StopSignal
	if hooks := spec.Container.Lifecycle; hooks != nil && hooks.StopSignal != nil {
		stopSignal = string(*hooks.StopSignal)
	}
	signal, err := parseSignal(stopSignal)
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if seconds := spec.Pod.Spec.TerminationGracePeriodSeconds; seconds != nil {
		grace = min(*seconds, 1<<31) // More would overflow a Duration.
	}
	return containerRecord{
		Name: spec.Container.Name, Attempt: spec.Attempt, Note: spec.Note,
		Image: spec.Image.Name, ImageID: spec.Image.ID, StartedAt: time.Now().UTC(),
		StopSignal: signal, Grace: time.Duration(grace) * time.Second,
		MessagePolicy: spec.Container.TerminationMessagePolicy, Terminal: spec.Container.TTY, StdinOnce: spec.Container.StdinOnce,
	}, err
}

// register is called with Runtime.mu held.
func (r *Runtime) register(c *container) {
	if c.Pause {
		c.sandbox.pause = c
		return
	}
	r.containers[c.id] = c
	c.sandbox.containers = append(c.sandbox.containers, c)
}

// StopContainer sends a container its stop signal.
func (r *Runtime) StopContainer(_ context.Context, id string) error {
	if c := r.container(id); c != nil {
		return r.signal(c, c.StopSignal)
	}
	return nil
}

// KillContainer sends a container SIGKILL.
func (r *Runtime) KillContainer(_ context.Context, id string) error {
	if c := r.container(id); c != nil {
		return r.signal(c, unix.SIGKILL)
	}
	return nil
}

func (r *Runtime) signal(c *container, signal unix.Signal) error {
	if c.hasEnded() {
		return nil
	}
	// If the supervisor is lost, so is the container, and watch kills it.
	if err := r.link.current().Signal(c.id, signal); err != nil && r.isClosed() {
		return errClosed
	}
	return nil
}

// RemoveContainer drops an exited container's record, files and log.
func (r *Runtime) RemoveContainer(_ context.Context, id string) error {
	c := r.container(id)
	if c == nil {
		return nil
	}
	if !c.hasEnded() {
		return fmt.Errorf("container %s is still running", id)
	}
	if err := r.discard(c); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.containers, c.id)
	c.sandbox.containers = slices.DeleteFunc(c.sandbox.containers, func(other *container) bool { return other == c })
	return nil
}

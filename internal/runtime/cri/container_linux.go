package cri

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
)

// container is one run. Its exported fields are its record.
type container struct {
	// ID has the runtime's name as its scheme.
	ID            string                          `json:"id"`
	Name          string                          `json:"name"`
	Attempt       int32                           `json:"attempt"`
	Note          string                          `json:"note"`
	Image         string                          `json:"image"`
	ImageID       string                          `json:"imageID"`
	Stdin         bool                            `json:"stdin,omitempty"`
	Terminal      bool                            `json:"terminal,omitempty"`
	StopSignal    corev1.Signal                   `json:"stopSignal,omitempty"`
	MessagePolicy corev1.TerminationMessagePolicy `json:"messagePolicy"`
	StartedAt     time.Time                       `json:"startedAt,omitzero"`
	User          *corev1.LinuxContainerUser      `json:"user,omitempty"`
	Outdated      bool                            `json:"outdated,omitempty"`
	Exit          *runtime.Exit                   `json:"exit,omitempty"`

	sandbox *sandbox
	// process is nil if we cannot see it.
	process *process
	// ended is closed once Exit is set.
	ended chan struct{}
}

// id returns the runtime's own.
func (c *container) id() string { return path.Base(c.ID) }

func (c *container) messageFile() string {
	return c.sandbox.path(c.Name + "." + strconv.Itoa(int(c.Attempt)) + ".message")
}

// report is called with Runtime.mu held.
func (c *container) report() runtime.Container {
	return runtime.Container{
		ID: c.ID, Pod: c.sandbox.uid, Name: c.Name, Attempt: c.Attempt, Note: c.Note, Image: c.Image, ImageID: c.ImageID,
		StartedAt: c.StartedAt, User: c.User, Outdated: c.Outdated, Exit: c.Exit,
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

// enlist is called with Runtime.mu held, or before the Runtime is shared.
func (r *Runtime) enlist(s *sandbox, c *container) {
	c.sandbox, c.ended = s, make(chan struct{})
	if r.containers[c.id()] = c; c.Exit != nil {
		close(c.ended)
	}
}

// container returns nil for one that is not ours. The ID's scheme is optional.
func (r *Runtime) container(id string) *container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.containers[path.Base(id)]
}

func (r *Runtime) runningIn(s *sandbox) []*container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.Containers), func(c *container) bool { return c.hasEnded() || c.StartedAt.IsZero() })
}

// StartContainer implements runtime.Runtime.
func (r *Runtime) StartContainer(ctx context.Context, spec runtime.ContainerSpec) (runtime.Container, error) {
	s, now := r.sandbox(spec.Pod.UID)
	if !now.Running {
		return runtime.Container{}, runtime.ErrNoSandbox
	}
	spec.Pod = s.classed(spec.Pod)
	c := &container{
		sandbox: s, Name: spec.Container.Name, Attempt: spec.Attempt, Note: spec.Note, Image: spec.Image.Name, ImageID: spec.Image.ID,
		Stdin: spec.Container.Stdin, Terminal: spec.Container.TTY, MessagePolicy: spec.Container.TerminationMessagePolicy,
	}
	if lifecycle := spec.Container.Lifecycle; lifecycle != nil && lifecycle.StopSignal != nil {
		c.StopSignal = *lifecycle.StopSignal
	}
	if err := r.run(ctx, c, spec); err != nil {
		// What stays of it is swept up after the next try, which finds its name taken.
		_, _ = r.forget(c), r.sweep(ctx, s.uid)
		if r.hasDied(ctx, now.ID) {
			err = runtime.ErrNoSandbox
		}
		return runtime.Container{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return c.report(), nil
}

func (r *Runtime) run(ctx context.Context, c *container, spec runtime.ContainerSpec) error {
	s := c.sandbox
	config, err := r.containerConfig(c, spec)
	if err != nil {
		return err
	}
	if err := cmp.Or(s.logs().Prepare(c.Name), logs.CreateMessageFile(c.messageFile())); err != nil {
		return err
	}
	made, err := r.pods.CreateContainer(ctx, &api.CreateContainerRequest{PodSandboxId: s.ID, Config: config, SandboxConfig: s.Config})
	if err != nil {
		return err
	}
	c.ID = r.scheme() + made.ContainerId
	if err := r.amend(s, func() {
		s.Containers = append(s.Containers, c)
		r.enlist(s, c)
	}); err != nil {
		return err
	}
	if err := s.logs().Link(c.Name, c.Attempt, c.id()); err != nil {
		return err
	}
	_, refused := r.pods.StartContainer(ctx, &api.StartContainerRequest{ContainerId: c.id()})
	if refused == nil {
		ctx = r.life // It runs, and must be recorded even if the caller has gone.
	} else if r.hasDied(ctx, s.ID) {
		return refused
	}
	// After a refusal the runtime has it as exited, with the reason, unless it never tried.
	if started, err := r.follow(ctx, c); !started {
		return cmp.Or(refused, err, errors.New("the runtime did not start the container"))
	}
	return nil
}

// hasDied reports whether the runtime says that a sandbox no longer runs.
func (r *Runtime) hasDied(ctx context.Context, id string) bool {
	answer, err := r.pods.PodSandboxStatus(ctx, &api.PodSandboxStatusRequest{PodSandboxId: id})
	return isGone(err) || err == nil && answer.Status.GetState() != api.PodSandboxState_SANDBOX_READY
}

// StopContainer implements runtime.Runtime.
func (r *Runtime) StopContainer(_ context.Context, id string) error {
	c := r.container(id)
	if c == nil {
		return nil
	}
	// Most runtimes know only the image's stop signal.
	if signal := unix.SignalNum(string(c.StopSignal)); signal != 0 && c.process != nil && c.process.signal(signal) == nil {
		return nil
	}
	r.stopWithin(c, math.MaxInt32) // The agent says when it is time to kill.
	return nil
}

// KillContainer implements runtime.Runtime.
func (r *Runtime) KillContainer(_ context.Context, id string) error {
	if c := r.container(id); c != nil {
		r.stopWithin(c, 0)
	}
	return nil
}

// stopWithin asks in the background, since the runtime answers only once the container has ended.
func (r *Runtime) stopWithin(c *container, seconds int64) {
	r.spawn(func() {
		persist(r.life, func() bool {
			return c.hasEnded() || unlessGone(r.pods.StopContainer(r.life, &api.StopContainerRequest{ContainerId: c.id(), Timeout: seconds})) == nil
		})
	})
}

func (r *Runtime) await(ctx context.Context, c *container) error {
	select {
	case <-c.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.life.Done():
		return r.life.Err()
	}
}

// RemoveContainer implements runtime.Runtime.
func (r *Runtime) RemoveContainer(ctx context.Context, id string) error {
	c := r.container(id)
	if c == nil {
		return nil
	}
	if err := unlessGone(r.pods.RemoveContainer(ctx, &api.RemoveContainerRequest{ContainerId: c.id()})); err != nil {
		return err
	}
	return r.forget(c)
}

// forget drops a container's files and record.
func (r *Runtime) forget(c *container) error {
	s := c.sandbox
	return errors.Join(s.logs().Remove(c.Name, c.Attempt, c.id()), os.RemoveAll(c.messageFile()), r.amend(s, func() {
		s.Containers = slices.DeleteFunc(s.Containers, func(other *container) bool { return other == c })
		delete(r.containers, c.id())
	}))
}

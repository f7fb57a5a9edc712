package oci

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// A process namespace cannot outlive its first process, so a Pod that shares one has a pause
// container to be that. It is a real container, with no rights and no files but its program,
// because the Pod's others may be allowed to trace it. Only its sandbox knows of it.

const pauseUser = 65535

// processNamespace returns the path of the one that a container joins, or "" if it joins none.
func (r *Runtime) processNamespace(s *sandbox, spec runtime.ContainerSpec) (path string, err error) {
	var holder *container
	switch {
	case spec.Pod.Spec.HostPID:
		return "", nil
	case isTrue(spec.Pod.Spec.ShareProcessNamespace):
		if holder, err = r.pauseOf(s, spec.Pod); err != nil {
			return "", fmt.Errorf("start the Pod's shared process namespace: %w", err)
		}
	case spec.Target == "":
		return "", nil
	default:
		if holder = r.container(spec.Target); holder == nil || holder.sandbox != s || holder.hasEnded() {
			return "", fmt.Errorf("invalid target container: %s is not running in this Pod", spec.Target)
		}
	}
	pid, err := os.ReadFile(holder.path(supervisor.PIDFile))
	return "/proc/" + strings.TrimSpace(string(pid)) + "/ns/pid", err
}

// pauseOf returns a Pod's pause container, which it starts if none is running.
func (r *Runtime) pauseOf(s *sandbox, pod *corev1.Pod) (*container, error) {
	r.mu.Lock()
	c := s.pause
	r.mu.Unlock()
	if c != nil && !c.hasEnded() {
		return c, nil
	}
	if err := r.dropPause(s); err != nil {
		return nil, err
	}
	c = newContainer(s, newID())
	c.containerRecord = containerRecord{Pause: true, StartedAt: time.Now().UTC(), Engine: *r.engine}
	started, err := r.startPause(c, pod)
	if err == nil && !started.Running {
		err = supervisor.ErrLost
		if exit := <-started.Exited; exit != nil {
			err = errors.New(startError(c.dir, exit))
		}
	}
	if err != nil {
		return nil, errors.Join(err, r.discard(c))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isClosed() {
		return nil, errClosed
	}
	r.register(c)
	r.watching.Go(func() { r.watch(c, started.Exited) })
	return c, nil
}

// dropPause forgets a pause container that has ended.
func (r *Runtime) dropPause(s *sandbox) error {
	r.mu.Lock()
	c := s.pause
	r.mu.Unlock()
	if c == nil {
		return nil
	}
	if err := r.discard(c); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s.pause = nil
	return nil
}

func (r *Runtime) startPause(c *container, pod *corev1.Pod) (supervisor.Started, error) {
	if err := r.preparePause(c, pod); err != nil {
		return supervisor.Started{}, err
	}
	client, err := r.link.get()
	if err != nil {
		return supervisor.Started{}, err
	}
	return client.Start(r.launch(c, supervisor.Process{ID: c.id, Dir: c.dir}, "run", "--bundle", r.specDir(c)))
}

func (r *Runtime) preparePause(c *container, pod *corev1.Pod) error {
	program, err := pauseProgram()
	if err != nil {
		return err
	}
	if err := cmp.Or(os.MkdirAll(c.path(bundleDir), 0o700), writeRecord(c.path(containerFile), c.containerRecord)); err != nil {
		return err
	}
	root, err := (&stage{c: c}).place(true)
	if err != nil {
		return err
	}
	file := filepath.Join(root, "pause")
	if err := cmp.Or(os.WriteFile(file, program, 0o555), os.Chmod(file, 0o555), c.sandbox.giveToRoot(root, file)); err != nil {
		return err
	}
	config := &specs.Spec{
		Version: specVersion,
		Root:    &specs.Root{Path: root, Readonly: true},
		Process: &specs.Process{Args: []string{"/pause"}, Cwd: "/", User: specs.User{UID: pauseUser, GID: pauseUser}},
		Mounts:  basicMounts(),
		Linux:   c.sandbox.linux(pod, ""),
	}
	if err := r.confine(config, corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}); err != nil {
		return err
	}
	if err := r.limit(c, runtime.ContainerSpec{Pod: pod, Container: &corev1.Container{}}, config); err != nil {
		return err
	}
	config.Process.OOMScoreAdj = nil // Killing it would free nothing, and end the whole Pod.
	return r.writeSpec(c, config)
}

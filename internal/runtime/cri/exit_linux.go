package cri

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
)

const killedCode = 137

// follow records how a container is, and if it runs, will record its end. It reports false
// for one that the runtime has not tried to start.
func (r *Runtime) follow(ctx context.Context, c *container) (bool, error) {
	answer, err := r.pods.ContainerStatus(ctx, &api.ContainerStatusRequest{ContainerId: c.id(), Verbose: true})
	now := answer.GetStatus()
	if err != nil && !isGone(err) {
		return false, err
	}
	if now.GetState() == api.ContainerState_CONTAINER_RUNNING {
		c.process = findProcess(c.id(), answer.Info)
	}
	if c.StartedAt.IsZero() {
		if now == nil || now.State == api.ContainerState_CONTAINER_CREATED {
			return false, nil
		}
		_ = r.amend(c.sandbox, func() { c.noteStart(now) }) // The runtime has all this too.
	}
	if now == nil || now.State == api.ContainerState_CONTAINER_EXITED {
		r.finish(c, now, false)
	} else {
		r.spawn(func() { r.watch(c) })
	}
	return true, nil
}

func (c *container) noteStart(now *api.ContainerStatus) {
	c.StartedAt, c.ImageID = time.Unix(0, cmp.Or(now.StartedAt, now.FinishedAt, now.CreatedAt)), cmp.Or(now.ImageRef, c.ImageID)
	if user := now.User.GetLinux(); user != nil {
		c.User = &corev1.LinuxContainerUser{UID: user.Uid, GID: user.Gid, SupplementalGroups: user.SupplementalGroups}
	}
}

// watch asks the runtime about a container once its process has ended, or all along if that
// cannot be seen, until the runtime has the exit.
func (r *Runtime) watch(c *container) {
	if r.rotator != nil {
		r.rotator.add(c)
		defer r.rotator.remove(c)
		r.rotateIfFull(c)
	}
	starved := false
	if c.process != nil {
		group := r.cgroups.container(c)
		c.process.await(r.life)
		starved = group.OOMKilled() // The runtime may hear of that only after the exit.
	}
	persist(r.life, func() bool {
		answer, err := r.pods.ContainerStatus(r.life, &api.ContainerStatusRequest{ContainerId: c.id()})
		switch state := answer.GetStatus().GetState(); {
		case isGone(err), state == api.ContainerState_CONTAINER_EXITED:
			r.finish(c, answer.GetStatus(), starved)
			return true
		case state == api.ContainerState_CONTAINER_UNKNOWN: // It may not be replaced while it might run.
			_, _ = r.pods.StopContainer(r.life, &api.StopContainerRequest{ContainerId: c.id()})
		}
		return false
	})
}

// finish records an exit and passes it on. The status is nil if the runtime has lost the container.
func (r *Runtime) finish(c *container, last *api.ContainerStatus, starved bool) {
	exit := &runtime.Exit{Code: killedCode, Reason: "Unknown", At: time.Now()}
	if last != nil {
		exit.Code, exit.Reason, exit.Message = last.ExitCode, last.Reason, last.Message
		if last.FinishedAt > 0 {
			exit.At = time.Unix(0, last.FinishedAt)
		}
		if starved && exit.Code == killedCode {
			exit.Reason = "OOMKilled"
		}
	}
	exit.Message = cmp.Or(logs.TerminationMessage(c.messageFile(), c.logPath(), c.MessagePolicy, exit.Code), exit.Message)
	var report runtime.Container
	var exited func(runtime.Container)
	if err := r.amend(c.sandbox, func() {
		c.Exit = exit
		report, exited = c.report(), r.exited
	}); err != nil {
		r.config.Log.Warn("cannot record the exit of a container", "container", c.ID, "error", err)
	}
	exited(report)
	close(c.ended)
}

// followSandbox ends a Pod's containers if its sandbox dies, so that the agent makes all anew.
func (r *Runtime) followSandbox(s *sandbox, info map[string]string) {
	id := s.ID
	pause := findProcess(id, info)
	if pause == nil {
		return // The next start of a container finds out.
	}
	r.spawn(func() {
		if pause.await(r.life); r.life.Err() != nil {
			return
		}
		var doomed []*container
		r.mu.Lock()
		if s.ID == id && s.Running {
			s.Running, doomed = false, append(doomed, s.Containers...)
		}
		r.mu.Unlock()
		for _, c := range doomed {
			r.stopWithin(c, int64(s.Grace.Seconds()))
		}
	})
}

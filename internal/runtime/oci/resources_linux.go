package oci

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// limit makes a container's cgroup. The engine is told no limits but the device rules, so it
// holds none that it could put back after a resize.
func (r *Runtime) limit(c *container, spec runtime.ContainerSpec, config *specs.Spec) error {
	spec.Pod = c.sandbox.classed(spec.Pod)
	limits, score, err := r.cgroups.tree.Admit(spec)
	if err != nil {
		return err
	}
	config.Process.OOMScoreAdj = &score
	group := r.cgroups.container(c)
	if !group.Unified() {
		group = group.Legacy()
	}
	if err := group.Create(); err != nil {
		return err
	}
	if c.Engine.OwnCgroups {
		if err := group.LimitDevices(config.Linux.Resources.Devices); err != nil {
			return err
		}
		config.Linux.Resources = nil
	} else {
		config.Linux.CgroupsPath = r.cgroups.specPath(c)
	}
	return group.Limit(limits)
}

// passOnOOMScore gives a command that has just started its container's score. crun leaves it
// with the supervisor's, which may shield it from the kernel.
func (r *Runtime) passOnOOMScore(c *container, command supervisor.Process, score *int) {
	var pid int
	if score != nil && readRecord(filepath.Join(command.Dir, supervisor.PIDFile), &pid) && slices.Contains(r.cgroups.container(c).Processes(), pid) {
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", pid), fmt.Append(nil, *score), 0) // It may have ended.
	}
}

// classed returns a Pod with the QoS class under which its sandbox was made.
func (s *sandbox) classed(pod *corev1.Pod) *corev1.Pod {
	if pod.Status.QOSClass == s.QOS {
		return pod
	}
	same := *pod
	same.Status.QOSClass = s.QOS
	return &same
}

// limitPod makes the cgroup of a Pod, and unlimitPod removes it if it is there.
func (r *Runtime) limitPod(s *sandbox, pod *corev1.Pod) error {
	return r.cgroups.tree.AddPod(s.classed(pod))
}

func (r *Runtime) unlimitPod(s *sandbox) error {
	r.cgroups.meter.Forget(s.uid)
	return r.cgroups.tree.RemovePod(s.uid, s.QOS)
}

// runningIn lists the containers of a sandbox that have not ended.
func (r *Runtime) runningIn(s *sandbox) (running []*container) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range s.containers {
		if !c.hasEnded() {
			running = append(running, c)
		}
	}
	return running
}

// Resize implements runtime.Runtime.
func (r *Runtime) Resize(_ context.Context, pod *corev1.Pod) error {
	s, running := r.sandbox(pod.UID)
	if running == nil {
		return fmt.Errorf("the sandbox of Pod %s is not running", pod.UID)
	}
	ids := map[string]string{}
	for _, c := range r.runningIn(s) {
		ids[c.Name] = c.id
	}
	return r.cgroups.tree.Resize(s.classed(pod), ids, func(id string, limits cgroup.Limits) error {
		return r.adjust(id, func(group cgroup.Group) error { return group.Resize(limits) })
	})
}

// Pin implements runtime.Runtime.
func (r *Runtime) Pin(_ context.Context, id, cpus string) error {
	return r.adjust(id, func(group cgroup.Group) error { return group.Pin(cpus) })
}

// adjust changes a container's cgroup. It is no failure that the container has ended.
func (r *Runtime) adjust(id string, change func(cgroup.Group) error) error {
	c := r.container(id)
	if c == nil {
		return nil
	}
	if err := change(r.cgroups.container(c)); !c.hasEnded() {
		return err
	}
	return nil
}

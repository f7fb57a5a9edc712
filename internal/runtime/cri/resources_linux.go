package cri

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/logs/rotation"
	"github.com/proa-project/proa/internal/runtime/meter"
)

// byLeaf returns a Pod's running containers by the names of their cgroups.
func (r *Runtime) byLeaf(s *sandbox) map[string]*container {
	running := map[string]*container{}
	for _, c := range r.runningIn(s) {
		running[r.cgroups.leaf(c)] = c
	}
	return running
}

// Resize implements runtime.Runtime.
func (r *Runtime) Resize(ctx context.Context, pod *corev1.Pod) error {
	s, now := r.sandbox(pod.UID)
	if !now.Running {
		return runtime.ErrNoSandbox
	}
	pod = s.classed(pod)
	running, leaves := r.byLeaf(s), map[string]string{}
	for leaf, c := range running {
		leaves[c.Name] = leaf
	}
	update := func(leaf string, limits cgroup.Limits) error {
		return r.adjust(ctx, running[leaf], r.cgroups.resources(limits))
	}
	if !r.cgroups.systemd {
		return r.cgroups.tree.Resize(pod, leaves, update)
	}
	wanted := map[string]cgroup.Limits{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if leaf, runs := leaves[c.Name]; runs {
			wanted[leaf] = r.cgroups.tree.Policy().Container(runtime.ContainerSpec{Pod: pod, Container: &c})
			if limit, used := wanted[leaf].Memory, r.cgroups.pod(s).Child(leaf).Memory(); limit > 0 && used > limit {
				return fmt.Errorf("cannot decrease memory limits: attempting to set container %q memory limit (%d) below current usage (%d)", c.Name, limit, used)
			}
		}
	}
	for leaf, limits := range wanted {
		if err := update(leaf, limits); err != nil {
			return err
		}
	}
	return nil
}

// Pin implements runtime.Runtime.
func (r *Runtime) Pin(ctx context.Context, id, cpus string) error {
	if c := r.container(id); c != nil {
		return r.adjust(ctx, c, &api.LinuxContainerResources{CpusetCpus: cpus})
	}
	return nil
}

// adjust changes those of a container's limits that are set. It is no failure that it has ended.
func (r *Runtime) adjust(ctx context.Context, c *container, resources *api.LinuxContainerResources) error {
	if err := unlessGone(r.pods.UpdateContainerResources(ctx, &api.UpdateContainerResourcesRequest{ContainerId: c.id(), Linux: resources})); !c.hasEnded() {
		return err
	}
	return nil
}

// NodeUsage implements runtime.Meter.
func (r *Runtime) NodeUsage(context.Context) (runtime.NodeUsage, error) {
	return r.cgroups.meter.Node(r.cgroups.node(), r.config.Dir, r.imageDir)
}

// PodUsage implements runtime.Meter.
func (r *Runtime) PodUsage(ctx context.Context, pod types.UID, withDisk bool) (runtime.PodUsage, error) {
	s, now := r.sandbox(pod)
	if !now.Running {
		return runtime.PodUsage{}, nil
	}
	running := r.byLeaf(s)
	var containers []runtime.ContainerUsage
	for leaf, c := range running {
		used := runtime.ContainerUsage{ID: leaf, Name: c.Name, StartedAt: c.StartedAt}
		if withDisk {
			if err := r.measureFiles(ctx, c, &used); err != nil && !c.hasEnded() {
				return runtime.PodUsage{}, err
			}
		}
		containers = append(containers, used)
	}
	usage := r.cgroups.meter.Pod(pod, r.cgroups.pod(s), containers, len(now.Addresses) == 0)
	for i, used := range usage.Containers {
		usage.Containers[i].ID = running[used.ID].ID
	}
	return usage, nil
}

func (r *Runtime) measureFiles(ctx context.Context, c *container, used *runtime.ContainerUsage) error {
	answer, err := r.pods.ContainerStats(ctx, &api.ContainerStatsRequest{ContainerId: c.id()})
	if err != nil {
		return err
	}
	layer := answer.Stats.GetWritableLayer()
	used.Layer = runtime.DiskUsage{Bytes: int64(layer.GetUsedBytes().GetValue()), Inodes: int64(layer.GetInodesUsed().GetValue())}
	earlier, err := rotation.Earlier(c.logPath())
	if err == nil {
		used.Logs, err = meter.Files(ctx, append(earlier, c.logPath())...)
	}
	return err
}

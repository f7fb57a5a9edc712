package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/runtime"
)

// usedVolumes leaves out those that no container mounts, which cannot hold a Pod up.
func usedVolumes(pod *corev1.Pod) []*corev1.Volume {
	var used []*corev1.Volume
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		mounts := func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == v.Name })
		}
		if slices.ContainsFunc(pod.Spec.Containers, mounts) || slices.ContainsFunc(pod.Spec.InitContainers, mounts) {
			used = append(used, v)
		}
	}
	return used
}

// syncVolumes writes what each volume should hold now. One that fails keeps what it had.
func (a *agent) syncVolumes(state *podState) []loop.Step {
	state.volumesCurrent, state.volumesRetryAt = true, time.Time{}
	pod := state.pod
	failed := func(name string, err error) {
		a.env.Record(loop.Warning(pod, "FailedMount", "MountVolume.SetUp failed for volume %q : %v", name, err))
		state.volumesRetryAt = a.env.Now().Add(retryLimit)
		a.lifecycles.Add(state.uid)
	}
	var steps []loop.Step
	for _, v := range usedVolumes(pod) {
		spec, err := volume.Resolve(v, pod, a.env, a.Capacity)
		if err != nil {
			failed(v.Name, err)
			continue
		}
		var path string
		steps = append(steps, a.step(state, func(ctx context.Context) (err error) {
			path, err = a.Volumes.Sync(ctx, pod.UID, spec)
			return err
		}, func(err error) {
			if err != nil {
				failed(v.Name, err)
				return
			}
			if state.volumePaths == nil {
				state.volumePaths = map[string]string{}
			}
			state.volumePaths[v.Name] = path
		}).Optional())
	}
	return steps
}

func mountsOf(state *podState, container *corev1.Container) ([]runtime.Mount, error) {
	var mounts []runtime.Mount
	volumes := state.pod.Spec.Volumes
	for _, mount := range container.VolumeMounts {
		path, made := state.volumePaths[mount.Name]
		if !made {
			return nil, fmt.Errorf("volume %q is not ready", mount.Name)
		}
		if mount.SubPath != "" || mount.SubPathExpr != "" {
			// To mount the whole volume would show the container more than it was meant to see.
			return nil, fmt.Errorf("volume %q is mounted with a subPath, which Proa does not support", mount.Name)
		}
		v := &volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		mounts = append(mounts, runtime.Mount{Source: path, Target: mount.MountPath, ReadOnly: mount.ReadOnly || volume.Managed(v)})
	}
	return mounts, nil
}

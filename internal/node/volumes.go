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

// simulated reports whether nothing will read the files of volumes.
func (a *agent) simulated() bool { return a.Volumes == volume.Nowhere{} }

// ignores spares a simulated node the cost of the volume that nearly every Pod has.
func (a *agent) ignores(v *corev1.Volume) bool { return a.simulated() && volume.OnlyCredentials(v) }

// usedVolumes leaves out those that no container mounts, which cannot hold a Pod up.
func (a *agent) usedVolumes(pod *corev1.Pod) []*corev1.Volume {
	var used []*corev1.Volume
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		mounts := func(container corev1.Container) bool {
			return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == v.Name })
		}
		if !a.ignores(v) && (slices.ContainsFunc(pod.Spec.Containers, mounts) || slices.ContainsFunc(pod.Spec.InitContainers, mounts)) {
			used = append(used, v)
		}
	}
	return used
}

// refreshVolumes returns no steps while the volumes hold what they should.
func (a *agent) refreshVolumes(state *podState) []loop.Step {
	if state.volumesCurrent && (state.volumesDueAt.IsZero() || a.env.Now().Before(state.volumesDueAt)) {
		return nil
	}
	return a.syncVolumes(state)
}

// syncVolumes writes what each volume should hold now. One that fails keeps what it had.
func (a *agent) syncVolumes(state *podState) []loop.Step {
	pod, used := state.pod, a.usedVolumes(state.pod)
	if requests := a.requestTokens(state, used); len(requests) > 0 {
		state.volumesCurrent = false
		return requests
	}
	state.volumesCurrent, state.volumesDueAt = true, time.Time{}
	dueBy := func(t time.Time) { state.volumesDueAt = loop.Plan{WakeAt: state.volumesDueAt}.WakeBy(t).WakeAt }
	for _, t := range state.tokens {
		dueBy(t.dueAt)
	}
	failed := func(name string, err error) {
		a.env.Record(loop.Warning(pod, "FailedMount", "MountVolume.SetUp failed for volume %q : %v", name, err))
		dueBy(a.env.Now().Add(retryLimit))
		a.lifecycles.Add(state.uid)
	}
	var steps []loop.Step
	for _, v := range used {
		spec, err := volume.Resolve(v, pod, a.env, a.Capacity, func(source *corev1.ServiceAccountTokenProjection) (string, error) {
			return a.tokenFor(state, source)
		})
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

func (a *agent) mountsOf(state *podState, container *corev1.Container) ([]runtime.Mount, error) {
	var mounts []runtime.Mount
	volumes := state.pod.Spec.Volumes
	for _, mount := range container.VolumeMounts {
		v := &volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if a.ignores(v) {
			continue
		}
		path, made := state.volumePaths[mount.Name]
		if !made {
			return nil, fmt.Errorf("volume %q is not ready", mount.Name)
		}
		if mount.SubPath != "" || mount.SubPathExpr != "" {
			// To mount the whole volume would show the container more than it was meant to see.
			return nil, fmt.Errorf("volume %q is mounted with a subPath, which Proa does not support", mount.Name)
		}
		mounts = append(mounts, runtime.Mount{Source: path, Target: mount.MountPath, ReadOnly: mount.ReadOnly || volume.Managed(v)})
	}
	return mounts, nil
}

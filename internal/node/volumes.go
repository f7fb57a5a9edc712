package node

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/volume"
)

// simulated reports whether nothing will read the files of volumes.
func (a *agent) simulated() bool { return a.Volumes == volume.Nowhere{} }

// ignores spares a simulated node the cost of the volume that nearly every Pod has.
func (a *agent) ignores(v *corev1.Volume) bool { return a.simulated() && volume.OnlyCredentials(v) }

func mounts(container *corev1.Container, volume string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume })
}

// usedVolumes leaves out images, and those that no container uses, which cannot hold a Pod up.
func (a *agent) usedVolumes(state *podState) (used []*corev1.Volume) {
	for i := range state.pod.Spec.Volumes {
		v := &state.pod.Spec.Volumes[i]
		uses := func(m member) bool {
			return mounts(m.spec, v.Name) || slices.ContainsFunc(m.spec.Env, func(variable corev1.EnvVar) bool {
				return fileKeyOf(variable) != nil && fileKeyOf(variable).VolumeName == v.Name
			})
		}
		if v.Image == nil && !a.ignores(v) && slices.ContainsFunc(state.everyone(), uses) {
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
	pod, used := state.pod, a.usedVolumes(state)
	if requests := a.requestTokens(state, used); len(requests) > 0 {
		state.volumesCurrent = false
		return requests
	}
	state.volumesCurrent, state.volumesDueAt = true, time.Time{}
	dueBy := func(t time.Time) { state.volumesDueAt = loop.Plan{WakeAt: state.volumesDueAt}.WakeBy(t).WakeAt }
	for _, t := range state.tokens {
		dueBy(t.dueAt)
	}
	fail := func(name string, err error) {
		a.env.Record(loop.Warning(pod, "FailedMount", "MountVolume.SetUp failed for volume %q : %v", name, err))
		dueBy(a.env.Now().Add(retryLimit))
		a.lifecycles.Add(state.uid)
	}
	var steps []loop.Step
	for _, v := range used {
		spec, err := volume.Resolve(v, pod, a.readerFor(state), a.self.allocatable, func(source *corev1.ServiceAccountTokenProjection) (string, error) {
			return a.tokenFor(state, source)
		})
		if err != nil {
			fail(v.Name, err)
			continue
		}
		var path string
		steps = append(steps, a.step(state, func(ctx context.Context) (err error) {
			path, err = a.Volumes.Sync(ctx, pod.UID, spec)
			return err
		}, func(err error) {
			if err != nil {
				fail(v.Name, err)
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

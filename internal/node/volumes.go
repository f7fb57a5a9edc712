package node

import (
	"context"
	"errors"
	"fmt"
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

func attaches(container *corev1.Container, volume string) bool {
	return slices.ContainsFunc(container.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == volume })
}

// usedVolumes leaves out images, and those that no container uses, which cannot hold a Pod up.
func (a *agent) usedVolumes(state *podState) (used []*corev1.Volume) {
	for i := range state.pod.Spec.Volumes {
		v := &state.pod.Spec.Volumes[i]
		uses := func(m member) bool {
			return mounts(m.spec, v.Name) || attaches(m.spec, v.Name) || slices.ContainsFunc(m.spec.Env, func(variable corev1.EnvVar) bool {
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
	for _, t := range state.tokens {
		state.volumesDueBy(t.dueAt)
	}
	var steps []loop.Step
	for _, v := range used {
		if isProvided(v) {
			switch more, err := a.provide(state, v); {
			case err == nil:
				steps = append(steps, more...)
			case errors.Is(err, errUnsynced):
				state.volumesCurrent = false
			case errors.Is(err, errNoTokenYet):
				state.volumesCurrent = false
				a.lifecycles.Add(state.uid)
			default:
				a.failVolume(state, v.Name, err, retryLimit)
			}
			continue
		}
		spec, err := volume.Resolve(v, pod, a.readerFor(state), a.self.allocatable, func(source *corev1.ServiceAccountTokenProjection) (string, error) {
			return a.tokenFor(state, source)
		})
		if err != nil {
			a.failVolume(state, v.Name, err, retryLimit)
		} else {
			steps = append(steps, a.syncVolume(state, spec))
		}
	}
	return steps
}

func (a *agent) syncVolume(state *podState, spec volume.Spec) loop.Step {
	var path string
	return a.step(state, func(ctx context.Context) (err error) {
		path, err = a.Volumes.Sync(ctx, state.uid, spec)
		return err
	}, func(err error) {
		if err != nil {
			a.failVolume(state, spec.Name, err, retryLimit)
		} else {
			state.setVolumePath(spec.Name, path)
		}
	}).Optional()
}

func (s *podState) setVolumePath(name, path string) {
	if s.volumePaths == nil {
		s.volumePaths = map[string]string{}
	}
	s.volumePaths[name] = path
}

func (s *podState) volumesDueBy(t time.Time) {
	s.volumesDueAt = loop.Plan{WakeAt: s.volumesDueAt}.WakeBy(t).WakeAt
}

func (a *agent) failVolume(state *podState, name string, err error, wait time.Duration) {
	if _, worded := errors.AsType[mountError](err); !worded {
		err = fmt.Errorf("MountVolume.SetUp failed for volume %q : %w", name, err)
	}
	a.env.Record(loop.Warning(state.pod, "FailedMount", "%v", err))
	a.retryVolumes(state, wait)
}

func (a *agent) retryVolumes(state *podState, wait time.Duration) {
	state.volumesDueBy(a.env.Now().Add(wait))
	a.lifecycles.Add(state.uid)
}

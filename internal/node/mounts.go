package node

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/runtime"
)

// subPath is a mount whose source has yet to be made.
type subPath struct {
	volume.Part
	name string
	// mount is its place among the container's.
	mount int
}

// mountsOf returns what a container mounts, and which of that is a part of a volume.
func (a *agent) mountsOf(state *podState, container *corev1.Container, env variables) (all []runtime.Mount, parts []subPath, err error) {
	volumes := state.pod.Spec.Volumes
	for i, mount := range container.VolumeMounts {
		v := &volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if a.ignores(v) {
			continue
		}
		made := runtime.Mount{
			Target: mount.MountPath, ReadOnly: mount.ReadOnly || volume.Managed(v) || v.Image != nil || state.readOnly(v.Name),
			Recursive: a.recursiveMode(state.pod, &mount) == corev1.RecursiveReadOnlyEnabled,
		}
		if mode := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone); mode != corev1.MountPropagationNone {
			made.Propagation = mode
		}
		if !made.Recursive && ptr.Deref(mount.RecursiveReadOnly, "") == corev1.RecursiveReadOnlyEnabled {
			return nil, nil, fmt.Errorf("volume %q requested recursive read-only mode, but it is not supported by the runtime", mount.Name)
		}
		part, err := subPathOf(&mount, env)
		if err != nil {
			return nil, nil, err
		}
		path, ready := state.volumePaths[mount.Name]
		switch made.Source = path; {
		case v.Image != nil:
			made.Image, made.Source = new(state.volumeImages[v.Name]), part
		case !ready:
			return nil, nil, fmt.Errorf("volume %q is not ready", mount.Name)
		case part != "":
			parts = append(parts, subPath{volume.Part{Container: container.Name, Index: i, Volume: path, Path: part}, mount.Name, len(all)})
		}
		all = append(all, made)
	}
	return all, parts, nil
}

func (s *podState) readOnly(volume string) bool {
	return s.provided[volume] != nil && s.provided[volume].readOnly
}

// blockDevicesOf returns the volumes that a container gets as devices.
func blockDevicesOf(state *podState, container *corev1.Container) (devices []runtime.Device, err error) {
	for _, wanted := range container.VolumeDevices {
		path, ready := state.volumePaths[wanted.Name]
		if !ready {
			return nil, fmt.Errorf("volume %q is not ready", wanted.Name)
		}
		device := runtime.Device{Source: path, Target: wanted.DevicePath, Permissions: "mrw"}
		if state.readOnly(wanted.Name) {
			device.Permissions = "r"
		}
		devices = append(devices, device)
	}
	return devices, nil
}

func subPathOf(mount *corev1.VolumeMount, env variables) (string, error) {
	var missing []string
	part := cmp.Or(mount.SubPath, expand(mount.SubPathExpr, func(name string) (string, bool) {
		if env[name] == "" {
			missing = append(missing, name)
		}
		return env[name], true
	}))
	switch slices.Sort(missing); {
	case len(missing) > 0:
		return "", fmt.Errorf("missing value for %s", strings.Join(slices.Compact(missing), ", "))
	case strings.HasPrefix(part, "/"):
		return "", fmt.Errorf("error SubPath `%s` must not be an absolute path", part)
	case slices.Contains(strings.Split(part, "/"), ".."):
		return "", fmt.Errorf("unable to provision SubPath `%s`: must not contain '..'", part)
	}
	return part, nil
}

// recursiveMode returns Enabled if a mount asks for that and the Pod's runtime can do it.
func (a *agent) recursiveMode(pod *corev1.Pod, mount *corev1.VolumeMount) corev1.RecursiveReadOnlyMode {
	if ptr.Deref(mount.RecursiveReadOnly, corev1.RecursiveReadOnlyDisabled) == corev1.RecursiveReadOnlyDisabled {
		return corev1.RecursiveReadOnlyDisabled
	}
	name, _ := a.handlerOf(pod) // without its class the Pod does not start
	for _, handler := range a.Runtime.Features().Handlers {
		if (a.Script != nil || handler.Name == name) && handler.Features != nil && isTrue(handler.Features.RecursiveReadOnlyMounts) {
			return corev1.RecursiveReadOnlyEnabled
		}
	}
	return corev1.RecursiveReadOnlyDisabled
}

func (a *agent) mountStatuses(m member) (statuses []corev1.VolumeMountStatus) {
	for i := range m.spec.VolumeMounts {
		mount := &m.spec.VolumeMounts[i]
		status := corev1.VolumeMountStatus{Name: mount.Name, MountPath: mount.MountPath, ReadOnly: mount.ReadOnly}
		if mount.ReadOnly {
			status.RecursiveReadOnly = new(a.recursiveMode(m.of.pod, mount))
		}
		statuses = append(statuses, status)
	}
	return statuses
}

package podspec

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

func hasNoBacksteps(name string) []string {
	for part := range strings.SplitSeq(name, "/") {
		if part == ".." {
			return []string{"must not contain '..'"}
		}
	}
	return nil
}

// staysInside is the format of a path that is joined to a directory.
func staysInside(name string) []string {
	if path.IsAbs(name) {
		return append([]string{"must be a relative path"}, hasNoBacksteps(name)...)
	}
	return hasNoBacksteps(name)
}

// isVolumeFile also keeps clear of the "..data" entries by which a volume is swapped atomically.
func isVolumeFile(name string) []string {
	if strings.HasPrefix(name, "..") && !strings.HasPrefix(name, "../") {
		return append(staysInside(name), "must not start with '..'")
	}
	return staysInside(name)
}

func (v *validator) mounts(container *field.Path, c *corev1.Container) {
	paths := sets.Set[string]{}
	for i := range c.VolumeMounts {
		mount, list := &c.VolumeMounts[i], container.Child("volumeMounts")
		at := list.Index(i)
		v.Present(at.Child("name"), mount.Name)
		if v.volumes[mount.Name] == nil {
			v.Add(field.NotFound(at.Child("name"), mount.Name))
		}
		v.Present(at.Child("mountPath"), mount.MountPath)
		if check.Repeats(paths, mount.MountPath) {
			v.Invalid(at.Child("mountPath"), mount.MountPath, "must be unique")
		}
		if slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == mount.Name }) {
			v.Invalid(at.Child("name"), mount.Name, "must not already exist in volumeDevices")
		}
		if slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.DevicePath == mount.MountPath }) {
			v.Invalid(at.Child("mountPath"), mount.MountPath, "must not already exist as a path in volumeDevices")
		}
		if mount.SubPath != "" && mount.SubPathExpr != "" {
			v.Invalid(at.Child("subPathExpr"), mount.SubPathExpr, "subPathExpr and subPath are mutually exclusive")
		}
		// Kubernetes reports the rest without the mount's index.
		v.OptionalText(list.Child("subPath"), mount.SubPath, staysInside)
		v.OptionalText(list.Child("subPathExpr"), mount.SubPathExpr, staysInside)
		v.mountOptions(list, mount, c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false))
	}
}

func (v *validator) mountOptions(list *field.Path, mount *corev1.VolumeMount, privileged bool) {
	propagation := ptr.Deref(mount.MountPropagation, corev1.MountPropagationNone)
	if propagation != corev1.MountPropagationNone {
		at := list.Child("mountPropagation")
		check.OneOf(&v.Errors, at, propagation,
			corev1.MountPropagationBidirectional, corev1.MountPropagationHostToContainer, corev1.MountPropagationNone)
		if propagation == corev1.MountPropagationBidirectional && !privileged {
			v.Forbidden(at, "Bidirectional mount propagation is available only to privileged containers")
		}
	}
	if mount.RecursiveReadOnly == nil {
		return
	}
	at, mode := list.Child("recursiveReadOnly"), *mount.RecursiveReadOnly
	check.OneOf(&v.Errors, at, mode, corev1.RecursiveReadOnlyDisabled, corev1.RecursiveReadOnlyEnabled, corev1.RecursiveReadOnlyIfPossible)
	if mode == corev1.RecursiveReadOnlyEnabled || mode == corev1.RecursiveReadOnlyIfPossible {
		if !mount.ReadOnly {
			v.Forbidden(at, "may only be specified when readOnly is true")
		}
		if propagation != corev1.MountPropagationNone {
			v.Forbidden(at, "may only be specified when mountPropagation is None or not specified")
		}
	}
}

func (v *validator) devices(container *field.Path, c *corev1.Container) {
	names, paths := sets.Set[string]{}, sets.Set[string]{}
	for i, device := range c.VolumeDevices {
		at := container.Child("volumeDevices").Index(i)
		name, devicePath := at.Child("name"), at.Child("devicePath")
		v.Present(name, device.Name)
		if check.Repeats(names, device.Name) {
			v.Invalid(name, device.Name, "must be unique")
		}
		switch volume := v.volumes[device.Name]; {
		case volume == nil:
			v.Add(field.NotFound(name, device.Name))
		case volume.PersistentVolumeClaim == nil && volume.Ephemeral == nil:
			v.Invalid(name, device.Name, "can only use volume source type of PersistentVolumeClaim or Ephemeral for block mode")
		}
		v.Present(devicePath, device.DevicePath)
		if check.Repeats(paths, device.DevicePath) {
			v.Invalid(devicePath, device.DevicePath, "must be unique")
		}
		if len(hasNoBacksteps(device.DevicePath)) > 0 {
			v.Invalid(devicePath, device.DevicePath, "can not contain backsteps ('..')")
		}
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == device.Name }) {
			v.Invalid(name, device.Name, "must not already exist in volumeMounts")
		}
		if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == device.DevicePath }) {
			v.Invalid(devicePath, device.DevicePath, "must not already exist as a path in volumeMounts")
		}
	}
}

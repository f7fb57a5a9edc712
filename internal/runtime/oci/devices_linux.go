package oci

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"tags.cncf.io/container-device-interface/pkg/cdi"

	"github.com/proa-project/proa/internal/runtime"
)

// addDevices comes after confine, whose rules it adds to.
func (r *Runtime) addDevices(config *specs.Spec, spec runtime.ContainerSpec) error {
	for _, wanted := range spec.Devices {
		found, err := devicesAt(wanted.Source, path.Join("/", wanted.Target))
		if err != nil {
			return err
		}
		for _, device := range found {
			config.Linux.Devices = append(slices.DeleteFunc(config.Linux.Devices, func(other specs.LinuxDevice) bool { return other.Path == device.Path }), device)
			config.Linux.Resources.Devices = append(config.Linux.Resources.Devices, specs.LinuxDeviceCgroup{
				Allow: true, Type: device.Type, Major: &device.Major, Minor: &device.Minor, Access: cmp.Or(wanted.Permissions, "rw"),
			})
		}
	}
	config.Annotations = spec.Annotations
	_, names, err := cdi.ParseAnnotations(spec.Annotations)
	if names = append(names, spec.CDIDevices...); err != nil || len(names) == 0 {
		return err
	}
	// Drivers write their files just before they are needed, so they are read each time.
	files, err := cdi.NewCache(cdi.WithAutoRefresh(false))
	if err != nil {
		return err
	}
	before := slices.Clone(config.Mounts)
	if _, err := files.InjectDevices(config, names...); err != nil {
		return fmt.Errorf("CDI device injection failed: %w", err)
	}
	for _, named := range hostPaths(config) {
		if r.config.Locate != nil && !slices.ContainsFunc(before, func(own specs.Mount) bool { return own.Source == *named }) {
			if *named, err = r.config.Locate(*named); err != nil {
				return err
			}
		}
	}
	return nil
}

// hostPaths returns the places where a CDI file can have named a file of the node.
func hostPaths(config *specs.Spec) (paths []*string) {
	for i := range config.Mounts {
		paths = append(paths, &config.Mounts[i].Source)
	}
	if h := config.Hooks; h != nil {
		for _, hooks := range [][]specs.Hook{h.Prestart, h.CreateRuntime, h.CreateContainer, h.Poststart, h.Poststop} { //nolint:staticcheck // CDI still offers it
			for i := range hooks {
				paths = append(paths, &hooks[i].Path)
			}
		}
	}
	return paths
}

// devicesAt describes a device of the host, or all those in a directory.
func devicesAt(source, target string) (found []specs.LinuxDevice, err error) {
	if source, err = filepath.EvalSymlinks(source); err != nil {
		return nil, err
	}
	err = filepath.WalkDir(source, func(at string, _ fs.DirEntry, err error) error {
		if device, is := deviceAt(at); is {
			device.Path = path.Join(target, at[len(source):])
			found = append(found, device)
		}
		return err
	})
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("%s is not a device", source)
	}
	return found, err
}

func deviceAt(path string) (device specs.LinuxDevice, is bool) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&fs.ModeDevice == 0 {
		return device, false
	}
	stat, kind := info.Sys().(*syscall.Stat_t), "b"
	if info.Mode()&fs.ModeCharDevice != 0 {
		kind = "c"
	}
	return specs.LinuxDevice{
		Path: path, Type: kind, Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev)),
		FileMode: new(info.Mode().Perm()), UID: &stat.Uid, GID: &stat.Gid,
	}, true
}

// hostDevices lists the devices that a privileged container gets.
func hostDevices() []specs.LinuxDevice {
	var devices []specs.LinuxDevice
	// Devices come and go, so one that cannot be read is left out.
	_ = filepath.WalkDir("/dev", func(path string, _ fs.DirEntry, _ error) error {
		if path == "/dev/pts" || path == "/dev/shm" || path == "/dev/mqueue" {
			return fs.SkipDir
		}
		if device, is := deviceAt(path); is && path != "/dev/console" && path != "/dev/ptmx" {
			devices = append(devices, device)
		}
		return nil
	})
	return devices
}

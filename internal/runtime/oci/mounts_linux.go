package oci

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/mounts"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs"
)

// Options of a bind mount, by how mounts below it spread.
const (
	isolated      = "rprivate"
	fromHost      = "rslave"
	bidirectional = "rshared"
)

func access(readOnly bool) string {
	if readOnly {
		return "ro"
	}
	return "rw"
}

func specialMount(target, kind string, options ...string) specs.Mount {
	return specs.Mount{Destination: target, Type: kind, Source: kind, Options: append(options, "nosuid")}
}

func bindMount(target, source string, options ...string) specs.Mount {
	return specs.Mount{Destination: path.Join("/", target), Type: "bind", Source: source, Options: append([]string{"rbind"}, options...)}
}

// basicMounts are those without which an engine cannot start a process.
func basicMounts() []specs.Mount {
	return []specs.Mount{
		specialMount("/proc", "proc", "noexec", "nodev"),
		specialMount("/dev", "tmpfs", "strictatime", "mode=755", "size=65536k"),
		specialMount("/dev/pts", "devpts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
	}
}

// addMounts gives a container the kernel's file systems, its Pod's files and its volumes.
func (r *Runtime) addMounts(config *specs.Spec, at *stage, spec runtime.ContainerSpec, privileged bool) error {
	files, err := podFiles(at, spec, config.Root.Readonly)
	if err != nil {
		return err
	}
	sys, err := sysMount(at, spec.Pod, access(!privileged))
	if err != nil {
		return err
	}
	list := slices.Concat(basicMounts(), []specs.Mount{
		specialMount("/dev/mqueue", "mqueue", "noexec", "nodev"),
		sys,
		specialMount("/sys/fs/cgroup", "cgroup", "noexec", "nodev", "relatime", access(!privileged)),
	}, files)
	for _, m := range spec.Mounts {
		source, err := r.volumeSource(at, m)
		if err != nil {
			return err
		}
		spread, err := propagation(m)
		if err != nil {
			return err
		}
		if spread != isolated && config.Linux.RootfsPropagation != bidirectional {
			config.Linux.RootfsPropagation = spread
		}
		volume := bindMount(m.Target, source, append([]string{spread, access(m.ReadOnly || m.Image != nil)}, restrictionsOf(source)...)...)
		list = slices.DeleteFunc(list, func(other specs.Mount) bool {
			// The host's /dev comes with its own mounts.
			return other.Destination == volume.Destination ||
				volume.Destination == "/dev" && other.Type != "bind" && path.Dir(other.Destination) == "/dev"
		})
		list = append(list, volume)
	}
	// A mount would hide the deeper ones made before it.
	slices.SortStableFunc(list, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	config.Mounts = list
	return nil
}

// addImageVolumes keeps the directories that an image declares writable in a read-only root. Unlike
// containerd's, they never hide a part of a Pod's own volume.
func addImageVolumes(config *specs.Spec, at *stage, declared map[string]struct{}) error {
	if !config.Root.Readonly {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		target := path.Join("/", name)
		if target == "/" || slices.ContainsFunc(config.Mounts, func(m specs.Mount) bool { return strings.HasPrefix(target+"/", m.Destination+"/") }) {
			continue
		}
		// Nothing can change the root between this and the engine's use of the path.
		source, err := securejoin.SecureJoin(at.c.path(rootDir), target)
		if err == nil && !exists(source) {
			err = cmp.Or(os.MkdirAll(source, 0o755), at.c.sandbox.giveToRoot(source))
		}
		if err == nil {
			source, err = at.reachable(source)
		}
		if err != nil {
			return fmt.Errorf("the image's volume %s: %w", target, err)
		}
		config.Mounts = slices.Insert(config.Mounts, 0, bindMount(target, source, isolated, "rw"))
	}
	return nil
}

// sysMount does not leave sysfs to an engine in a user namespace, to which the kernel refuses it
// if the host has mounted anything over a part of its own.
func sysMount(at *stage, pod *corev1.Pod, access string) (specs.Mount, error) {
	s := at.c.sandbox
	if s.HostID == 0 {
		return specialMount("/sys", "sysfs", "noexec", "nodev", access), nil
	}
	dir, err := at.place(true)
	if err == nil {
		// It shows the network of whoever mounts it.
		err = s.enter(ownNamespaces(pod), func() error {
			return mount("sysfs", dir, "sysfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "")
		})
	}
	return bindMount("/sys", dir, isolated, "nosuid", "nodev", "noexec", access), err
}

// podFiles binds what the runtime itself provides. As under a kubelet, /etc/hosts stays
// writable in a read-only root.
func podFiles(at *stage, spec runtime.ContainerSpec, readOnlyRoot bool) (list []specs.Mount, err error) {
	c, s := at.c, at.c.sandbox
	shm := s.path(shmDir)
	if spec.Pod.Spec.HostIPC {
		shm = "/dev/shm"
	}
	list = []specs.Mount{
		bindMount("/dev/shm", shm, isolated, "rw", "nosuid", "nodev", "noexec"),
		bindMount("/etc/hosts", s.path("hosts"), isolated, "rw"),
		bindMount("/etc/hostname", s.path("hostname"), isolated, access(readOnlyRoot)),
		bindMount("/etc/resolv.conf", s.path("resolv.conf"), isolated, access(readOnlyRoot)),
	}
	if target := spec.Container.TerminationMessagePath; target != "" {
		err = errors.Join(logs.CreateMessageFile(c.path(messageFile)), s.giveToRoot(c.path(messageFile)))
		list = append(list, bindMount(target, c.path(messageFile), isolated, "rw"))
	}
	for i := 0; i < len(list) && err == nil; i++ {
		list[i].Source, err = at.reachable(list[i].Source)
	}
	return list, err
}

// volumeSource returns the path that the engine is to bind.
func (r *Runtime) volumeSource(at *stage, m runtime.Mount) (string, error) {
	if m.Image != nil {
		content, err := r.useImage(at.c, m.Image.ID)
		if err != nil {
			return "", err
		}
		return mountImage(at, content.Layers, m.Source)
	}
	var attributes uint64
	if m.ReadOnly && m.Recursive {
		attributes |= unix.MOUNT_ATTR_RDONLY
	}
	if at.c.sandbox.HostID != 0 {
		attributes |= unix.MOUNT_ATTR_IDMAP
	}
	switch {
	case attributes == 0:
		return m.Source, nil
	case m.Propagation == corev1.MountPropagationBidirectional:
		return "", fmt.Errorf("the mount at %s cannot be Bidirectional: the kernel lets no mount out of a user namespace", m.Target)
	}
	return at.bind(m.Source, attributes)
}

// propagation returns a mount's option, if the host's own mount allows what it asks for.
func propagation(m runtime.Mount) (string, error) {
	if m.Image != nil || m.Propagation == "" || m.Propagation == corev1.MountPropagationNone {
		return isolated, nil
	}
	holder, err := mounts.Holder(m.Source)
	if err != nil {
		return "", err
	}
	shared, slave := mounts.Shared(holder), strings.Contains(holder.Optional, "master:")
	switch both := m.Propagation == corev1.MountPropagationBidirectional; {
	case both && shared:
		return bidirectional, nil
	case both:
		return "", fmt.Errorf("path %q is mounted on %q but it is not a shared mount", m.Source, holder.Mountpoint)
	case shared || slave:
		return fromHost, nil
	}
	return "", fmt.Errorf("path %q is mounted on %q but it is not a shared or slave mount", m.Source, holder.Mountpoint)
}

// restrictionsOf returns the options of a path's mount that crun would clear in binding it.
func restrictionsOf(source string) (options []string) {
	var mount unix.Statfs_t
	_ = unix.Statfs(source, &mount) // the runtime tells of a source that is not there
	for i, flag := range []int64{unix.ST_RDONLY, unix.ST_NOEXEC, unix.ST_NOSUID, unix.ST_NODEV} {
		if int64(mount.Flags)&flag != 0 { //nolint:unconvert // narrower on some processors
			options = append(options, []string{"ro", "noexec", "nosuid", "nodev"}[i])
		}
	}
	return options
}

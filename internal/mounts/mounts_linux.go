package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Mount is the system call, with an error that names the target.
func Mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return &fs.PathError{Op: strings.TrimSpace("mount " + kind), Path: target, Err: err}
	}
	return nil
}

// Detach ends a mount and those beneath it. They are made private first: they may be
// peers of the host's own, which would otherwise go with them.
func Detach(path string) error {
	if err := Mount("", path, "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
		return &fs.PathError{Op: "unmount", Path: path, Err: err}
	}
	return nil
}

// UnmountBeneath succeeds only once nothing is mounted in dir, by the node or by a container.
func UnmountBeneath(dir string) error {
	dir, err := Canonical(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// Each round may uncover mounts that the last one's hid.
	for {
		mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return !Beneath(m.Mountpoint, dir), false })
		if err != nil || len(mounts) == 0 {
			return err
		}
		slices.SortFunc(mounts, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
		var detached []string
		for _, m := range mounts {
			if slices.ContainsFunc(detached, func(top string) bool { return m.Mountpoint == top || Beneath(m.Mountpoint, top) }) {
				continue
			}
			if err := Detach(m.Mountpoint); err != nil {
				return err
			}
			detached = append(detached, m.Mountpoint)
		}
	}
}

// Beneath reports whether a clean path lies within a directory, and is not that itself.
func Beneath(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && strings.HasPrefix(rest, "/")
}

// Canonical spells a path as the kernel does.
func Canonical(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Mounted reports whether something is mounted at a path, which need not exist.
func Mounted(path string) (bool, error) {
	mounted, err := mountinfo.Mounted(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return mounted, err
}

// Clear ends every mount at a path, and those beneath them. It never looks into the file system,
// whose server may be gone.
func Clear(path string) error {
	for {
		if err := Detach(path); errors.Is(err, unix.EINVAL) || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// Holder returns the mount that a path is on.
func Holder(path string) (*mountinfo.Info, error) {
	path, err := Canonical(path)
	if err != nil {
		return nil, err
	}
	all, err := mountinfo.GetMounts(nil)
	holder := &mountinfo.Info{}
	for _, info := range all {
		if Beneath(path+"/", strings.TrimSuffix(info.Mountpoint, "/")) && len(info.Mountpoint) >= len(holder.Mountpoint) {
			holder = info
		}
	}
	return holder, err
}

// Shared reports whether what is mounted on a mount shows in its copies.
func Shared(mount *mountinfo.Info) bool { return strings.Contains(mount.Optional, "shared:") }

// RemoveAll deletes a tree, unless something is mounted in it.
func RemoveAll(dir string) error {
	if err := NoneIn(dir); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// NoneIn fails if something is mounted in a tree.
func NoneIn(dir string) error {
	dir, err := Canonical(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	if err != nil {
		return err
	}
	if len(found) > 0 {
		return fmt.Errorf("something is mounted at %s", found[0].Mountpoint)
	}
	return nil
}

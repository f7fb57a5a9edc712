package volume

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// mountMemory mounts a tmpfs, or gives the one that is there a new size.
func mountMemory(dir string, bytes int64, group *int64) error {
	mounted, err := mountinfo.Mounted(dir)
	if err != nil {
		return err
	}
	size := fmt.Sprint("size=", bytes)
	if !mounted {
		return mountTmpfs(dir, size+ownership(0o1777, group))
	}
	var now unix.Statfs_t
	if err := unix.Statfs(dir, &now); err != nil {
		return &fs.PathError{Op: "statfs", Path: dir, Err: err}
	}
	if page := uint64(now.Bsize); now.Blocks == (uint64(bytes)+page-1)/page {
		return nil
	}
	err = mount("tmpfs", dir, "", unix.MS_REMOUNT, size)
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("the volume holds more than its new size of %d bytes", bytes)
	}
	return err
}

// mountTmpfs keeps the files out of swap, where the kernel can (from 6.4, outside a user namespace).
func mountTmpfs(dir, options string) error {
	if err := mount("tmpfs", dir, "tmpfs", 0, options+",noswap"); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return mount("tmpfs", dir, "tmpfs", 0, options)
}

func mountHugePages(dir string, pageBytes int64, group *int64) error {
	if mounted, err := mountinfo.Mounted(dir); mounted || err != nil {
		return err
	}
	if err := mount("nodev", dir, "hugetlbfs", 0, fmt.Sprint("pagesize=", pageBytes)+ownership(0o777, group)); err != nil || group == nil {
		return err
	}
	// This file system drops the setgid bit from its options.
	return unix.Chmod(dir, 0o777|unix.S_ISGID)
}

// ownership returns the mount options for the root of a new file system.
func ownership(mode uint32, group *int64) string {
	if group == nil {
		return fmt.Sprintf(",mode=%o", mode)
	}
	return fmt.Sprintf(",mode=%o,gid=%d", mode|unix.S_ISGID, *group)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return &fs.PathError{Op: strings.TrimSpace("mount " + kind), Path: target, Err: err}
	}
	return nil
}

// detach ends a mount and those beneath it. They are made private first: they may be
// peers of the host's own, which would otherwise go with them.
func detach(path string) error {
	if err := mount("", path, "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
		return &fs.PathError{Op: "unmount", Path: path, Err: err}
	}
	return nil
}

// unmountBeneath succeeds only once nothing is mounted in dir, by the node or by a container.
func unmountBeneath(dir string) error {
	dir, err := canonical(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// Each round may uncover mounts that the last one's hid.
	for {
		mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return !beneath(m.Mountpoint, dir), false })
		if err != nil || len(mounts) == 0 {
			return err
		}
		slices.SortFunc(mounts, func(a, b *mountinfo.Info) int { return len(a.Mountpoint) - len(b.Mountpoint) })
		var detached []string
		for _, m := range mounts {
			if slices.ContainsFunc(detached, func(top string) bool { return m.Mountpoint == top || beneath(m.Mountpoint, top) }) {
				continue
			}
			if err := detach(m.Mountpoint); err != nil {
				return err
			}
			detached = append(detached, m.Mountpoint)
		}
	}
}

func beneath(path, dir string) bool {
	rest, found := strings.CutPrefix(path, dir)
	return found && strings.HasPrefix(rest, "/")
}

// canonical spells a path as the kernel does.
func canonical(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

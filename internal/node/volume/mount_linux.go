package volume

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/mounts"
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
	err = mounts.Mount("tmpfs", dir, "", unix.MS_REMOUNT, size)
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("the volume holds more than its new size of %d bytes", bytes)
	}
	return err
}

// mountTmpfs keeps the files out of swap, where the kernel can (from 6.4, outside a user namespace).
func mountTmpfs(dir, options string) error {
	if err := mounts.Mount("tmpfs", dir, "tmpfs", 0, options+",noswap"); !errors.Is(err, unix.EINVAL) {
		return err
	}
	return mounts.Mount("tmpfs", dir, "tmpfs", 0, options)
}

func mountHugePages(dir string, pageBytes int64, group *int64) error {
	if mounted, err := mountinfo.Mounted(dir); mounted || err != nil {
		return err
	}
	if err := mounts.Mount("nodev", dir, "hugetlbfs", 0, fmt.Sprint("pagesize=", pageBytes)+ownership(0o777, group)); err != nil || group == nil {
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

package meter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
)

// Filesystem measures the disk that a path is on.
func Filesystem(path string) (runtime.Filesystem, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		return runtime.Filesystem{}, fmt.Errorf("measure the disk of %s: %w", path, err)
	}
	bytes := func(blocks uint64) int64 { return int64(blocks * uint64(disk.Bsize)) }
	return runtime.Filesystem{
		Capacity: bytes(disk.Blocks), Available: bytes(disk.Bavail), Used: bytes(disk.Blocks - disk.Bfree),
		Inodes: int64(disk.Files), FreeInodes: int64(disk.Ffree),
	}, nil
}

// Files measures what is at and below some paths, as du does. It follows no link, and leaves out
// whatever is mounted inside them. What is missing, or goes meanwhile, takes nothing.
func Files(ctx context.Context, paths ...string) (runtime.DiskUsage, error) {
	t := tally{linked: map[uint64]bool{}}
	for _, path := range paths {
		if err := t.walk(ctx, path); err != nil {
			return runtime.DiskUsage{}, &fs.PathError{Op: "measure", Path: path, Err: err}
		}
	}
	return t.DiskUsage, nil
}

type tally struct {
	runtime.DiskUsage
	// linked holds the inodes with several names that have been counted.
	linked map[uint64]bool
}

// level is a directory on the way down, with the directories in it that are still to be entered.
type level struct {
	inode uint64
	below []string
}

// walk holds one descriptor, since a container may nest its directories without end. As that may
// also be rearranging them, it stops if the way back up leads elsewhere.
func (t *tally) walk(ctx context.Context, path string) error {
	isDir, err := t.count(unix.AT_FDCWD, path, true)
	if !isDir {
		return err
	}
	dir, inode, err := enter(unix.AT_FDCWD, path)
	if err != nil {
		return unlessMoved(err)
	}
	defer func() { _ = dir.Close() }()
	below, err := t.list(ctx, dir)
	for way := []level{{inode, below}}; err == nil; {
		here, name := &way[len(way)-1], ".."
		if len(here.below) > 0 {
			name, here.below = here.below[0], here.below[1:]
		} else if way = way[:len(way)-1]; len(way) == 0 {
			return nil
		}
		next, inode, failed := enter(int(dir.Fd()), name)
		if failed != nil {
			if err = unlessMoved(failed); name == ".." {
				break
			}
			continue
		}
		_ = dir.Close()
		if dir = next; name != ".." {
			below, err = t.list(ctx, dir)
			way = append(way, level{inode, below})
		} else if inode != way[len(way)-1].inode {
			break
		}
	}
	return err
}

func enter(parent int, name string) (dir *os.File, inode uint64, err error) {
	fd, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, 0, err
	}
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // An open directory has an inode.
	return os.NewFile(uintptr(fd), name), stat.Ino, nil
}

// list counts what is in a directory, and returns the names of the directories among it.
func (t *tally) list(ctx context.Context, dir *os.File) (below []string, err error) {
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return below, nil
		} else if err != nil {
			return below, unlessMoved(err)
		}
		for _, name := range names {
			if isDir, err := t.count(int(dir.Fd()), name, false); err != nil {
				return nil, err
			} else if isDir {
				below = append(below, name)
			}
		}
	}
	return nil, ctx.Err()
}

func (t *tally) count(parent int, name string, top bool) (isDir bool, err error) {
	var stat unix.Statx_t
	if err := unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS, &stat); err != nil {
		return false, unlessMoved(err)
	}
	if !top && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 || t.linked[stat.Ino] {
		return false, nil
	}
	t.Bytes += int64(stat.Blocks) * 512
	t.Inodes++
	if isDir = stat.Mode&unix.S_IFMT == unix.S_IFDIR; !isDir && stat.Nlink > 1 {
		t.linked[stat.Ino] = true
	}
	return isDir, nil
}

func unlessMoved(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

package volume

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

// maxDepth bounds the descriptors that a walk holds. No path that deep fits in PATH_MAX.
const maxDepth = 2048

// Usage measures, by name, the volumes of a Pod that are directories of its own. It follows no
// link, and leaves out whatever is mounted inside them.
func (h Host) Usage(ctx context.Context, pod types.UID) (map[string]runtime.DiskUsage, error) {
	entries, err := os.ReadDir(h.podDir(pod))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	usage := map[string]runtime.DiskUsage{}
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), managedSuffix)
		if strings.Contains(name, ".") {
			continue
		}
		t := tally{linked: map[uint64]bool{}}
		if err := t.add(ctx, unix.AT_FDCWD, filepath.Join(h.podDir(pod), entry.Name()), 0); err != nil {
			return nil, &fs.PathError{Op: "measure the volume", Path: name, Err: err}
		}
		usage[name] = t.DiskUsage
	}
	return usage, nil
}

type tally struct {
	runtime.DiskUsage
	// linked holds the inodes with several names that have been counted.
	linked map[uint64]bool
}

// add works by descriptors, because a container may be rearranging the tree.
func (t *tally) add(ctx context.Context, parent int, name string, depth int) error {
	var stat unix.Statx_t
	if err := unix.Statx(parent, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT|unix.AT_STATX_DONT_SYNC, unix.STATX_BASIC_STATS, &stat); err != nil {
		return unlessMoved(err)
	}
	if depth > 0 && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 || t.linked[stat.Ino] {
		return nil
	}
	t.Bytes += int64(stat.Blocks) * 512
	t.Inodes++
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		if stat.Nlink > 1 {
			t.linked[stat.Ino] = true
		}
		return nil
	}
	if depth == maxDepth {
		return errors.New("its directories are nested too deeply")
	}
	fd, err := unix.Openat(parent, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return unlessMoved(err)
	}
	dir := os.NewFile(uintptr(fd), name)
	defer func() { _ = dir.Close() }()
	for ctx.Err() == nil {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return unlessMoved(err)
		}
		for _, name := range names {
			if err := t.add(ctx, fd, name, depth+1); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func unlessMoved(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return err
}

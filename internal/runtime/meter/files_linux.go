package meter

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"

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

// Files measures what is at and below some paths, as du does. What is missing, or goes
// meanwhile, takes nothing.
func Files(ctx context.Context, paths ...string) (usage runtime.DiskUsage, _ error) {
	linked := map[uint64]bool{}
	measure := func(_ string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			stat := info.Sys().(*syscall.Stat_t)
			if !linked[stat.Ino] {
				usage.Bytes += stat.Blocks * 512
				usage.Inodes++
			}
			if stat.Nlink > 1 {
				linked[stat.Ino] = true
			}
		}
		return ctx.Err()
	}
	for _, path := range paths {
		if err := filepath.WalkDir(path, measure); err != nil {
			return runtime.DiskUsage{}, err
		}
	}
	return usage, nil
}

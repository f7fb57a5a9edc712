package csi

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// regroup gives a group the files of a volume. Another Pod may be changing them, so no link leads it outside.
func regroup(ctx context.Context, dir string, group int64, onRootMismatch bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	wanted := func(info fs.FileInfo) fs.FileMode {
		if info.IsDir() {
			return info.Mode() | 0o770 | fs.ModeSetgid
		}
		return info.Mode() | 0o660
	}
	fits := func(info fs.FileInfo) bool {
		return int64(info.Sys().(*syscall.Stat_t).Gid) == group && (info.Mode() == wanted(info) || info.Mode().Type() == fs.ModeSymlink)
	}
	give := func(path string) error {
		info, err := root.Lstat(path)
		if err != nil || fits(info) {
			return err
		}
		if err := root.Lchown(path, -1, int(group)); err != nil || info.Mode().Type() == fs.ModeSymlink {
			return err
		}
		return root.Chmod(path, wanted(info))
	}
	if top, err := root.Lstat("."); err != nil || onRootMismatch && fits(top) {
		return err
	}
	// The top comes last, so that it vouches for the rest only once that is done.
	if err := fs.WalkDir(root.FS(), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && path != "." {
			err = errors.Join(ctx.Err(), give(path))
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}); err != nil {
		return err
	}
	return give(".")
}

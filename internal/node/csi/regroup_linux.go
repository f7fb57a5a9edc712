package csi

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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
	if err := walk(root, ".", func(path string) error { return errors.Join(ctx.Err(), give(path)) }); err != nil {
		return err
	}
	return give(".")
}

// walk visits what is below a directory, and passes over what vanishes. io/fs would refuse a name that is not UTF-8.
func walk(root *os.Root, dir string, visit func(path string) error) error {
	opened, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	entries, err := opened.ReadDir(-1)
	if err := errors.Join(err, opened.Close()); err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if err = visit(path); err == nil && entry.IsDir() {
			err = walk(root, path, visit)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

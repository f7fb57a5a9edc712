package image

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A layer need not list the parents of its files. Unpacking makes them up, and overlayfs would
// show those in place of the real ones below. A layer is shared between images, so it only
// marks them, and each image's record says what they should be.

// impliedMark is on such a directory, and on the top of a layer that has any.
const impliedMark = "trusted.proa.implied"

func onDir(root *os.Root, path string, use func(fd int) error) error {
	dir, err := root.OpenFile(path, unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	return errors.Join(use(int(dir.Fd())), dir.Close())
}

func markImplied(layer string, implied map[string]bool) error {
	if maps.DeleteFunc(implied, func(_ string, is bool) bool { return !is }); len(implied) == 0 {
		return nil
	}
	root, err := os.OpenRoot(layer)
	if err != nil {
		return err
	}
	implied["."] = true
	for path := range implied {
		// A later entry may have put something else in its place.
		_ = onDir(root, path, func(fd int) error { return unix.Fsetxattr(fd, impliedMark, []byte{1}, 0) })
	}
	return root.Close()
}

func isImplied(root *os.Root, path string) bool {
	return onDir(root, path, func(fd int) error {
		_, err := unix.Fgetxattr(fd, impliedMark, nil)
		return err
	}) == nil
}

// findRestated takes the layers lowest first.
func findRestated(layers []string) (restated []Directory, err error) {
	var roots []*os.Root
	implied := map[string]bool{}
	for _, layer := range layers {
		root, err := os.OpenRoot(layer)
		if err != nil {
			return nil, err
		}
		defer func() { _ = root.Close() }()
		if roots = append(roots, root); len(roots) > 1 && isImplied(root, ".") {
			_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error { // It returns no error.
				if err == nil && path != "." && entry.IsDir() && isImplied(root, path) {
					implied[path] = true
				}
				return nil
			})
		}
	}
	for _, path := range slices.Sorted(maps.Keys(implied)) {
		for _, root := range slices.Backward(roots) {
			info, err := root.Lstat(path)
			if err != nil || isImplied(root, path) {
				continue
			}
			if owner := info.Sys().(*syscall.Stat_t); info.IsDir() && (info.Mode() != fs.ModeDir|0o755 || owner.Uid != 0 || owner.Gid != 0) {
				restated = append(restated, Directory{path, info.Mode(), int(owner.Uid), int(owner.Gid)})
			}
			break
		}
	}
	return restated, nil
}

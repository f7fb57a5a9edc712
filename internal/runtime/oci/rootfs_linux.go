package oci

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/image"
)

// mountRoot mounts an image's layers, lowest first, under a writable one.
func mountRoot(at *stage, layers []string) error {
	c := at.c
	upper, work := c.path(bundleDir+"/upper"), c.path(bundleDir+"/work")
	if err := errors.Join(makeDir(upper, 0o755), c.sandbox.giveToRoot(upper), os.Mkdir(work, 0o700), os.Mkdir(c.path(rootDir), 0o700)); err != nil {
		return err
	}
	lower, err := lowerDirs(at, layers)
	if err != nil {
		return err
	}
	if len(lower) == 0 { // Overlayfs wants at least one.
		lower = []string{c.path(rootDir)}
	}
	return mountOverlay(c.path(rootDir), 0, append([]string{upper, work}, lower...), func(dirs []string) string {
		// Without volatile, unmounting would sync the whole disk for files about to be deleted.
		return fmt.Sprintf("volatile,index=off,upperdir=%s,workdir=%s,lowerdir=%s", dirs[0], dirs[1], strings.Join(dirs[2:], ":"))
	})
}

// restate gives directories of a container's root the owners and modes that a higher layer hides.
func restate(c *container, dirs []image.Directory) error {
	if len(dirs) == 0 {
		return nil
	}
	root, err := os.OpenRoot(c.path(rootDir))
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if info, missing := root.Lstat(dir.Path); missing == nil && info.IsDir() {
			offset := int(c.sandbox.HostID)
			err = errors.Join(err, root.Lchown(dir.Path, dir.UID+offset, dir.GID+offset), root.Chmod(dir.Path, dir.Mode))
		}
	}
	return errors.Join(err, root.Close())
}

// mountImage mounts an image's layers read-only, and returns where a path in them is.
func mountImage(at *stage, layers []string, subPath string) (string, error) {
	lower, err := lowerDirs(at, layers)
	for err == nil && len(lower) < 2 { // Without a writable layer, overlayfs wants at least two.
		var empty string
		empty, err = at.place(true)
		lower = append(lower, empty)
	}
	if err != nil {
		return "", err
	}
	root, err := at.place(true)
	if err != nil {
		return "", err
	}
	if err := mountOverlay(root, unix.MS_RDONLY, lower, func(dirs []string) string { return "lowerdir=" + strings.Join(dirs, ":") }); err != nil {
		return "", err
	}
	// Nothing can change the image between this and the engine's use of the path.
	path, err := securejoin.SecureJoin(root, subPath)
	if err != nil || !exists(path) {
		return "", fmt.Errorf("failed to ensure image subpath %q: the image has no such path", subPath)
	}
	return path, nil
}

// lowerDirs returns layers as overlayfs wants them: the highest first, and none twice.
func lowerDirs(at *stage, layers []string) (dirs []string, err error) {
	for _, layer := range slices.Backward(layers) {
		if !slices.Contains(dirs, layer) {
			dirs = append(dirs, layer)
		}
	}
	for i := 0; i < len(dirs) && err == nil && at.c.sandbox.HostID != 0; i++ {
		dirs[i], err = at.bind(dirs[i], unix.MOUNT_ATTR_IDMAP)
	}
	return dirs, err
}

func mountOverlay(target string, flags uintptr, dirs []string, format func(dirs []string) (options string)) error {
	// Named by descriptor, any number of layers that a builder allows fits in the page that
	// holds the options.
	for i, dir := range dirs {
		opened, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer closeAll(opened)
		dirs[i] = fmt.Sprint("/proc/self/fd/", opened.Fd())
	}
	options := format(dirs)
	if len(options) >= os.Getpagesize() {
		return fmt.Errorf("the image has too many layers to mount: %d", len(dirs))
	}
	err := mount("overlay", target, "overlay", flags, options)
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("%w: overlayfs needs Linux 5.10 or later, and a data directory on a local file system that is not itself an overlay", err)
	}
	return err
}

package oci

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// mountRoot mounts an image's layers, lowest first, under a writable one.
func mountRoot(c *container, layers []string) error {
	upper, work := c.path(bundleDir+"/upper"), c.path(bundleDir+"/work")
	if err := errors.Join(makeDir(upper, 0o755), os.Mkdir(work, 0o700), os.Mkdir(c.path(rootDir), 0o700)); err != nil {
		return err
	}
	// Overlayfs wants the highest first, none twice, and at least one.
	dirs := []string{upper, work}
	for _, layer := range slices.Backward(layers) {
		if !slices.Contains(dirs, layer) {
			dirs = append(dirs, layer)
		}
	}
	if len(layers) == 0 {
		dirs = append(dirs, c.path(rootDir))
	}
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
	// Without volatile, unmounting would sync the whole disk for files about to be deleted.
	options := fmt.Sprintf("volatile,index=off,upperdir=%s,workdir=%s,lowerdir=%s", dirs[0], dirs[1], strings.Join(dirs[2:], ":"))
	if len(options) >= os.Getpagesize() {
		return fmt.Errorf("the image has too many layers to mount: %d", len(layers))
	}
	err := mount("overlay", c.path(rootDir), "overlay", 0, options)
	if errors.Is(err, unix.EINVAL) {
		return fmt.Errorf("%w: overlayfs needs Linux 5.10 or later, and a data directory on a local file system that is not itself an overlay", err)
	}
	return err
}

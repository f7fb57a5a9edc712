package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/mounts"
)

// SubPath returns a path that is a part of a volume, and that nothing done in the volume can
// redirect. What is missing is made, as a directory. Call it only while the container does not run.
func (h Host) SubPath(_ context.Context, pod types.UID, part Part) (string, error) {
	if !filepath.IsLocal(part.Path) {
		return "", fmt.Errorf("subPath %q must be a relative path within the volume", part.Path)
	}
	name := fmt.Sprint(part.Container, ".", part.Index)
	if filepath.Dir(part.Volume) == h.podDir(pod) && strings.HasSuffix(part.Volume, managedSuffix) {
		target := filepath.Join(h.podDir(pod), copiesDir, name)
		return target, copyOnce(part, target)
	}
	source, err := openBeneath(part.Volume, part.Path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeBeneath(part.Volume, part.Path); err == nil {
			source, err = openBeneath(part.Volume, part.Path)
		}
	}
	if err != nil {
		return "", err
	}
	defer func() { _ = source.Close() }()
	target := filepath.Join(h.podDir(pod), partsDir, name)
	return target, bind(source, target)
}

// openBeneath returns a handle on a file of a volume. Links that stay inside are followed first,
// and the kernel then follows none, so that one swapped in meanwhile is an error.
func openBeneath(volume, path string) (*os.File, error) {
	volume, err := mounts.Canonical(volume)
	if err != nil {
		return nil, err
	}
	resolved, err := filepath.EvalSymlinks(filepath.Join(volume, path))
	if err != nil {
		return nil, err
	}
	inside, err := filepath.Rel(volume, resolved)
	if err != nil || !filepath.IsLocal(inside) {
		return nil, fmt.Errorf("%q leads outside the volume", path)
	}
	root, err := os.OpenFile(volume, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	fd, err := unix.Openat2(int(root.Fd()), inside, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func descriptorPath(file *os.File) string { return fmt.Sprint("/proc/self/fd/", file.Fd()) }

// makeBeneath makes the directories that a path lacks, with the mode of the volume's own.
func makeBeneath(volume, path string) error {
	info, err := os.Stat(volume)
	if err != nil {
		return err
	}
	made := "."
	for name := range strings.SplitSeq(filepath.Clean(path), "/") {
		parent, err := openBeneath(volume, made)
		if err != nil {
			return err
		}
		if err := errors.Join(makeIn(parent, name, info.Mode()), parent.Close()); err != nil {
			return err
		}
		made = filepath.Join(made, name)
	}
	return nil
}

func makeIn(parent *os.File, name string, mode fs.FileMode) error {
	path := descriptorPath(parent) + "/" + name
	if err := os.Mkdir(path, mode.Perm()); errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	dir, err := os.OpenFile(path, unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	return errors.Join(dir.Chmod(mode), dir.Close())
}

// bind mounts source at target, in place of what an earlier run of the container had there.
func bind(source *os.File, target string) error {
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if mounted, _ := mountinfo.Mounted(target); mounted {
		if err := mounts.Detach(target); err != nil {
			return err
		}
	}
	if err := os.Remove(target); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o700)
	} else {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), os.WriteFile(target, nil, 0o600))
	}
	if err != nil {
		return err
	}
	return mounts.Mount(descriptorPath(source), target, "", unix.MS_BIND, "")
}

// copyOnce keeps a part of a managed volume as it is now, for the life of the Pod. A bind
// mount would not: the next update deletes the files under it.
func copyOnce(part Part, target string) error {
	if _, err := os.Lstat(target); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	copies := filepath.Dir(target)
	if err := os.MkdirAll(copies, 0o700); err != nil {
		return err
	}
	mounted, err := mountinfo.Mounted(copies)
	if err == nil && !mounted {
		err = mountTmpfs(copies, "mode=700")
	}
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(part.Volume)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	unready := target + unreadySuffix
	if err := os.RemoveAll(unready); err != nil {
		return err
	}
	from := filepath.Join(currentLink, part.Path)
	if _, err = root.Stat(from); errors.Is(err, fs.ErrNotExist) {
		// A key that is absent gives an empty directory.
		_, err = copyEntry(root, ".", unready)
	} else if err == nil {
		err = copyTree(root, from, unready)
	}
	if err != nil {
		return err
	}
	return os.Rename(unready, target)
}

func copyTree(root *os.Root, from, to string) error {
	isDir, err := copyEntry(root, from, to)
	if err != nil || !isDir {
		return err
	}
	entries, err := fs.ReadDir(root.FS(), from)
	for _, entry := range entries {
		err = errors.Join(err, copyTree(root, filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())))
	}
	return err
}

// copyEntry copies a file, or a directory without what it holds, and its owner and mode.
func copyEntry(root *os.Root, from, to string) (isDir bool, err error) {
	info, err := root.Stat(from)
	var data []byte
	switch {
	case err != nil:
	case info.IsDir():
		err = os.Mkdir(to, 0o700)
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s is not a file", from)
	default:
		if data, err = root.ReadFile(from); err == nil {
			err = os.WriteFile(to, data, 0o600)
		}
	}
	if err != nil {
		return false, err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return info.IsDir(), errors.Join(os.Chown(to, int(owner.Uid), int(owner.Gid)), os.Chmod(to, info.Mode()))
}

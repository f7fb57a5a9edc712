package oci

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// stage is where a container's unusual mounts are put together for the engine to bind: those
// that are made of an image, read-only throughout, or seen from a user namespace. It is a tmpfs
// made on first use, so that one unmount undoes it all. It is in /run because an engine in a
// user namespace may not enter the data directory.
type stage struct {
	c     *container
	made  bool
	count int
}

func (c *container) stageDir() string { return "/run/proa-" + c.id }

// place makes a new mount point: a directory, or else a file.
func (s *stage) place(dir bool) (string, error) {
	if !s.made {
		if err := os.Mkdir(s.c.stageDir(), 0o700); err != nil {
			return "", err
		}
		options := fmt.Sprintf("mode=700,size=1m,uid=%[1]d,gid=%[1]d", s.c.sandbox.HostID)
		if err := mount("tmpfs", s.c.stageDir(), "tmpfs", 0, options); err != nil {
			return "", err
		}
		s.made = true
	}
	s.count++
	path := filepath.Join(s.c.stageDir(), strconv.Itoa(s.count))
	if dir {
		return path, makeDir(path, 0o755)
	}
	return path, os.WriteFile(path, nil, 0o600)
}

// bind copies the mounts at and below source, sets attributes on them all, and returns where
// the copy is. MOUNT_ATTR_IDMAP shows files' owners as they are to the Pod's user namespace.
func (s *stage) bind(source string, attributes uint64) (string, error) {
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}
	target, err := s.place(info.IsDir())
	if err != nil {
		return "", err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return "", fmt.Errorf("copy the mounts of %s: %w", source, err)
	}
	defer func() { _ = unix.Close(tree) }()
	// Were it still a peer of the source, unmounting the copy would unmount the host's own.
	wanted := unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_SLAVE}
	needs := "Linux 5.12 or later"
	if attributes&unix.MOUNT_ATTR_IDMAP != 0 {
		users, err := os.Open(s.c.sandbox.namespacePath("user"))
		if err != nil {
			return "", err
		}
		defer closeAll(users)
		wanted.Userns_fd, needs = uint64(users.Fd()), "a file system that supports idmap mounts, as tmpfs does from Linux 6.3"
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &wanted); err != nil {
		return "", fmt.Errorf("mount %s, which needs %s: %w", source, needs, err)
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return "", fmt.Errorf("mount %s: %w", source, err)
	}
	return target, nil
}

// reachable returns a path by which the engine can get at one of the runtime's own files.
func (s *stage) reachable(path string) (string, error) {
	if s.c.sandbox.HostID == 0 {
		return path, nil
	}
	return s.bind(path, 0)
}

// removeStage never deletes a file: the volumes are mounted below it.
func (c *container) removeStage() error {
	if err := unmount(c.stageDir()); err != nil {
		return err
	}
	if err := os.Remove(c.stageDir()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

package volume

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/mounts"
)

// A volume's name has no dot, so these cannot clash with one.
const (
	managedSuffix = ".managed"
	unreadySuffix = ".new"
	partsDir      = ".parts"
	copiesDir     = ".copies"
)

// Host keeps volumes on this machine:
//
//	Dir/POD/NAME                     an emptyDir
//	Dir/POD/NAME.managed             a volume that the node writes
//	Dir/POD/.parts/CONTAINER.INDEX   a bind mount for a subPath
//	Dir/POD/.copies/CONTAINER.INDEX  in memory, a subPath of a managed volume
type Host struct {
	Dir string
	// Locate, if set, says where a path that a Pod names is on this node.
	Locate func(path string) (string, error)
}

// Sync brings one volume of a Pod up to date, and returns its path.
func (h Host) Sync(_ context.Context, pod types.UID, spec Spec) (string, error) {
	if spec.HostPath != nil {
		return h.hostPath(*spec.HostPath)
	}
	dir := filepath.Join(h.podDir(pod), spec.Name)
	if spec.Files != nil {
		dir += managedSuffix
	}
	err := makeShared(dir, spec.Group)
	switch {
	case err != nil:
	case spec.HugePageBytes > 0:
		err = mountHugePages(dir, spec.HugePageBytes, spec.Group)
	case spec.MemoryBytes > 0:
		err = mountMemory(dir, spec.MemoryBytes, spec.Group)
	}
	if err == nil && spec.Files != nil {
		err = publish(dir, spec.Files, spec.Group != nil)
	}
	return dir, err
}

func (h Host) podDir(pod types.UID) string { return filepath.Join(h.Dir, string(pod)) }

// makeShared makes a directory that any user in a container may write to. One that exists
// is left alone, since the Pod may have changed its mode.
func makeShared(dir string, group *int64) error {
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	unready, mode := dir+unreadySuffix, fs.ModePerm
	if err := os.MkdirAll(unready, 0o700); err != nil {
		return err
	}
	if group != nil {
		if err := os.Chown(unready, -1, int(*group)); err != nil {
			return err
		}
		mode |= fs.ModeSetgid
	}
	if err := os.Chmod(unready, mode); err != nil {
		return err
	}
	return os.Rename(unready, dir)
}

// Remove deletes all the volumes of a Pod, and nothing that was mounted in them.
func (h Host) Remove(_ context.Context, pod types.UID) error {
	if err := mounts.UnmountBeneath(h.podDir(pod)); err != nil {
		return err
	}
	return os.RemoveAll(h.podDir(pod))
}

// Unmount ends every mount, which empties the volumes in memory. The others keep their files.
func (h Host) Unmount() error { return mounts.UnmountBeneath(h.Dir) }

// Pods lists, in order, the Pods that have volumes.
func (h Host) Pods(context.Context) ([]types.UID, error) {
	entries, err := os.ReadDir(h.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var pods []types.UID
	for _, entry := range entries {
		pods = append(pods, types.UID(entry.Name()))
	}
	return pods, nil
}

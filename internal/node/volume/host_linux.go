package volume

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/proa-project/proa/internal/runtime"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Host keeps volumes on this machine, at Dir/POD/NAME.
type Host struct {
	Dir string
}

// Sync brings one volume of a Pod up to date, and returns its path.
func (h Host) Sync(_ context.Context, pod types.UID, spec Spec) (string, error) {
	if spec.HostPath != nil {
		return spec.HostPath.Path, prepareHostPath(spec.HostPath)
	}
	dir := filepath.Join(h.Dir, string(pod), spec.Name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	// Any user in the container may write to an emptyDir, unless the Pod itself changes that.
	err := os.Mkdir(dir, 0o777)
	if err == nil {
		err = os.Chmod(dir, 0o777)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	if spec.MemoryBytes > 0 {
		if err := mountMemory(dir, spec.MemoryBytes); err != nil {
			return "", err
		}
	}
	if spec.Files != nil {
		return dir, publish(dir, spec.Files)
	}
	return dir, nil
}

func mountMemory(dir string, bytes int64) error {
	if mounted, err := mountinfo.Mounted(dir); mounted || err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d", bytes)); err != nil {
		return fmt.Errorf("mounting a tmpfs on %s: %w", dir, err)
	}
	return nil
}

// Remove deletes all the volumes of a Pod.
func (h Host) Remove(_ context.Context, pod types.UID) error {
	if err := h.unmount(string(pod)); err != nil {
		return err
	}
	return os.RemoveAll(filepath.Join(h.Dir, string(pod)))
}

// Unmount ends every mount, which empties the volumes in memory. The others keep their files.
func (h Host) Unmount() error { return h.unmount("*") }

func (h Host) unmount(pods string) error {
	volumes, err := fs.Glob(os.DirFS(h.Dir), pods+"/*")
	for _, volume := range volumes {
		dir := filepath.Join(h.Dir, volume)
		// EINVAL says that it is not a mount.
		if failure := unix.Unmount(dir, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); failure != nil && !errors.Is(failure, unix.EINVAL) {
			err = errors.Join(err, fmt.Errorf("unmounting %s: %w", dir, failure))
		}
	}
	return err
}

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

var hostPathTypes = map[corev1.HostPathType]struct {
	mode fs.FileMode
	noun string
}{
	corev1.HostPathDirectory:         {fs.ModeDir, "directory"},
	corev1.HostPathDirectoryOrCreate: {fs.ModeDir, "directory"},
	corev1.HostPathFile:              {0, "file"},
	corev1.HostPathFileOrCreate:      {0, "file"},
	corev1.HostPathSocket:            {fs.ModeSocket, "socket file"},
	corev1.HostPathCharDev:           {fs.ModeDevice | fs.ModeCharDevice, "character device"},
	corev1.HostPathBlockDev:          {fs.ModeDevice, "block device"},
}

func prepareHostPath(source *corev1.HostPathVolumeSource) error {
	info, err := os.Stat(source.Path)
	if errors.Is(err, fs.ErrNotExist) {
		switch *source.Type {
		case corev1.HostPathUnset, corev1.HostPathDirectoryOrCreate:
			return os.MkdirAll(source.Path, 0o755)
		case corev1.HostPathFileOrCreate:
			return os.WriteFile(source.Path, nil, 0o644)
		default:
		}
	}
	if want, checked := hostPathTypes[*source.Type]; checked && (err != nil || info.Mode().Type() != want.mode) {
		return fmt.Errorf("hostPath type check failed: %s is not a %s", source.Path, want.noun)
	}
	return err
}

// SubPath succeeds.
func (Host) SubPath(context.Context, types.UID, Part) (string, error) { return "", nil }

// Variable finds every key, and empty.
func (Host) Variable(context.Context, string, string, string) (string, bool, error) {
	return "", true, nil
}

// Usage returns none.
func (Host) Usage(context.Context, types.UID) (map[string]runtime.DiskUsage, error) { return nil, nil }

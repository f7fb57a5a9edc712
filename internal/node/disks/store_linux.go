package disks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"

	copying "github.com/containerd/continuity/fs"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/mounts"
	"github.com/proa-project/proa/internal/node/keylock"
)

// A disk is made and removed under another name, so that its own is there only while it is whole.
const unfinishedPrefix = "."

// Store is the disks of a node. It is also their csi.Driver.
type Store struct {
	// Dir has an entry for each. The nodes of a machine share it.
	Dir string
	// Users returns the Pods that have a disk, and Pause keeps Pods from running while it calls a function.
	Users func(name string) []types.UID
	Pause func(ctx context.Context, pods []types.UID, during func() error) error

	turns keylock.Locks
}

func (s *Store) path(name string) string { return filepath.Join(s.Dir, name) }

func checkName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q cannot name a disk", name)
	}
	return nil
}

func (s *Store) lock(ctx context.Context, names ...string) (unlock func(), err error) {
	for _, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
	}
	return s.turns.Lock(ctx, names...)
}

// Obey carries out an order.
func (s *Store) Obey(ctx context.Context, order Order) error {
	names := []string{order.Name}
	if order.From != "" {
		names = append(names, order.From)
	}
	unlock, err := s.lock(ctx, names...)
	if err != nil {
		return err
	}
	defer unlock()
	path, unfinished := s.path(order.Name), s.path(unfinishedPrefix+order.Name)
	if err := errors.Join(os.MkdirAll(s.Dir, 0o700), mounts.RemoveAll(unfinished)); err != nil {
		return err
	}
	switch _, err := os.Lstat(path); {
	case order.Find, err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case order.Remove == (err != nil):
		return nil
	case order.Remove:
		return s.remove(order.Name, unfinished)
	}
	if err := s.fill(ctx, order, unfinished); err != nil {
		return errors.Join(err, mounts.RemoveAll(unfinished))
	}
	if err := os.Rename(unfinished, path); err != nil {
		return err
	}
	return onOpen(s.Dir, unix.Fsync)
}

func (s *Store) remove(name, unfinished string) error {
	if users := s.Users(name); len(users) > 0 {
		return fmt.Errorf("the Pod with UID %s still has it", users[0])
	}
	if err := os.Rename(s.path(name), unfinished); err != nil {
		return err
	}
	return mounts.RemoveAll(unfinished)
}

func (s *Store) fill(ctx context.Context, order Order, path string) error {
	var err error
	switch {
	case order.From != "":
		err = s.copy(ctx, order.From, path)
	case order.BlockBytes > 0:
		err = os.WriteFile(path, nil, 0o600)
	default:
		err = errors.Join(os.Mkdir(path, 0o700), os.Chmod(path, fs.ModePerm)) // for whichever user a container has
	}
	if err != nil || order.BlockBytes == 0 {
		return err
	}
	return grow(path, order.BlockBytes)
}

// copy pauses the source's Pods, so that the copy is as a power cut would have left it.
func (s *Store) copy(ctx context.Context, from, to string) error {
	source := s.path(from)
	info, err := os.Lstat(source)
	if err != nil {
		return fmt.Errorf("its source is not there: %w", err)
	}
	if err := checkRoom(ctx, source); err != nil {
		return err
	}
	if err := s.Pause(ctx, s.Users(from), func() error {
		if info.IsDir() {
			return copyTree(ctx, source, to)
		}
		// What a Pod has written to the device may not have reached the file.
		if device, err := deviceOf(source); err != nil {
			return err
		} else if device != "" {
			if err := onOpen(device, unix.Fsync); err != nil {
				return err
			}
		}
		return copying.CopyFile(to, source)
	}); err != nil {
		return err
	}
	return onOpen(to, unix.Syncfs)
}

// copyTree calls the host's program, because the library's syncs each file while the Pods wait.
func copyTree(ctx context.Context, from, to string) error {
	command := exec.CommandContext(ctx, "cp", "-a", "--", from, to)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread() // the signal comes when the thread ends that started it
	defer runtime.UnlockOSThread()
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("cp: %w: %.500s", err, bytes.TrimSpace(output))
	}
	return nil
}

// checkRoom keeps a copy from filling the disk that others write to, only to fail.
func checkRoom(ctx context.Context, source string) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(source, &disk); err != nil || disk.Type == unix.XFS_SUPER_MAGIC || uint32(disk.Type) == unix.BTRFS_SUPER_MAGIC {
		return err // these share blocks
	}
	used, err := copying.DiskUsage(ctx, source)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // its Pods are at work, and what was counted has to do
	}
	if free := int64(disk.Bavail) * int64(disk.Bsize); err == nil && used.Size > free { //nolint:unconvert // narrower on some processors
		return fmt.Errorf("a copy takes %d MiB, and the disk has no room for that", used.Size>>20)
	}
	return err
}

// grow never shrinks a file, and keeps it to whole sectors.
func grow(path string, bytes int64) error {
	const sector = 512
	info, err := os.Lstat(path)
	if err != nil || info.Size() >= bytes {
		return err
	}
	if err := os.Truncate(path, (bytes+sector-1)/sector*sector); err != nil {
		return err
	}
	return onOpen(path, unix.Fsync)
}

// onOpen makes a system call on an open file.
func onOpen(path string, call func(fd int) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(call(int(file.Fd())), file.Close())
}

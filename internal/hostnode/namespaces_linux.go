package hostnode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/datadir"
)

// namespaceKinds are those that each of several nodes on one machine has for itself.
var namespaceKinds = []string{"net", "uts", "mnt"}

// namespaces is a directory in which bind mounts keep one node's namespaces while no process does.
type namespaces string

func namespacesOf(dir *datadir.Dir) namespaces { return namespaces(dir.Path("namespaces")) }

func (n namespaces) path(name string) string { return filepath.Join(string(n), name) }

// linkedFile is written last and lives on the tmpfs, so that neither half-made namespaces nor
// those from before a reboot have it.
const linkedFile = "linked"

// onOwnThread runs fn on a thread that then ends, so that fn may move it to other namespaces.
func onOwnThread(fn func() error) error {
	done := make(chan error)
	run := func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			done <- fn()
			return
		}
		// The first thread cannot end, and /proc/self shows its namespaces. It is held while another is found.
		defer runtime.UnlockOSThread()
		done <- onOwnThread(fn)
	}
	go run()
	return <-done
}

// make gives the node its hostname, and a /var/log that is a part of its directory.
func (n namespaces) make(dir *datadir.Dir) error {
	logs := dir.Path("log")
	if err := errors.Join(n.remove(), os.MkdirAll(string(n), 0o700), os.MkdirAll(logs, 0o755)); err != nil {
		return err
	}
	// A mount namespace can be bound only where that is not passed on to others.
	if err := errors.Join(unix.Mount("namespaces", string(n), "tmpfs", 0, "mode=700"), unix.Mount("", string(n), "", unix.MS_PRIVATE, "")); err != nil {
		return fmt.Errorf("mounting %s: %w", n, err)
	}
	return onOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("making namespaces: %w", err)
		}
		// The host's mounts come in, and none goes out.
		if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
			return err
		}
		if err := errors.Join(unix.Mount(logs, "/var/log", "", unix.MS_BIND, ""), unix.Sethostname([]byte(dir.NodeName))); err != nil {
			return err
		}
		thread := "/proc/self/task/" + strconv.Itoa(unix.Gettid()) + "/ns/"
		return onOwnThread(func() (err error) {
			for _, kind := range namespaceKinds {
				err = errors.Join(err, os.WriteFile(n.path(kind), nil, 0o600), unix.Mount(thread+kind, n.path(kind), "", unix.MS_BIND, ""))
			}
			return err
		})
	})
}

// within runs fn on a thread in the namespaces, where the processes that it starts are born.
func (n namespaces) within(fn func() error) error {
	return onOwnThread(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return err
		}
		for _, kind := range namespaceKinds {
			file, err := os.Open(n.path(kind))
			if err != nil {
				return err
			}
			if err := errors.Join(unix.Setns(int(file.Fd()), 0), file.Close()); err != nil {
				return fmt.Errorf("entering %s: %w", file.Name(), err)
			}
		}
		return fn()
	})
}

func (n namespaces) remove() error {
	if err := unix.Unmount(string(n), unix.MNT_DETACH); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("unmounting %s: %w", n, err)
	}
	return os.RemoveAll(string(n))
}

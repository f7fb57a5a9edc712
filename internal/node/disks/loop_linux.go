package disks

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// deviceOf returns the loop device that shows a file, or none. The kernel is the only record of that.
func deviceOf(path string) (string, error) {
	var file unix.Stat_t
	if err := unix.Lstat(path, &file); err != nil {
		return "", &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	busy, err := filepath.Glob("/sys/block/loop*/loop")
	for _, dir := range busy {
		device, shows := "/dev/"+filepath.Base(filepath.Dir(dir)), false
		// One that cannot be asked has just been freed, or is out of this machine's reach.
		_ = onOpen(device, func(fd int) error {
			status, err := unix.IoctlLoopGetStatus64(fd)
			shows = err == nil && status.Device == file.Dev && status.Inode == file.Ino
			return err
		})
		if shows {
			return device, nil
		}
	}
	return "", err
}

// attach returns a file's loop device, and gives it one if it has none.
func attach(path string) (device string, err error) {
	if device, err = deviceOf(path); device != "" || err != nil {
		return device, err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	// Another program can take a free device first.
	for tries := 0; tries == 0 || errors.Is(err, unix.EBUSY) && tries < 20; tries++ {
		err = onOpen("/dev/loop-control", func(control int) error {
			number, err := unix.IoctlRetInt(control, unix.LOOP_CTL_GET_FREE)
			if err != nil {
				return err
			}
			device = fmt.Sprint("/dev/loop", number)
			loop, err := os.OpenFile(device, os.O_RDWR, 0)
			if err != nil {
				return err
			}
			return errors.Join(unix.IoctlSetInt(int(loop.Fd()), unix.LOOP_SET_FD, int(file.Fd())), loop.Close())
		})
	}
	if err != nil {
		return "", fmt.Errorf("a block volume needs a loop device: %w", err)
	}
	return device, nil
}

func detach(path string) error {
	device, err := deviceOf(path)
	if device == "" {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	return onOpen(device, func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_CLR_FD, 0) })
}

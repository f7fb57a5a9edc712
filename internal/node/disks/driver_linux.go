package disks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/mounts"
	"github.com/proa-project/proa/internal/node/csi"
)

// with calls a function with a volume's path, when no order for it is under way.
func (s *Store) with(ctx context.Context, v csi.Identity, use func(path string) error) error {
	name := ParseHandle(v.Handle).Name
	unlock, err := s.lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	return use(s.path(name))
}

// Publish implements csi.Driver. It never makes a disk that is missing, which would pass for the data.
func (s *Store) Publish(ctx context.Context, v *csi.Volume, at csi.Places) (published string, err error) {
	err = s.with(ctx, v.Identity, func(path string) error {
		info, err := os.Lstat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("its data, %s, is not on this node", path)
		case err != nil:
			return err
		case info.IsDir() == v.Block:
			return errors.New("it was made with the other volumeMode")
		case v.Block:
			published, err = attach(path)
			return err
		}
		published = at.Target
		return csi.Bind(ctx, path, at.Target, v.MountOptions)
	})
	return published, err
}

// Expand implements csi.Driver. A directory has no size to change.
func (s *Store) Expand(ctx context.Context, v *csi.Volume, _ csi.Places, bytes int64) error {
	if !v.Block {
		return nil
	}
	return s.with(ctx, v.Identity, func(path string) error {
		device, err := attach(path)
		if err = errors.Join(err, grow(path, bytes)); err != nil {
			return err
		}
		return onOpen(device, func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_SET_CAPACITY, 0) })
	})
}

// Unpublish implements csi.Driver.
func (s *Store) Unpublish(_ context.Context, v csi.Identity, at csi.Places, last bool) error {
	if name := ParseHandle(v.Handle).Name; v.Block && last && checkName(name) == nil {
		return detach(s.path(name))
	}
	return mounts.Clear(at.Target)
}

// Detach frees the devices of all the disks, which no Pod may be using.
func (s *Store) Detach() (err error) {
	entries, _ := os.ReadDir(s.Dir) // there may be none
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			err = errors.Join(err, detach(s.path(entry.Name())))
		}
	}
	return err
}

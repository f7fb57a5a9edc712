package image

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// lockDir makes a directory and locks it until the file is closed. Its holder may remove it.
func lockDir(ctx context.Context, path string) (*os.File, error) {
	for {
		if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		dir, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		locked := make(chan error, 1)
		go func() { locked <- unix.Flock(int(dir.Fd()), unix.LOCK_EX) }()
		select {
		case err = <-locked:
		case <-ctx.Done():
			go func() {
				_ = <-locked //nolint:staticcheck // whether it was had no longer matters
				_ = dir.Close()
			}()
			return nil, ctx.Err()
		}
		if err == nil && stillAt(dir, path) {
			return dir, nil
		}
		if err := errors.Join(err, dir.Close()); err != nil {
			return nil, err
		}
	}
}

// sweep removes the directories in parent that no one has locked: a crash left them.
// What it cannot remove now, it tries again next time.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		path := filepath.Join(parent, entry.Name())
		dir, err := os.Open(path)
		if err != nil {
			continue
		}
		if unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil && stillAt(dir, path) {
			_ = os.RemoveAll(path)
		}
		_ = dir.Close()
	}
}

func stillAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	current, err := os.Stat(path)
	return err == nil && os.SameFile(opened, current)
}

func syncFilesystem(within *os.File) error {
	return os.NewSyscallError("syncfs", unix.Syncfs(int(within.Fd())))
}

// sharing runs do while nothing is being removed from the store.
func (s *Store) sharing(do func() error) error { return s.locked(unix.LOCK_SH, do) }

// alone runs do while nothing is being added to the store, removed from it or taken into use.
func (s *Store) alone(do func() error) error { return s.locked(unix.LOCK_EX, do) }

func (s *Store) locked(how int, do func() error) error {
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if err := unix.Flock(int(dir.Fd()), how); err != nil {
		return os.NewSyscallError("flock", err)
	}
	return do()
}

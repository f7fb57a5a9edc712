package logs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Move moves a tree of logs, if it exists, into another, even on another disk. Cut short, it
// leaves each file whole on one side or both, and may be run again in either direction.
func Move(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return unlessMissing(err)
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch {
		case entry.IsDir():
			err = Move(source, target)
		case !entry.Type().IsRegular() || entry.Name() == partialCopy:
		case os.Rename(source, target) != nil:
			err = copyFile(source, target)
		}
		if err != nil {
			return err
		}
	}
	return os.RemoveAll(from)
}

const partialCopy = ".copying"

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	partial := filepath.Join(filepath.Dir(to), partialCopy)
	target, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err = errors.Join(err, target.Close()); err != nil {
		return errors.Join(err, os.Remove(partial))
	}
	return os.Rename(partial, to)
}

// Package durable makes changes to directories outlast a power cut.
package durable

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// Rename is os.Rename, and then SyncDir.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// SyncDir makes the names in a directory durable. Windows has no call for that.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/proa-project/proa/internal/mounts"
)

// Remove deletes what Proa keeps in the directory, and then the directory unless someone
// has put other things there. It deletes nothing while something is mounted inside a part.
func (d *Dir) Remove() error {
	found, err := os.ReadDir(d.Root)
	if err != nil {
		return err
	}
	if err := d.checkUnmounted(); err != nil {
		return err
	}
	foreign := false
	for _, entry := range found {
		switch name := entry.Name(); {
		case name == identityFile: // goes last, so that a removal that fails can be repeated
		case slices.Contains(entries, name) || isTemporary(name):
			if err := os.RemoveAll(d.Path(name)); err != nil {
				return err
			}
		default:
			foreign = true
		}
	}
	if err := os.Remove(d.Path(identityFile)); err != nil || foreign {
		return err
	}
	if err := os.Remove(d.Root); !errors.Is(err, syscall.EBUSY) { // a mount point stays
		return err
	}
	return nil
}

// checkUnmounted lets a part be a mount itself, as disks on a disk of their own are.
func (d *Dir) checkUnmounted() error {
	for _, part := range entries {
		inside, _ := os.ReadDir(d.Path(part)) // a file has nothing inside
		for _, entry := range inside {
			if err := mounts.NoneIn(filepath.Join(d.Path(part), entry.Name())); entry.IsDir() && err != nil {
				return fmt.Errorf("%w: unmount it, and try again", err)
			}
		}
	}
	return nil
}

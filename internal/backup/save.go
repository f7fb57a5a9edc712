package backup

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/proa-project/proa/internal/durable"
)

// temporary begins the name of a snapshot that is not whole yet.
const temporary = ".tmp-snapshot-"

// Save has write fill a private file, which gets its name only once it is durable and has been read back.
func Save(path string, write func(io.Writer) error) (*Snapshot, error) {
	file, err := os.CreateTemp(filepath.Dir(path), temporary)
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(file.Name()) }() // it is gone if all went well
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return nil, err
	}
	saved, err := Open(file.Name())
	if err != nil {
		return nil, err
	}
	saved.path = path
	return saved, durable.Rename(file.Name(), path)
}

package disk

import (
	"errors"

	"go.etcd.io/bbolt"

	"github.com/proa-project/proa/internal/store"
)

// Revision returns that of the file at path, or 0 if it cannot be read.
func Revision(path string) int64 {
	found, err := inspect(path)
	if err != nil {
		return 0
	}
	return found.revision
}

// Build makes a new file of entries, which get the revisions after some revision. The file is of
// no use if it fails.
func Build(path string, revision int64, each func(func(store.Entry) error) error) error {
	const batchBytes = 16 << 20
	options := usualOptions()
	db, err := bbolt.Open(path, 0o600, &options)
	if err != nil {
		return err
	}
	j, size := &journal{db: db}, 0
	var batch []store.Entry
	err = each(func(entry store.Entry) (err error) {
		if size > batchBytes {
			err, batch, size = j.Append(batch), nil, 0
		}
		revision++
		entry.Revision = revision
		batch, size = append(batch, entry), size+len(entry.Value)
		return err
	})
	if err == nil && len(batch) > 0 {
		err = j.Append(batch)
	}
	return errors.Join(err, db.Close())
}

// Package disk keeps a store's entries in one bbolt file.
package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"

	"github.com/proa-project/proa/internal/store"
)

// Format is the version of the file's layout. The bucket "meta" holds it and the last
// revision; the bucket "objects" maps each key to its revision followed by its value.
// Numbers are eight bytes, big-endian.
const Format = 1

var (
	metaBucket    = []byte("meta")
	objectsBucket = []byte("objects")
	formatKey     = []byte("format")
	revisionKey   = []byte("revision")
)

const numberSize = 8

type journal struct {
	db *bbolt.DB
	// file is the one that db has open.
	file *os.File
	// broken is set once the file may hold a commit that the store has not seen.
	broken error
}

// Open returns a backend on the file at path, which it creates if need be.
func Open(path string) (store.Backend, error) {
	options := bbolt.Options{Timeout: time.Millisecond, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, NoStatistics: true}
	if err := inspect(path, options); err != nil {
		return nil, err
	}
	j := &journal{}
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		j.file, err = os.OpenFile(name, flag, mode)
		return j.file, err
	}
	var err error
	if j.db, err = bbolt.Open(path, 0o600, &options); err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	return store.Journaled(j), nil
}

// inspect walks an existing file read-only. bbolt answers damage with a panic, and when it
// opens a file for writing it does so where nobody can recover.
func inspect(path string, options bbolt.Options) (err error) {
	if info, missing := os.Stat(path); missing != nil || info.Size() == 0 {
		return nil // opening it for writing will make it, or say why not
	}
	damaged := func(cause any) error {
		return fmt.Errorf("%s is damaged (%v): restore it from a backup, or choose another --data-dir", path, cause)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	options.ReadOnly = true
	db, err := bbolt.Open(path, 0o600, &options)
	switch {
	case errors.Is(err, bberrors.ErrTimeout):
		return fmt.Errorf("%s is in use by another process", path)
	case errors.Is(err, fs.ErrPermission):
		return err
	case err != nil:
		return damaged(err)
	}
	defer func() { _ = db.Close() }() // nothing was written
	return db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}

func (j *journal) Load(each func(store.Entry) error) (revision int64, err error) {
	err = j.db.View(func(tx *bbolt.Tx) error {
		meta, objects := tx.Bucket(metaBucket), tx.Bucket(objectsBucket)
		if meta == nil {
			return nil
		}
		if format := number(meta.Get(formatKey)); format != Format || objects == nil {
			return fmt.Errorf("it has format %d and this Proa reads format %d: use a newer Proa", format, Format)
		}
		revision = number(meta.Get(revisionKey))
		return objects.ForEach(func(key, value []byte) error {
			if len(value) <= numberSize {
				return fmt.Errorf("the value of %s is cut short", key)
			}
			return each(store.Entry{Key: string(key), Revision: number(value), Value: value[numberSize:]})
		})
	})
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", j.db.Path(), err)
	}
	return revision, nil
}

func (j *journal) Append(entries []store.Entry) error {
	if j.broken != nil {
		return j.broken
	}
	err := j.db.Update(func(tx *bbolt.Tx) error { return write(tx, entries) })
	if err == nil {
		return nil
	}
	err = fmt.Errorf("writing to %s: %w", j.db.Path(), err)
	if j.holds(entries[0].Revision) {
		j.broken = fmt.Errorf("%w; restart Proa once the disk works again", err)
	}
	return err
}

// holds reports whether the file reached a revision, or cannot say.
func (j *journal) holds(revision int64) bool {
	var last int64
	err := j.db.View(func(tx *bbolt.Tx) error {
		if meta := tx.Bucket(metaBucket); meta != nil {
			last = number(meta.Get(revisionKey))
		}
		return nil
	})
	return err != nil || last >= revision
}

func write(tx *bbolt.Tx, entries []store.Entry) error {
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return err
	}
	objects, err := tx.CreateBucketIfNotExists(objectsBucket)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Value == nil {
			err = objects.Delete([]byte(entry.Key))
		} else {
			err = objects.Put([]byte(entry.Key), numbered(entry.Revision, entry.Value))
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(
		meta.Put(formatKey, numbered(Format, nil)),
		meta.Put(revisionKey, numbered(entries[len(entries)-1].Revision, nil)),
	)
}

func (j *journal) Close() error { return j.db.Close() }

func numbered(n int64, rest []byte) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, numberSize+len(rest)), uint64(n)), rest...)
}

func number(data []byte) int64 {
	if len(data) < numberSize {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data))
}

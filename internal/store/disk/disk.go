// Package disk keeps a store's entries in one bbolt file.
package disk

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/proa-project/proa/internal/durable"
	"github.com/proa-project/proa/internal/store"
)

// Format is the version of the file's layout. The bucket "meta" holds it, the last revision,
// and the sum of the entries' checksums; the bucket "objects" maps each key to its revision
// followed by its value. Numbers are eight bytes, big-endian.
const Format = 1

var (
	metaBucket    = []byte("meta")
	objectsBucket = []byte("objects")
	formatKey     = []byte("format")
	revisionKey   = []byte("revision")
	sumKey        = []byte("sum")
)

const numberSize = 8

type journal struct {
	db *bbolt.DB
	// file is the one that db has open.
	file *os.File
	// sum is the file's.
	sum int64
	// touched counts the entries that have been read or written since the file was last unmapped.
	touched int
	// broken is set once the file may hold a commit that the store has not seen.
	broken atomic.Pointer[error]
}

func usualOptions() bbolt.Options {
	return bbolt.Options{Timeout: time.Millisecond, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType, NoStatistics: true}
}

// Open returns a backend on the file at path, which it creates if need be.
func Open(path string) (store.Backend, error) {
	found, err := inspect(path)
	if err != nil {
		return nil, err
	}
	j, options := &journal{sum: found.sum}, usualOptions()
	options.OpenFile = func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		j.file, err = os.OpenFile(name, flag, mode)
		return j.file, err
	}
	if j.db, err = bbolt.Open(path, 0o600, &options); err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	if found.revision == 0 {
		if err := durable.SyncDir(filepath.Dir(path)); err != nil {
			return nil, errors.Join(err, j.Close())
		}
	}
	return store.Journaled(j), nil
}

func (j *journal) Load(each func(store.Entry) error) (revision int64, err error) {
	err = j.db.View(func(tx *bbolt.Tx) error {
		meta, objects := tx.Bucket(metaBucket), tx.Bucket(objectsBucket)
		if meta == nil {
			return nil
		}
		revision = number(meta.Get(revisionKey))
		return objects.ForEach(func(key, value []byte) error {
			j.touch(tx, 1)
			return each(store.Entry{Key: string(key), Revision: number(value), Value: value[numberSize:]})
		})
	})
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", j.db.Path(), err)
	}
	return revision, nil
}

func (j *journal) Append(entries []store.Entry) error {
	if err := j.Trouble(); err != nil {
		return err
	}
	var sum int64
	room := rooms.Get().(*[]byte)
	defer rooms.Put(room)
	err := j.db.Update(func(tx *bbolt.Tx) (err error) {
		j.touch(tx, len(entries))
		sum, err = write(tx, entries, j.sum, room)
		return err
	})
	if err == nil {
		j.sum = sum
		return nil
	}
	err = fmt.Errorf("writing to %s: %w", j.db.Path(), err)
	if j.holds(entries[0].Revision) {
		j.broken.Store(new(fmt.Errorf("%w; restart Proa once the disk works again", err)))
	}
	return err
}

func (j *journal) touch(tx *bbolt.Tx, entries int) {
	const entriesPerUnmap = 8192
	if j.touched += entries; j.touched >= entriesPerUnmap {
		j.touched = 0
		unmap(tx)
	}
}

// Trouble implements store.Troubled.
func (j *journal) Trouble() error {
	if err := j.broken.Load(); err != nil {
		return *err
	}
	return nil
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

var rooms = sync.Pool{New: func() any { return new([]byte) }}

// write takes the file's sum, and returns the new one. room holds the values until tx ends.
func write(tx *bbolt.Tx, entries []store.Entry, sum int64, room *[]byte) (int64, error) {
	meta, err := tx.CreateBucketIfNotExists(metaBucket)
	if err != nil {
		return 0, err
	}
	objects, err := tx.CreateBucketIfNotExists(objectsBucket)
	if err != nil {
		return 0, err
	}
	size := 0
	for _, entry := range entries {
		size += numberSize + len(entry.Value)
	}
	*room = slices.Grow((*room)[:0], size)
	for _, entry := range entries {
		key := []byte(entry.Key)
		if sum -= checksum(key, objects.Get(key)); entry.Value == nil {
			err = objects.Delete(key)
		} else {
			start := len(*room)
			*room = appendNumbered(*room, entry.Revision, entry.Value)
			value := (*room)[start:]
			sum, err = sum+checksum(key, value), objects.Put(key, value)
		}
		if err != nil {
			return 0, err
		}
	}
	return sum, errors.Join(
		meta.Put(formatKey, appendNumbered(nil, Format, nil)),
		meta.Put(revisionKey, appendNumbered(nil, entries[len(entries)-1].Revision, nil)),
		meta.Put(sumKey, appendNumbered(nil, sum, nil)),
	)
}

// Size implements store.Sizer.
func (j *journal) Size(context.Context) (int64, error) {
	info, err := j.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (j *journal) Close() error { return j.db.Close() }

func appendNumbered(to []byte, n int64, rest []byte) []byte {
	return append(binary.BigEndian.AppendUint64(to, uint64(n)), rest...)
}

func number(data []byte) int64 {
	if len(data) < numberSize {
		return 0
	}
	return int64(binary.BigEndian.Uint64(data))
}

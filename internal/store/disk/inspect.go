package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"runtime/debug"

	"github.com/cespare/xxhash/v2"
	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"

	"github.com/proa-project/proa/internal/shell"
)

// checksum is 0 for a key that has no value. bbolt checks only its own first two pages.
func checksum(key, value []byte) int64 {
	if value == nil {
		return 0
	}
	return int64(xxhash.Sum64(key) * (xxhash.Sum64(value) | 1))
}

// state is what a whole file amounts to.
type state struct{ revision, sum int64 }

// inspect walks an existing file read-only. bbolt answers damage with a panic, and when it
// opens a file for writing it does so where nobody can recover.
func inspect(path string) (found state, err error) {
	info, missing := os.Stat(path)
	if missing != nil || info.Size() == 0 {
		return found, nil // opening it for writing will make it, or say why not
	}
	damaged := func(cause any) error {
		return fmt.Errorf("%s is damaged (%v), and has been left as it is: bring the cluster back with `proa snapshot restore --force`, or choose another --data-dir", path, cause)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	options := usualOptions()
	options.ReadOnly = true
	db, err := bbolt.Open(path, 0o600, &options)
	switch {
	case errors.Is(err, bberrors.ErrTimeout):
		return found, fmt.Errorf("%s is in use by another process", path)
	case errors.Is(err, fs.ErrPermission):
		return found, err
	case err != nil:
		return found, damaged(err)
	}
	defer func() { _ = db.Close() }() // nothing was written
	if err := readThrough(path); err != nil {
		return found, damaged(err)
	}
	if root, size := brokenRoot(path, db.Info().PageSize), db.Info().PageSize; root >= 0 {
		return found, damaged(fmt.Sprintf("one of its two roots is; to go on from the other, which may lack the last writes, run `dd if=%[1]s of=%[1]s bs=%d skip=%d seek=%d count=1 conv=notrunc`",
			shell.Word(path), size, 1-root, root))
	}
	err = db.View(func(tx *bbolt.Tx) (err error) {
		if tx.Size() > info.Size() {
			return damaged("it is cut short")
		}
		if meta := tx.Bucket(metaBucket); meta != nil {
			if format := number(meta.Get(formatKey)); format > Format {
				return fmt.Errorf("%s has format %d, and this Proa reads up to %d: use a newer Proa", path, format, Format)
			}
		}
		if found, err = tally(tx); err != nil {
			return damaged(err)
		}
		return nil
	})
	return found, err
}

// readThrough brings a file into the kernel's cache. After a boot, bbolt would fetch it a page at a time.
func readThrough(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, file)
	return errors.Join(err, file.Close())
}

// brokenRoot returns the number of a page that fails bbolt's own check, or -1. bbolt would take the
// other without a word, though it may be the older. A root lies within one sector, so no power cut tears it.
func brokenRoot(path string, pageSize int) int {
	const headerSize, checkedSize = 16, 56
	file, err := os.Open(path)
	if err != nil {
		return -1
	}
	defer func() { _ = file.Close() }()
	for page := range 2 {
		root, sum := make([]byte, checkedSize+numberSize), fnv.New64a()
		_, err := file.ReadAt(root, int64(page*pageSize+headerSize))
		if _, _ = sum.Write(root[:checkedSize]); err != nil || sum.Sum64() != binary.NativeEndian.Uint64(root[checkedSize:]) {
			return page
		}
	}
	return -1
}

func tally(tx *bbolt.Tx) (found state, err error) {
	// A new file is at bbolt's first transaction.
	if first, _ := tx.Cursor().First(); first == nil && tx.ID() <= 1 {
		return found, nil
	}
	meta, objects := tx.Bucket(metaBucket), tx.Bucket(objectsBucket)
	if meta == nil || objects == nil || number(meta.Get(formatKey)) < 1 {
		return found, errors.New("it is not a store of Proa's")
	}
	found.revision = number(meta.Get(revisionKey))
	err = objects.ForEach(func(key, value []byte) error {
		// A look-up tries the pages that lead to it, which a walk does not read.
		if len(value) <= numberSize || number(value) > found.revision || len(objects.Get(key)) != len(value) {
			return fmt.Errorf("at %q", key)
		}
		found.sum += checksum(key, value)
		return nil
	})
	if stated := meta.Get(sumKey); err == nil && stated != nil && number(stated) != found.sum {
		err = errors.New("its content does not match its checksum")
	}
	return found, err
}

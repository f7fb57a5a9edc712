package logs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/proa-project/proa/internal/runtime/logs/rotation"
)

// reader reads a log's file. One that follows goes on to the next when the log is rotated.
type reader struct {
	path    string
	follows bool
	file    *os.File // nil until there is one.
	next    *os.File
}

func openNewest(path string, follows bool) (*reader, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) { // It is being rotated, or was never written.
		var earlier []string
		if earlier, err = rotation.Earlier(path); len(earlier) > 0 {
			file, err = os.Open(earlier[len(earlier)-1])
		}
	}
	return &reader{path: path, follows: follows, file: file}, err
}

func (r *reader) close() { _, _ = r.file.Close(), r.next.Close() } // Either may be nil.

func (r *reader) Read(p []byte) (n int, err error) {
	for {
		if r.file != nil {
			if n, err = r.file.Read(p); !errors.Is(err, io.EOF) {
				return n, err
			}
		}
		if r.next != nil {
			_ = r.file.Close()
			r.file, r.next = r.next, nil
			continue
		}
		if !r.follows {
			return 0, io.EOF
		}
		// The file is read once more before it is dropped: it may have grown and been rotated.
		if r.next, err = r.successor(); err != nil {
			return 0, err
		}
		if r.next == nil {
			return 0, io.EOF
		}
	}
}

// successor opens the oldest file that is newer than the one being read, if there is one.
func (r *reader) successor() (*os.File, error) {
	// Opened before the listing, so that a rotation in between shows it twice and hides nothing.
	newest, err := os.Open(r.path)
	if err != nil {
		return nil, unlessMissing(err)
	}
	if r.isReading(newest.Stat()) {
		return nil, newest.Close()
	}
	earlier, err := rotation.Earlier(r.path)
	if err != nil {
		return nil, errors.Join(err, newest.Close())
	}
	// If ours is not among them it has been deleted, and so they are all newer.
	ours := slices.IndexFunc(earlier, func(path string) bool { return r.isReading(os.Stat(path)) })
	for _, path := range earlier[ours+1:] {
		if file, err := os.Open(path); err == nil {
			_ = newest.Close()
			return file, nil
		}
	}
	return newest, nil
}

func (r *reader) isReading(info fs.FileInfo, err error) bool {
	ours, ourErr := r.file.Stat()
	return err == nil && ourErr == nil && os.SameFile(info, ours)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// seekTail skips all but the last lines.
func (r *reader) seekTail(lines int64) error {
	if r.file == nil {
		return nil
	}
	// The wanted lines begin after the newline that is one more than that from the end.
	newlines := min(max(lines, 0), math.MaxInt64-1) + 1
	block := make([]byte, 32<<10)
	end, err := r.file.Seek(0, io.SeekEnd)
	for err == nil && end > 0 && newlines > 0 {
		start := max(end-int64(len(block)), 0)
		text := block[:end-start]
		_, err = r.file.ReadAt(text, start)
		for end = start; newlines > 0; {
			at := bytes.LastIndexByte(text, '\n')
			if at < 0 {
				break
			}
			if text, newlines = text[:at], newlines-1; newlines == 0 {
				end = start + int64(at) + 1
			}
		}
	}
	if err == nil {
		_, err = r.file.Seek(end, io.SeekStart)
	}
	return err
}

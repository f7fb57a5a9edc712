// Package backup writes and reads snapshots of a cluster.
//
// A snapshot is a tar archive in gzip. It begins with manifest.json. Each object follows under
// its key, escaped as in a URL, as the store has it, and so encrypted if it is there.
package backup

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/proa-project/proa/internal/store"
)

// Format is the version of the archive's layout.
const Format = 1

const (
	manifestName = "manifest.json"
	// maxEntryBytes leaves room for encryption, and for defaults that came after an object was stored.
	maxEntryBytes = 2 * store.MaxObjectBytes
)

// Charter is what makes a cluster the one that it is, besides its objects.
type Charter struct {
	// Keys and Addresses are as the data directory has them.
	Keys      json.RawMessage `json:"keys,omitempty"`
	Addresses json.RawMessage `json:"addresses,omitempty"`
	// NodeName is that of the server's own node, where there was only one server.
	NodeName string `json:"nodeName,omitempty"`
}

// Manifest describes a snapshot.
type Manifest struct {
	Format   int       `json:"format"`
	Taken    time.Time `json:"taken"`
	Revision int64     `json:"revision"`
	Charter
}

// Write makes a snapshot.
func Write(to io.Writer, manifest Manifest, entries iter.Seq2[store.Entry, error]) error {
	buffered := bufio.NewWriterSize(to, 64<<10)
	packed, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(packed)
	add := func(name string, content []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o600, ModTime: manifest.Taken}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	manifest.Format, manifest.Taken = Format, manifest.Taken.UTC().Truncate(time.Second)
	text, err := json.Marshal(manifest)
	if err == nil {
		err = add(manifestName, text)
	}
	if err != nil {
		return err
	}
	for entry, err := range entries {
		if err == nil {
			err = add((&url.URL{Path: strings.TrimPrefix(entry.Key, "/")}).EscapedPath(), entry.Value)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), packed.Close(), buffered.Flush())
}

// Snapshot is a file that has been found whole.
type Snapshot struct {
	Manifest
	Objects int
	path    string
}

// Open reads a file through, and refuses it unless it is whole.
func Open(path string) (*Snapshot, error) {
	s := &Snapshot{path: path}
	var err error
	s.Manifest, err = readFile(path, func(store.Entry) error {
		s.Objects++
		return nil
	})
	return s, err
}

// Each reads the file again, and passes on its entries, which have no revision.
func (s *Snapshot) Each(take func(store.Entry) error) error {
	_, err := readFile(s.path, take)
	return err
}

// NextRevision returns one that the cluster cannot have reached before, however long it ran on
// after the snapshot, and however often that was restored: no cluster makes a commit each
// microsecond. The leap is for a clock that is far behind.
func (s *Snapshot) NextRevision(now time.Time) int64 {
	const leap = 1_000_000_000
	return max(s.Revision+leap, now.UnixMicro())
}

func readFile(path string, take func(store.Entry) error) (Manifest, error) {
	file, err := os.Open(path)
	if err != nil {
		return Manifest{}, err
	}
	defer func() { _ = file.Close() }() // it only read
	return read(path, file, take)
}

func read(name string, from io.Reader, take func(store.Entry) error) (manifest Manifest, err error) {
	unpacked, err := gzip.NewReader(from)
	if err != nil {
		return manifest, fmt.Errorf("%s is not a snapshot from `proa snapshot save`: %w", name, err)
	}
	damaged := func(cause error) error {
		return fmt.Errorf("%s is damaged or cut short (%w): use another snapshot", name, cause)
	}
	archive := tar.NewReader(unpacked)
	entry, err := next(archive)
	switch {
	case err != nil:
		return manifest, damaged(err)
	case entry.Key != "/"+manifestName || json.Unmarshal(entry.Value, &manifest) != nil || manifest.Format < 1:
		return manifest, fmt.Errorf("%s is damaged, or not a snapshot from `proa snapshot save`: it has no manifest", name)
	case manifest.Format > Format:
		return manifest, fmt.Errorf("%s has format %d, and this Proa reads up to %d: use a newer Proa", name, manifest.Format, Format)
	}
	for {
		switch entry, err = next(archive); {
		case errors.Is(err, io.EOF):
			// The checksum comes last.
			if _, err := io.Copy(io.Discard, io.LimitReader(unpacked, maxEntryBytes)); err != nil {
				return manifest, damaged(err)
			}
			return manifest, nil
		case err != nil:
			return manifest, damaged(err)
		case !strings.HasPrefix(entry.Key, store.KeyRoot) || len(entry.Value) == 0:
			return manifest, damaged(fmt.Errorf("%q is no object", entry.Key))
		}
		if err := take(entry); err != nil {
			return manifest, err
		}
	}
}

func next(archive *tar.Reader) (entry store.Entry, err error) {
	header, err := archive.Next()
	if err != nil {
		return entry, err
	}
	if header.Size > maxEntryBytes {
		return entry, fmt.Errorf("%q is larger than any object", header.Name)
	}
	if entry.Key, err = url.PathUnescape("/" + header.Name); err != nil {
		return entry, err
	}
	entry.Value, err = io.ReadAll(archive)
	return entry, err
}

// Package image keeps container images in a directory, unpacked and ready for overlayfs.
//
// Several processes may share a store. Whatever is in it is complete and never changes:
// an image is put together in a locked staging directory and then renamed into place,
// layers first and names last, so that readers need no lock.
package image

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// The store's directories.
const (
	layersDir  = "layers" // By the digest of the uncompressed layer.
	namesDir   = "names"  // A record for each name and ID, by the hash of that.
	stagingDir = "staging"
)

// Store is a directory of images. It implements runtime.Images.
type Store struct {
	dir string
	// stallLimit is how long a pull may go without a byte from its registry.
	stallLimit time.Duration
}

// Content is what it takes to run an image.
type Content struct {
	Config v1.Config
	// Layers are directories, lowest first. They must not be written to.
	Layers []string
}

// record is what a name stands for.
type record struct {
	ID     string    `json:"id"`
	Size   int64     `json:"size"`
	Config v1.Config `json:"config"`
	Layers []v1.Hash `json:"layers"`
}

// Open returns the store in dir, which it creates if need be.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for _, sub := range []string{layersDir, namesDir, stagingDir} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return nil, fmt.Errorf("open the image store: %w", err)
		}
	}
	return &Store{dir: dir, stallLimit: defaultStallLimit}, nil
}

// FindImage looks a name up in the store.
func (s *Store) FindImage(_ context.Context, name string) (runtime.Image, bool, error) {
	ref, err := parseName(name)
	if err != nil {
		return runtime.Image{}, false, err
	}
	r, err := s.read(fullName(ref))
	if errors.Is(err, fs.ErrNotExist) {
		return runtime.Image{}, false, nil
	}
	if err != nil {
		return runtime.Image{}, false, err
	}
	return r.image(fullName(ref)), true, nil
}

// Content returns the image that has the given runtime.Image.ID.
func (s *Store) Content(id string) (Content, error) {
	r, err := s.read(id)
	if err != nil {
		return Content{}, err
	}
	content := Content{Config: r.Config}
	for _, layer := range r.Layers {
		content.Layers = append(content.Layers, s.layerPath(layer))
	}
	return content, nil
}

func (r record) image(name string) runtime.Image {
	return runtime.Image{Name: name, ID: r.ID, Size: r.Size, User: userOf(r.Config.User)}
}

func (s *Store) read(name string) (record, error) {
	var r record
	data, err := os.ReadFile(filepath.Join(s.dir, namesDir, fileName(name)))
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	if err != nil {
		return record{}, fmt.Errorf("read image %q: %w", name, err)
	}
	return r, nil
}

func (s *Store) layerPath(diffID v1.Hash) string {
	return filepath.Join(s.dir, layersDir, diffID.Hex)
}

func fileName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:])
}

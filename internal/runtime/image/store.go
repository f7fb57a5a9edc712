// Package image keeps container images in a directory, unpacked and ready for overlayfs.
//
// Several processes may share a store. Whatever is in it is complete and never changes:
// an image is put together in a locked staging directory and then renamed into place,
// layers first and names last, so that lookups need no lock. Removal goes the other way, and
// locks the store against those who add images or begin to use them.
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
	imagesDir  = "images" // A record for each image, by the hash of its ID.
	namesDir   = "names"  // An alias for each name, by the hash of that.
	usesDir    = "uses"   // The images of each holder, by the hash of its path.
	stagingDir = "staging"
)

// Store is a directory of images. It implements runtime.Images.
type Store struct {
	dir string
	// settingsDirs are laid out as containerd's certs.d.
	settingsDirs []string
	// stallLimit is how long a pull may go without a byte from its registry.
	stallLimit time.Duration
}

// Content is what it takes to run an image.
type Content struct {
	Config v1.Config
	// Layers are directories, lowest first. They must not be written to.
	Layers []string
	// Restated holds the directories that the layers alone would show with the wrong owner or mode.
	Restated []Directory
}

// Directory is one within an image.
type Directory struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode"`
	UID  int         `json:"uid"`
	GID  int         `json:"gid"`
}

// alias gives an image a name.
type alias struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Loaded says that the name came from an archive, so that no registry need know it.
	Loaded bool `json:"loaded,omitempty"`
}

// record describes an image.
type record struct {
	ID       string      `json:"id"`
	Size     int64       `json:"size"`
	Config   v1.Config   `json:"config"`
	Layers   []v1.Hash   `json:"layers"`
	Restated []Directory `json:"restated,omitempty"`
}

// Open returns the store in dir, which it creates if need be. Each pull looks in
// settingsDirs, in order, for its registry's mirrors and certificates.
func Open(dir string, settingsDirs ...string) (*Store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	for _, sub := range []string{layersDir, imagesDir, namesDir, usesDir, stagingDir} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o700); err != nil {
			return nil, fmt.Errorf("open the image store: %w", err)
		}
	}
	sweep(filepath.Join(dir, stagingDir))
	return &Store{dir: dir, settingsDirs: settingsDirs, stallLimit: defaultStallLimit}, nil
}

// FindImage looks a name up in the store.
func (s *Store) FindImage(_ context.Context, name string) (runtime.Image, bool, error) {
	ref, err := parseName(name)
	if err != nil {
		return runtime.Image{}, false, err
	}
	r, err := s.named(fullName(ref))
	if errors.Is(err, fs.ErrNotExist) {
		return runtime.Image{}, false, nil
	}
	if err != nil {
		return runtime.Image{}, false, err
	}
	return r.image(fullName(ref)), true, nil
}

func (r record) image(name string) runtime.Image {
	return runtime.Image{Name: name, ID: r.ID, Size: r.Size, User: userOf(r.Config.User)}
}

func (s *Store) layerPath(diffID v1.Hash) string {
	return filepath.Join(s.dir, layersDir, diffID.Hex)
}

func fileName(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:])
}

func (s *Store) path(sub, key string) string { return filepath.Join(s.dir, sub, fileName(key)) }

func (s *Store) named(name string) (record, error) {
	a, err := readJSON[alias](s.path(namesDir, name))
	if err != nil {
		return record{}, fmt.Errorf("read image %q: %w", name, err)
	}
	return s.read(a.ID)
}

func (s *Store) read(id string) (record, error) {
	r, err := readJSON[record](s.path(imagesDir, id))
	if err != nil {
		return record{}, fmt.Errorf("read image %q: %w", id, err)
	}
	return r, nil
}

func readJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

// readAll decodes the files in a directory, but for those that vanish meanwhile.
func readAll[T any](dir string) ([]T, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var values []T
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch value, err := readJSON[T](path); {
		case err == nil:
			values = append(values, value)
		case !errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
	}
	return values, nil
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// Dir is where the store is.
func (s *Store) Dir() string { return s.dir }
